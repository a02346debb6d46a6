"""How many of the sentences that `report` ranks likeliest to be mislabelled really are.

python -m scripts.label_mistakes MODEL ORIGINAL CORRECTED
"""

from argparse import ArgumentParser
from pathlib import Path

import nertagger
from nertagger.config.schema import ReadingOptions
from nertagger.evaluation.cases import examine, suspects
from nertagger.evaluation.run_record import RunRecord
from nertagger.evaluation.scoring import read_for
from scripts.results import record


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("original", type=Path, help="Tokenised sentences, with some mistakes.")
    parser.add_argument("corrected", type=Path, help="The same sentences, without them.")
    parser.add_argument("--top", type=int, default=50)
    parser.add_argument("--record", metavar="NAME", help="Save the figures as mistakes/NAME.")
    arguments = parser.parse_args()

    engine = nertagger.load(arguments.model).engine
    cases = examine(
        engine, read_for(RunRecord(arguments.model), engine, arguments.original, ReadingOptions())
    )
    corrected = read_for(RunRecord(arguments.model), engine, arguments.corrected, ReadingOptions())
    changed = [c.example.spans != other.spans for c, other in zip(cases, corrected, strict=True)]
    ranked = suspects(cases, engine.spec.tagset.types)[: arguments.top]
    groups = {
        "first": [number for number, _ in ranked],
        "wrong": [n for n, case in enumerate(cases) if case.gold != case.predicted],
        "all": range(len(cases)),
    }
    for name, numbers in groups.items():
        hits = sum(changed[number] for number in numbers)
        percent = 100 * hits / max(len(numbers), 1)
        print(f"{name}: {hits} of {len(numbers):,} sentences, {percent:.1f}%")
        if arguments.record:
            record(
                f"mistakes/{arguments.record}/{name}",
                sentences=len(numbers),
                changed=hits,
                percent=percent,
            )


if __name__ == "__main__":
    main()
