"""Simulate a round of labelling, with `suggest` and at random. TRAIN's labels play the annotator.

    python -m scripts.active_learning TRAIN TEST --record NAME

A model of 300 random sentences suggests 400 more. Random choice adds as many tokens as those have.
"""

import logging
from argparse import ArgumentParser, RawTextHelpFormatter
from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np

import nertagger
from nertagger.cli.output import print_table
from nertagger.corpus.example import Example
from scripts.few_labels import apart
from scripts.results import record, spread

START, STEP = 300, 400


def with_type(examples: Sequence[Example], label: str | None) -> list[Example]:
    """Return the examples with the entities of that type alone, if one is given."""
    return [
        example.replace(spans=tuple(span for span in example.spans if label in (None, span.label)))
        for example in examples
    ]


def simulate(corpus: Sequence[Example], test: Sequence[Example], seed: int) -> dict[str, float]:
    """Return the F1 before the round, and after each kind of choice."""
    distinct = list({example.text: example for example in corpus}.values())
    shuffled = apart(Random(seed).sample(distinct, len(distinct)))
    start, pool = shuffled[:START], {example.text: example for example in shuffled[START:]}
    first = nertagger.fit(start, seed=seed)
    suggested = [pool[example.text] for example in first.suggest(list(pool), STEP)]

    tokens = sum(len(example.tokens) for example in suggested)
    totals = np.cumsum([len(example.tokens) for example in pool.values()])
    at_random = list(pool.values())[: totals.searchsorted(tokens) + 1]
    taggers = {
        "start": first,
        "random": nertagger.fit(start + at_random, seed=seed),
        "suggest": nertagger.fit(start + suggested, seed=seed),
    }
    return {name: 100 * tagger.evaluate(test).f1 for name, tagger in taggers.items()}


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("train", type=Path, help="Tokenised sentences.")
    parser.add_argument("test", type=Path)
    parser.add_argument("--type", help="Keep the entities of this type alone.")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--record", metavar="NAME", help="Save the figures as suggest/NAME.")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    corpus = with_type(nertagger.read(arguments.train), arguments.type)
    test = with_type(nertagger.read(arguments.test), arguments.type)

    runs = [simulate(corpus, test, seed) for seed in range(1, arguments.seeds + 1)]
    print_table(list(runs[0]), [[f"{f1:.2f}" for f1 in figures.values()] for figures in runs])
    if arguments.record:
        f1 = {name: spread([figures[name] for figures in runs]) for name in runs[0]}
        record(f"suggest/{arguments.record}", **f1, seeds=len(runs))


if __name__ == "__main__":
    main()
