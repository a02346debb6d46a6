"""Train on a few labelled sentences: from scratch, and with a teacher.

    python -m scripts.few_labels TRAIN TEST --sentences 100 --minutes 10 --record NAME

Each seed trains its own teacher, and with --sentences draws its own. Unless --text names files, the
teacher labels the text of TRAIN, or of --text-of, without its labels.
"""

import json
import time
from argparse import ArgumentParser, Namespace, RawTextHelpFormatter
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from random import Random
from statistics import mean
from tempfile import TemporaryDirectory

import nertagger
from nertagger.cli.output import prepare_streams, print_table
from nertagger.corpus.example import Example
from nertagger.corpus.passages import cut, tokenizer_for
from scripts.calibration import calibration_error
from scripts.results import record, spread


def lines_of(examples: Sequence[Example]) -> Iterator[str]:
    """Yield the texts, with an empty one after each document."""
    for _, document in groupby(examples, attrgetter("location.file", "document")):
        yield from (example.text for example in document)
        yield ""


def sample_of(corpus: Sequence[Example], size: int, seed: int) -> list[Example]:
    """Return random sentences, each as a document."""
    tokenizer = tokenizer_for(corpus)
    sentences = [sentence for example in corpus for sentence in cut(example, tokenizer)]
    return apart(Random(seed).sample(sentences, size))


def apart(examples: Sequence[Example]) -> list[Example]:
    return [example.replace(document=number) for number, example in enumerate(examples)]


def figures_of(arguments: Namespace, seed: int) -> dict[str, float]:
    train = arguments.train
    if arguments.sentences:
        train = sample_of(nertagger.read(train), arguments.sentences, seed)
    text = arguments.text or list(lines_of(nertagger.read(arguments.text_of or arguments.train)))
    test = nertagger.read(arguments.test)
    default = nertagger.fit(train, arguments.dev, seed=seed)

    with TemporaryDirectory() as folder:  # The cache is new, so that the time is a first run's.
        run = Path(arguments.keep or folder, f"seed-{seed}")
        started = time.perf_counter()
        student = nertagger.fit(
            train,
            arguments.dev,
            best=True,
            text=text,
            minutes=arguments.minutes,
            seed=seed,
            output=run,
            overrides={"data.test": arguments.test, "cache": Path(folder, "cache")},
        )
        seconds = time.perf_counter() - started
        models = json.loads((run / "scores.json").read_text("utf-8"))["models"]
    return {
        "default": 100 * default.evaluate(test).f1,
        "teacher": 100 * models["teacher"]["f1"],
        "student": 100 * models["student"]["f1"],
        "default_alone": 100 * default.evaluate(apart(test)).f1,
        "student_alone": 100 * student.evaluate(apart(test)).f1,
        "calibration_error": calibration_error(student.engine, test),
        "minutes": seconds / 60,
    }


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--dev", type=Path)
    parser.add_argument("--sentences", type=int, help="By default, all of TRAIN.")
    parser.add_argument("--text", type=Path, nargs="+")
    parser.add_argument("--text-of", type=Path, metavar="CORPUS")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Keep the runs there.")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--record", metavar="NAME", help="Save the figures as few/NAME.")
    arguments = parser.parse_args()
    prepare_streams()

    runs = [figures_of(arguments, seed) for seed in range(1, arguments.seeds + 1)]
    rows = [[f"{value:.3f}" for value in figures.values()] for figures in runs]
    print_table(list(runs[0]), rows)
    if arguments.record:
        values = {name: [figures[name] for figures in runs] for name in runs[0]}
        minutes = round(mean(values.pop("minutes")))
        error = round(mean(values.pop("calibration_error")), 3)
        f1 = {name: spread(of_seeds) for name, of_seeds in values.items()}
        record(
            f"few/{arguments.record}",
            **f1,
            calibration_error=error,
            minutes=minutes,
            seeds=len(runs),
        )


if __name__ == "__main__":
    main()
