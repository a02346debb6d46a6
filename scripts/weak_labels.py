"""Train on weak labels, with no gold dev data, and score on a gold test set.

    python -m scripts.weak_labels WEAK TEST --best --minutes 10 --record NAME

With --names, WEAK is raw text that `prelabel` labels first, from that table of types and names.
"""

import time
from argparse import ArgumentParser, Namespace, RawTextHelpFormatter
from pathlib import Path
from statistics import mean

import nertagger
from nertagger.cli.output import prepare_streams, print_table
from scripts.few_labels import lines_of
from scripts.results import record, spread


def figures_of(arguments: Namespace, seed: int) -> dict[str, float]:
    text = arguments.text
    if arguments.text_of:
        text = list(lines_of(nertagger.read(arguments.text_of)))
    started = time.perf_counter()
    weak = arguments.weak
    if arguments.names:
        rules = {"always": arguments.names, "unsure": arguments.unsure or [], "ignore_case": True}
        weak = nertagger.prelabel(weak.read_text("utf-8").splitlines(), rules=rules)
    tagger = nertagger.fit(
        arguments.checked,
        weak=weak,
        best=arguments.best,
        text=text,
        minutes=arguments.minutes,
        seed=seed,
        overrides={"data.test": arguments.test},  # Its sentences are then left out of the text.
    )
    seconds = time.perf_counter() - started
    return {"f1": 100 * tagger.evaluate(arguments.test).f1, "minutes": seconds / 60}


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("weak", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--names", metavar="TABLE")
    parser.add_argument("--unsure", metavar="LIST")
    parser.add_argument("--checked", type=Path)
    parser.add_argument("--best", action="store_true")
    parser.add_argument("--text", type=Path, nargs="+")
    parser.add_argument("--text-of", type=Path, metavar="CORPUS")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--record", metavar="NAME", help="Save the figures as weak/NAME.")
    arguments = parser.parse_args()
    prepare_streams()

    runs = [figures_of(arguments, seed) for seed in range(1, arguments.seeds + 1)]
    print_table(list(runs[0]), [[f"{value:.2f}" for value in run.values()] for run in runs])
    if arguments.record:
        record(
            f"weak/{arguments.record}",
            f1=spread([run["f1"] for run in runs]),
            minutes=round(mean(run["minutes"] for run in runs)),
            seeds=len(runs),
        )


if __name__ == "__main__":
    main()
