"""The time and memory that reading a labelled file takes: python -m scripts.reading FILE"""

import resource
import time
from argparse import ArgumentParser
from pathlib import Path

from nertagger.config.schema import ReadingOptions
from nertagger.corpus.reading import read_corpus
from scripts.results import record


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--record", metavar="NAME", help="Save the figures as reading/NAME.")
    arguments = parser.parse_args()

    memory_before = peak_megabytes()
    started = time.process_time()
    corpus = read_corpus([arguments.file], ReadingOptions())
    seconds = time.process_time() - started
    megabytes = peak_megabytes() - memory_before
    tokens = sum(len(example.tokens) for example in corpus.examples)
    print(f"{tokens:,} tokens: {seconds:.2f} s, {megabytes:.0f} MB")
    if arguments.record:
        record(f"reading/{arguments.record}", tokens=tokens, seconds=seconds, mb=megabytes)


if __name__ == "__main__":
    main()
