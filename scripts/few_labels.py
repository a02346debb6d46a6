"""Train on a few random sentences of a corpus: from scratch, and with a teacher.

    python -m scripts.few_labels TRAIN TEST --sentences 100 --minutes 15 --record NAME

Each seed draws its own sentences, and trains its own teacher. There is no dev data. Unless --text
names files, the teacher labels all of TRAIN's text, without its labels.
"""

import json
import time
from argparse import ArgumentParser, Namespace, RawTextHelpFormatter
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from random import Random
from statistics import mean
from tempfile import TemporaryDirectory

import nertagger
from nertagger.cli.output import prepare_streams, print_table
from nertagger.corpus.example import Example
from nertagger.corpus.passages import cut, tokenizer_for
from scripts.calibration import calibration_error
from scripts.results import record, spread


def lines_of(examples: Sequence[Example]) -> Iterator[str]:
    """Yield the texts, with an empty one after each document."""
    for _, document in groupby(examples, attrgetter("location.file", "document")):
        yield from (example.text for example in document)
        yield ""


def figures_of(arguments: Namespace, seed: int) -> dict[str, float]:
    corpus = list(nertagger.read(arguments.train))
    tokenizer = tokenizer_for(corpus)
    sentences = [sentence for example in corpus for sentence in cut(example, tokenizer)]
    chosen = Random(seed).sample(sentences, min(arguments.sentences, len(sentences)))
    train = [sentence.replace(document=number) for number, sentence in enumerate(chosen)]
    default = nertagger.fit(train, seed=seed).evaluate(arguments.test).f1

    with TemporaryDirectory() as folder:
        run = Path(folder, "run")
        started = time.perf_counter()
        student = nertagger.fit(
            train,
            best=True,
            text=arguments.text or list(lines_of(corpus)),
            minutes=arguments.minutes,
            seed=seed,
            output=run,
            overrides={"data.test": arguments.test, "cache": Path(folder, "cache")},
        )
        seconds = time.perf_counter() - started
        models = json.loads((run / "scores.json").read_text("utf-8"))["models"]
    return {
        "default": 100 * default,
        "teacher": 100 * models["teacher"]["f1"],
        "student": 100 * models["student"]["f1"],
        "calibration_error": calibration_error(student.engine, nertagger.read(arguments.test)),
        "minutes": seconds / 60,
    }


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--sentences", type=int, default=100)
    parser.add_argument("--text", type=Path, nargs="+")
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--record", metavar="NAME", help="Save the figures as few/NAME.")
    arguments = parser.parse_args()
    prepare_streams()

    runs = [figures_of(arguments, seed) for seed in range(1, arguments.seeds + 1)]
    rows = [[f"{value:.3f}" for value in figures.values()] for figures in runs]
    print_table(list(runs[0]), rows)
    if arguments.record:
        values = {name: [figures[name] for figures in runs] for name in runs[0]}
        record(
            f"few/{arguments.record}",
            **{name: spread(values[name]) for name in ("default", "teacher", "student")},
            calibration_error=round(mean(values["calibration_error"]), 3),
            minutes=round(mean(values["minutes"])),
            seeds=len(runs),
        )


if __name__ == "__main__":
    main()
