"""Training and tagging beside the textbook model, and the memory of a run."""

import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from itertools import count

import torch

from nertagger import Tagger
from nertagger.cli.output import print_table
from nertagger.corpus.sentence import Sentence
from nertagger.inference.engine import Engine
from nertagger.model.backend import TorchBackend
from nertagger.training.assembly import Job
from nertagger.training.trainer import Trainer
from nertagger.training.world import World
from scripts.bench.textbook import Textbook
from scripts.bench.timing import interleaved


def compare_models(job: Job, device: torch.device) -> None:
    """Both models have the whole corpus's vocabulary. The textbook one is timed on a sample."""
    splits, trainer, epochs = job.splits, Trainer(job, World(device)), count(1)
    textbook = Textbook(splits.train).to(device)
    sample = random.sample(splits.train, 2048)
    examples = textbook.examples(sample)
    training = interleaved(
        {
            "ours": lambda: trainer.train_epoch(next(epochs)),
            "theirs": lambda: textbook.train_epoch(examples),
        },
        3,
    )
    tagger, texts = (
        Tagger(Engine(job.blueprint, TorchBackend(trainer.network), torch.get_num_threads())),
        [s.tokens for s in splits.test],
    )
    tagging = interleaved(
        {"ours": lambda: tagger.predict(texts), "theirs": lambda: textbook.predict(texts)}, 5
    )
    rows = [_row("training", training, splits.train, sample)]
    rows.append(_row("tagging", tagging, splits.test, splits.test))
    print_table(["tokens a second", "nertagger", "textbook", "ratio"], rows)


def _row(name: str, seconds: dict[str, float], *data: Sequence[Sentence]) -> list[str]:
    ours, theirs = (
        sum(len(sentence.tokens) for sentence in sentences) / time
        for sentences, time in zip(data, seconds.values(), strict=True)
    )
    return [name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}"]


def training_memory(recipe: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = "-m", "nertagger", "train", recipe, f"output={folder}", "training.epochs=2"
        with subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("training failed")
    print(f"Peak memory of `nertagger train {recipe}`: {usage.ru_maxrss / 1024:,.0f} MB")
