"""The speed of saved models beside the first one's, on the same labelled file. They take turns.

python -m scripts.speeds data/genia-nested/genia.test.iob2 runs/flat runs/nested
"""

import time
from argparse import ArgumentParser, RawTextHelpFormatter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import nertagger
from nertagger.cli.output import print_table
from nertagger.config.schema import ReadingOptions
from nertagger.corpus.reading import read_corpus
from scripts.results import record


def seconds_for(model: Path, texts: Sequence[Sequence[str]]) -> float:
    """It is loaded anew, so that its cache of words is empty."""
    (tagger := nertagger.load(model)).predict(texts[:1])
    started = time.perf_counter()
    tagger.predict(texts)
    return time.perf_counter() - started


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("file", type=Path, help="Tokenised sentences.")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--record", action="store_true", help="Save each speed as speed/FOLDER.")
    arguments = parser.parse_args()
    texts = [e.content for e in read_corpus([arguments.file], ReadingOptions()).examples]
    rounds = [[seconds_for(m, texts) for m in arguments.models] for _ in range(arguments.rounds)]
    seconds = dict(zip(map(str, arguments.models), np.median(rounds, 0), strict=True))
    tokens = sum(map(len, texts))
    first = next(iter(seconds.values()))
    rows = [[name, f"{tokens / own:,.0f}", f"{first / own:.2f}"] for name, own in seconds.items()]
    print_table(["model", "tokens a second", "times the first"], rows)
    if arguments.record:
        for model in arguments.models:
            record(f"speed/{model.name}", speed=float(tokens / seconds[str(model)]))


if __name__ == "__main__":
    main()
