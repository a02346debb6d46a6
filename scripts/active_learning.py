"""Simulate labelling in rounds, with `suggest` and at random. Train's labels play the annotator.

    python -m scripts.active_learning configs/conll2003.yaml --seeds 3

Both start from the same 200 random sentences. Each round adds 200 more, and trains anew.
"""

import logging
from argparse import ArgumentParser, RawTextHelpFormatter
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import mean, stdev
from tempfile import TemporaryDirectory

import numpy as np

import nertagger
from nertagger.cli.output import print_table
from nertagger.config.loading import load_config, parse_overrides
from nertagger.config.schema import Config
from nertagger.corpus.example import Example
from nertagger.evaluation.run_record import DataFingerprints
from nertagger.evaluation.scoring import quick_f1
from nertagger.labelling.suggest import suggest
from nertagger.tagging.engine import Engine
from nertagger.text.spacing import join_tokens
from nertagger.training.run import run
from nertagger.training.splits import DataSplits, read_splits
from scripts.results import record, spread

START, STEP, ROUNDS = 200, 200, 5
# Dev only calibrates here. It is the same for both, and its tokens are not counted.
DEV_SENTENCES = 100
Point = tuple[int, float]
"""Labelled tokens, and F1."""


def trained(config: Config, splits: DataSplits, train: list[Example]) -> tuple[Engine, Point]:
    dev = splits.dev[:: max(len(splits.dev) // DEV_SENTENCES, 1)]
    with TemporaryDirectory() as folder:
        own = config.model_copy(update={"output": Path(folder)})
        run(own, False, False, replace(splits, train=train, dev=dev, test=[]))
        engine = nertagger.load(own.output, threads=config.threads).engine
    return engine, (sum(len(s.tokens) for s in train), 100 * quick_f1(engine, splits.final))


def simulate(config: Config, splits: DataSplits) -> tuple[list[Point], Point]:
    """`suggest`'s point after each round, and random choice's last."""
    pool = {join_tokens(sentence.tokens): sentence for sentence in splits.train}
    shuffled = Random(config.seed).sample([*pool.values()], len(pool))
    train, curve = shuffled[:START], list[Point]()
    while True:
        engine, point = trained(config, splits, train)
        curve.append(point)
        if len(curve) > ROUNDS:
            return curve, trained(config, splits, shuffled[: len(train)])[1]
        chosen = suggest(
            engine,
            [list(map(Example, pool))],
            STEP,
            DataFingerprints().plus(splits.tokenizer, train),
        )
        train = train + [pool[task.text] for task in chosen]


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--record", action="store_true", help="Save the figures as suggest/RECIPE.")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    overrides = {"training.keep_last": True} | parse_overrides(arguments.set)
    config = load_config(arguments.recipe, overrides)
    splits = read_splits(config.data, config.model)
    seeds = range(1, arguments.seeds + 1)
    runs = [simulate(config.model_copy(update={"seed": seed}), splits) for seed in seeds]

    points = np.array([[*curve, random] for curve, random in runs])  # [seed, round, 2]
    names = [*(f"suggest, round {number}" for number in range(ROUNDS + 1)), "random, last round"]
    rows = [
        [name, f"{mean(tokens):,.0f}", f"{mean(f1):.2f} ± {stdev(f1) if len(f1) > 1 else 0:.2f}"]
        for name, (tokens, f1) in zip(names, points.transpose(1, 2, 0).tolist(), strict=True)
    ]
    print_table(["choice", "labelled tokens", "F1"], rows)
    (*tokens, spent), (*f1, goal) = points.mean(0).T
    needed = np.interp(goal, np.maximum.accumulate(f1), tokens, right=np.inf)
    print(f"suggest reaches {goal:.2f} with {needed / spent:.0%} of random choice's tokens.")
    if arguments.record:
        suggested, random = points[:, -2].T.tolist(), points[:, -1].T.tolist()
        record(
            f"suggest/{arguments.recipe.stem}",
            random_f1=spread(random[1]),
            random_tokens=mean(random[0]),
            f1=spread(suggested[1]),
            tokens=mean(suggested[0]),
            **({"percent": float(100 * needed / spent)} if np.isfinite(needed) else {}),
        )


if __name__ == "__main__":
    main()
