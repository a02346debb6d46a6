"""Run recipes over seeds, and print a table of test F1, ill-formed output, time, speed and size.

    python -m scripts.seeds configs/conll2003.yaml --seeds 3
    python -m scripts.seeds configs/{hmm,default}.yaml --on conll2003 resume --crfsuite

Runs go to runs/seeds/. One that is finished is not trained again, and a stopped one is resumed.
"""

import argparse
import json
import logging
import tempfile
import time
from pathlib import Path
from statistics import mean, median, stdev
from typing import Any

import nertagger
from nertagger.cli.output import prepare_streams, print_table
from nertagger.config.loading import load_config, parse_overrides
from nertagger.evaluation.metrics import score
from nertagger.text.spans import Span
from nertagger.training.splits import DataSplits, read_splits
from scripts.results import record, spread

HEADER = ["recipe", "test F1", "seeds", "ill-formed", "training, s", "tokens/s", "MB"]


def recipe_row(
    recipe: Path, overrides: dict[str, Any], name: str, seeds: int, splits: DataSplits, save: bool
) -> list[str]:
    folders = [Path("runs/seeds", name, str(seed)) for seed in range(1, seeds + 1)]
    for seed, folder in enumerate(folders, 1):
        if not (folder / "scores.json").exists():
            nertagger.train(recipe, overrides | {"output": folder, "seed": seed}, resume=True)
    tests = [json.loads((folder / "scores.json").read_text())["test"] for folder in folders]
    logs = [(folder / "metrics.jsonl").read_text().splitlines() for folder in folders]
    seconds = median(sum(json.loads(line)["seconds"] for line in log) for log in logs)
    f1 = [100 * test["f1"] for test in tests]
    ill_formed = round(mean(test["ill_formed"] for test in tests))
    megabytes = round(sum(file.stat().st_size for file in (folders[0] / "best").iterdir()) / 1e6)
    if save:
        record(
            f"accuracy/{name}",
            f1=spread(f1),
            seeds=seeds,
            ill_formed=ill_formed,
            seconds=round(seconds),
            minutes=round(seconds / 60),
            mb=megabytes,
        )
    return [
        name,
        f"{mean(f1):.2f}" + (f" ± {stdev(f1):.2f}" if seeds > 1 else ""),
        str(seeds),
        str(ill_formed),
        f"{seconds:.0f}",
        _speed(nertagger.load(folders[0]).predict, splits),
        str(megabytes),
    ]


def crfsuite_row(name: str, splits: DataSplits) -> list[str]:
    from scripts.bench.peers import crfsuite

    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        crfsuite.train(Path(folder), splits)
        seconds, predict = time.perf_counter() - started, crfsuite.load(Path(folder))
        found = [
            [Span(*span) for span in spans] for spans in predict([s.content for s in splits.test])
        ]
    f1 = score([sentence.spans for sentence in splits.test], found)["f1"]
    return [name, f"{100 * f1:.2f}", "", "", f"{seconds:.0f}", "", ""]


def _speed(predict: Any, splits: DataSplits) -> str:
    texts = [example.content for example in splits.test]
    predict(texts[:20])
    started = time.perf_counter()
    predict(texts)
    return f"{sum(map(len, texts)) / (time.perf_counter() - started):,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("recipes", nargs="+", type=Path)
    parser.add_argument("--on", nargs="+", default=[None], help="Take the data of these recipes.")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    parser.add_argument("--name", default="", help="Added to the runs' names; use it with --set.")
    parser.add_argument("--crfsuite", action="store_true", help="Run CRFsuite on the same data.")
    parser.add_argument("--record", action="store_true", help="Save each row as accuracy/NAME.")
    arguments = parser.parse_args()
    prepare_streams()
    logging.getLogger("nertagger.corpus").setLevel(logging.ERROR)

    sections = []
    for corpus in arguments.on:
        overrides, rows = parse_overrides(arguments.set), []
        if corpus:
            overrides = {
                "data": load_config(Path("configs", f"{corpus}.yaml")).data.model_dump()
            } | overrides
        for recipe in arguments.recipes:
            config = load_config(recipe, overrides)
            if not config.data.test:
                parser.error(f"{recipe} has no data.test")
            splits = read_splits(config.data, config.model)
            name = "-".join(filter(None, [corpus, recipe.stem, arguments.name]))
            rows.append(
                recipe_row(recipe, overrides, name, arguments.seeds, splits, arguments.record)
            )
        sections.append(rows + ([crfsuite_row("CRFsuite", splits)] if arguments.crfsuite else []))
    print_table(HEADER, *sections)


if __name__ == "__main__":
    main()
