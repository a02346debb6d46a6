"""How many of the sentences that `report` ranks likeliest to be mislabelled really are.

python -m scripts.label_mistakes MODEL ORIGINAL CORRECTED
"""

from argparse import ArgumentParser
from pathlib import Path

from nertagger.config.schema import ReadingOptions
from nertagger.evaluation.cases import examine, suspects
from nertagger.evaluation.run_record import RunRecord
from nertagger.evaluation.scoring import read_for
from nertagger.tagging.loading import load_engine


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("original", type=Path, help="Tokenised sentences, with some mistakes.")
    parser.add_argument("corrected", type=Path, help="The same sentences, without them.")
    parser.add_argument("--top", type=int, default=50)
    arguments = parser.parse_args()

    engine = load_engine(arguments.model)
    cases = examine(
        engine, read_for(RunRecord(arguments.model), engine, arguments.original, ReadingOptions())
    )
    corrected = read_for(RunRecord(arguments.model), engine, arguments.corrected, ReadingOptions())
    changed = [c.example.spans != other.spans for c, other in zip(cases, corrected, strict=True)]
    ranked = suspects(cases, engine.spec.tagset.types)[: arguments.top]
    groups = {
        "ranked first": [number for number, _ in ranked],
        "with any error": [n for n, case in enumerate(cases) if case.gold != case.predicted],
        "in all": range(len(cases)),
    }
    for name, numbers in groups.items():
        hits = sum(changed[number] for number in numbers)
        print(f"{hits} of {len(numbers):,} sentences {name}: {hits / max(len(numbers), 1):.1%}")


if __name__ == "__main__":
    main()
