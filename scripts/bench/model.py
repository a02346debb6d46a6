"""Training and tagging beside the textbook model, in one process. This is for a GPU."""

import random
from collections.abc import Sequence
from itertools import count

import torch

from nertagger import Tagger
from nertagger.api import Settings
from nertagger.cli.output import print_table
from nertagger.corpus.example import Example
from nertagger.model.building import weights_of
from nertagger.tagging.loading import ModelFiles
from nertagger.training.distributed import Distributed
from nertagger.training.job import Job
from nertagger.training.trainer import Trainer
from scripts.bench.textbook import Textbook
from scripts.bench.timing import interleaved


def compare_models(job: Job, device: torch.device) -> None:
    """Both models have the whole corpus's vocabulary. The textbook one is timed on a sample."""
    splits, trainer, epochs = job.splits, Trainer(job, Distributed(device)), count(1)
    textbook = Textbook(splits.train).to(device)
    sample = random.sample(splits.train, 2048)
    examples = textbook.examples(sample)
    jobs = {
        "ours": lambda: trainer.train_epoch(next(epochs)),
        "theirs": lambda: textbook.train_epoch(examples),
    }
    training = _speeds(interleaved(jobs, 3), splits.train, sample)

    threads, weights = torch.get_num_threads(), weights_of(trainer.model)
    tagger = Tagger(ModelFiles(job.spec, weights), Settings(str(device), threads))
    texts = [sentence.content for sentence in splits.test]
    jobs = {"ours": lambda: tagger.predict(texts), "theirs": lambda: textbook.predict(texts)}
    tagging = _speeds(interleaved(jobs, 5), splits.test, splits.test)

    rows = [
        [name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}"]
        for name, (ours, theirs) in (("training", training), ("tagging", tagging))
    ]
    print_table(["tokens a second", "nertagger", "textbook", "ratio"], rows)


def _speeds(seconds: dict[str, float], *data: Sequence[Example]) -> list[float]:
    pairs = zip(data, seconds.values(), strict=True)
    return [sum(len(sentence.content) for sentence in part) / time for part, time in pairs]
