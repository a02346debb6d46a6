"""The expected calibration error of entity confidence: python -m scripts.calibration MODEL DATA"""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import nertagger
from nertagger.config.schema import ReadingOptions
from nertagger.corpus.example import Example
from nertagger.evaluation.cases import predictions
from nertagger.evaluation.run_record import RunRecord
from nertagger.evaluation.scoring import read_for
from nertagger.tagging.engine import Engine
from scripts.results import record

BINS = 10


def calibration_error(engine: Engine, examples: Sequence[Example]) -> float:
    pairs = [
        (entity.confidence, (entity.start, entity.end, entity.label) in example.spans)
        for example, found in zip(examples, predictions(engine, examples)[0], strict=True)
        for entity in found
    ]
    confidence, right = np.array(pairs).T
    gaps, _ = np.histogram(confidence, BINS, (0, 1), weights=confidence - right)
    return float(abs(gaps).sum() / len(pairs))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--record", metavar="NAME", help="Save the figures as calibration/NAME.")
    arguments = parser.parse_args()

    engine = nertagger.load(arguments.model).engine
    examples = read_for(RunRecord(arguments.model), engine, arguments.data, ReadingOptions())
    error = calibration_error(engine, examples)
    print(f"{error:.4f}, in {BINS} equal bins")
    if arguments.record:
        record(f"calibration/{arguments.record}", error=error)


if __name__ == "__main__":
    main()
