"""Train on a corpus with some of its labels taken away, in two ways: docs/incomplete.md.

python -m scripts.missing_labels partial configs/conll2003.yaml
python -m scripts.missing_labels type configs/conll2003.yaml --type MISC
"""

import random
from argparse import ArgumentParser, RawTextHelpFormatter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import nertagger
from nertagger.cli.output import print_table
from nertagger.config.loading import load_config
from nertagger.corpus.example import Example
from nertagger.corpus.writing import column_lines
from nertagger.text.spans import Span
from nertagger.training.splits import read_splits
from scripts.results import record

FOLDER, EPOCHS, NEW = Path("runs/missing-labels"), 6, 1000


def written(name: str, sentences: Iterable[Example], keep: Callable[[Span], bool]) -> Path:
    thinned = [s.replace(spans=tuple(filter(keep, s.spans))) for s in sentences]
    (path := FOLDER / f"{name}.conll").write_text("".join(column_lines(thinned)), "utf-8")
    return path


def test_scores(recipe: Path, name: str, overrides: dict[str, Any]) -> dict[str, Any]:
    return nertagger.train(recipe, {"output": FOLDER / name} | overrides, resume=True)["test"]


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("missing", choices=["partial", "type"])
    parser.add_argument("recipe", type=Path)
    parser.add_argument("--type", default="MISC")
    parser.add_argument(
        "--record", action="store_true", help="Save the figures under missing/RECIPE."
    )
    arguments = parser.parse_args()
    config, chance = load_config(arguments.recipe), random.Random(1)
    train = (splits := read_splits(config.data, config.model)).train
    FOLDER.mkdir(parents=True, exist_ok=True)

    runs: dict[str, dict[str, Any]]
    if arguments.missing == "partial":
        half = written("half", train, lambda _: chance.random() < 0.5)
        shared = {"data.train": half, "training.epochs": EPOCHS}
        runs = {way: shared | {"data.unlabelled": way} for way in ("outside", "unknown")}
    else:
        old = written("old", train, lambda span: span.label != arguments.type)
        new = written("new", chance.sample(train, NEW), lambda span: span.label == arguments.type)
        carried = {"data.train": new, "training.start_from": FOLDER / "before"}
        dev = written("dev", splits.dev, lambda span: span.label == arguments.type)
        runs = {
            "before": {"data.train": old, "training.epochs": EPOCHS},
            "after": carried | {"data.dev": dev, "data.labelled_types": [arguments.type]},
        }
    scores = {name: test_scores(arguments.recipe, name, more) for name, more in runs.items()}
    types = sorted({span.label for sentence in train for span in sentence.spans})
    rows = [
        [name, *(f"{100 * part['f1']:.2f}" for part in (test, *map(test["types"].get, types)))]
        for name, test in scores.items()
    ]
    print_table(["run", "test F1", *types], rows)
    if arguments.record:
        for name, test in scores.items():
            by_type = {label: 100.0 * test["types"][label]["f1"] for label in types}
            record(f"missing/{arguments.recipe.stem}/{name}", f1=100.0 * test["f1"], **by_type)


if __name__ == "__main__":
    main()
