"""A whole training run beside the textbook model's, each timed from outside its process.

`python -m scripts.bench.training RECIPE` is the textbook model's run, for one epoch.
"""

import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from random import Random

import torch

import nertagger
from nertagger.cli.output import print_table
from nertagger.config.loading import load_config
from nertagger.corpus.example import Example
from nertagger.corpus.reading import read_corpus
from nertagger.model.device import has_bf16
from scripts.bench.rates import OPERATIONS, print_share
from scripts.bench.textbook import Textbook
from scripts.bench.timing import interleaved
from scripts.results import record

SHORT_SCHEDULE = {"training.batch_size": 16, "training.learning_rate": 0.01}


def compare_training(recipe: str, tokens: int) -> None:
    """Ours runs before and after the peer. Only it scores dev, checkpoints and calibrates."""
    epochs = load_config(Path(recipe)).training.epochs
    before = _ours(recipe)
    whole, printed = _timed("-m", "scripts.bench.training", recipe)
    theirs, ours = whole + (epochs - 1) * float(printed), (before + _ours(recipe)) / 2
    row = [f"{epochs} epochs", f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}"]
    print_table(["seconds", "nertagger", "textbook", "ratio"], [row])
    record("training/time", ours=ours, textbook=theirs, ratio=theirs / ours)
    kind = "bf16" if has_bf16(torch.device("cpu")) else "float32"
    print_share("Training", 3 * OPERATIONS * epochs * tokens / ours, kind)


def compare_small_run(train: Sequence[Example]) -> None:
    """`fit` in a warm process, with every default and with a short schedule."""
    sentences = Random(0).sample(train, 200)
    textbook = Textbook(sentences)
    examples = textbook.examples(sentences)
    logging.getLogger("nertagger").setLevel(logging.ERROR)
    jobs = {
        "ours": lambda: nertagger.fit(sentences),
        "short": lambda: nertagger.fit(sentences, epochs=15, overrides=SHORT_SCHEDULE),
        "textbook": lambda: [textbook.train_epoch(examples) for _ in range(5)],
    }
    seconds = interleaved(jobs, 3)
    record("training/small", **seconds)
    print_table(["seconds", *seconds], [["200 sentences", *(f"{s:.1f}" for s in seconds.values())]])


def _ours(recipe: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return _timed("-m", "nertagger", "train", recipe, f"output={folder}", "device=cpu")[0]


def _timed(*arguments: str) -> tuple[float, str]:
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, *arguments], text=True)
    return time.perf_counter() - started, printed


if __name__ == "__main__":
    data = load_config(Path(sys.argv[1])).data
    sentences = read_corpus(data.train, data).examples
    model = Textbook(sentences)
    examples, started = model.examples(sentences), time.perf_counter()
    model.train_epoch(examples)
    print(time.perf_counter() - started)
