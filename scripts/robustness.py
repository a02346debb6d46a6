"""F1 on tokenised data as people might have written it: python -m scripts.robustness DATA MODEL...

Each figure is the mean ± the standard deviation over the models. `alone` is without the document
pass, `wide` is in full-width letters, and `running` has each document as one text.
"""

import textwrap
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean, median, stdev

import nertagger
from nertagger.bundle.spec import Tuning
from nertagger.cli.output import print_table
from nertagger.config.schema import ReadingOptions
from nertagger.corpus.example import Example
from nertagger.corpus.passages import running_text
from nertagger.corpus.reading import read_corpus
from nertagger.evaluation.cases import texts_of
from nertagger.evaluation.scoring import quick_f1
from nertagger.tagging.engine import Engine
from scripts.results import record, spread

WIDE = {code: code + 0xFEE0 for code in range(128) if chr(code).isalnum()}


def altered(sentences: Sequence[Example], change: Callable[[str], str]) -> list[Example]:
    return [s.replace(content=tuple(map(change, s.tokens))) for s in sentences]


def wrapped(passage: Example) -> Example:
    text = textwrap.fill(passage.content, 72, break_on_hyphens=False, break_long_words=False)
    return passage.replace(content=text)


def without_pass(engine: Engine) -> Engine:
    return replace(engine, spec=replace(engine.spec, tuning=Tuning()))


def share_of_pass(model: Path, sentences: Sequence[Example]) -> float:
    """Of the time on one thread, for text that the model sees for the first time."""
    texts, shares = texts_of(sentences), []
    for _ in range(15):
        seconds = []
        for change in (without_pass, replace):
            fresh = change(nertagger.load(model, threads=1).engine)
            started = time.perf_counter()
            fresh.tag(texts)
            seconds.append(time.perf_counter() - started)
        shares.append(1 - seconds[0] / seconds[1])
    return median(shares)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--record", metavar="NAME", help="Save the figures as robustness/NAME.")
    arguments = parser.parse_args()
    sentences = read_corpus([arguments.data], ReadingOptions()).examples
    engines = [nertagger.load(model, newlines="space").engine for model in arguments.models]
    passages = running_text(sentences)
    cases = {
        "plain": (engines, sentences),
        "alone": (list(map(without_pass, engines)), sentences),
        "lower": (engines, altered(sentences, str.lower)),
        "upper": (engines, altered(sentences, str.upper)),
        "title": (engines, altered(sentences, str.title)),
        "wide": (engines, altered(sentences, lambda token: token.translate(WIDE))),
        "running": (engines, passages),
        "wrapped": (engines, list(map(wrapped, passages))),
    }
    for precision in ("float32", "int8"):
        cases[precision] = (
            [nertagger.load(m, precision=precision).engine for m in arguments.models],
            sentences,
        )
    rows = []
    figures = {}
    for name, (taggers, examples) in cases.items():
        f1 = [100 * quick_f1(engine, examples) for engine in taggers]
        figures[name] = spread(f1)
        rows.append([name, f"{mean(f1):.2f}" + (f" ± {stdev(f1):.2f}" if len(f1) > 1 else "")])
    print_table(["text", "F1"], rows)
    if arguments.record:
        record(f"robustness/{arguments.record}", **figures)
    if engines[0].spec.tuning.document_weight:
        print(f"The document pass takes {share_of_pass(arguments.models[0], sentences):.0%}.")


if __name__ == "__main__":
    main()
