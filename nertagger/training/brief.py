"""Training in seconds on one core, again and again, while a person labels."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from nertagger.bundle.spec import Tuning
from nertagger.bundle.storage import load_bundle
from nertagger.corpus.example import Example
from nertagger.features.cooccurrence import count_vectors
from nertagger.model.building import weights_of
from nertagger.model.device import torch_settings
from nertagger.tagging.loading import ModelFiles
from nertagger.text.tokenizer import Tokenizer
from nertagger.training.distributed import Distributed
from nertagger.training.fitting import config_for, read_fit_splits
from nertagger.training.job import Job, assemble
from nertagger.training.trainer import Trainer

# A training reads about so many sentences, over all its epochs.
_SENTENCES = 12_000
_FEWEST_EPOCHS, _MOST_EPOCHS = 4, 40
# A model that is carried on has to keep what the few new sentences do not show.
_MOST_TUNING_EPOCHS = 10
# The model is for texts like the labelled ones, so it needs few in another letter case.
_RECASE = 0.1
_EARLY_SHARE = 0.25

_cached_vectors = lru_cache(1)(count_vectors)


def fit_briefly(
    examples: Sequence[Example], texts: Sequence[str], base: Path | None
) -> tuple[ModelFiles, ModelFiles]:
    """Return a model of all the examples, which no dev data has tuned, and its early self.

    That has learned what the labels have in common, but not yet their errors (Arpit et al. 2017).

    It carries on from `base`. Without one, it gets static vectors from the unlabelled `texts`.
    """
    settings: dict[str, Any] = {"training.recase": _RECASE}
    if base:
        settings["training.start_from"] = base
        settings["data.nested"] = load_bundle(base)[0].nested
    config, in_memory = config_for({"train": examples}, settings, None)
    splits = read_fit_splits(config, in_memory, whole_below=sys.maxsize)
    most_epochs = _MOST_TUNING_EPOCHS if base else _MOST_EPOCHS
    epochs = min(max(_SENTENCES // len(splits.train), _FEWEST_EPOCHS), most_epochs)
    training = config.training.model_copy(update={"epochs": epochs})
    job = assemble(config.model_copy(update={"training": training}), splits=splits)
    if not base:
        job = _with_vectors(job, texts)
    with torch_settings(threads=1):
        trainer = Trainer(job, Distributed(torch.device("cpu")))
        for epoch in range(1, epochs + 1):
            trainer.train_epoch(epoch)
            if epoch == math.ceil(_EARLY_SHARE * epochs):
                early = {name: array.copy() for name, array in weights_of(trainer.model).items()}
    spec = replace(job.spec, tuning=Tuning(document_weight=1.0))
    return ModelFiles(spec, weights_of(trainer.model)), ModelFiles(spec, early)


def _with_vectors(job: Job, texts: Sequence[str]) -> Job:
    vectors = _cached_vectors(tuple(texts), Tokenizer(job.spec.tokenizer.unit, fine=True))
    if vectors is None:
        return job
    lexicon, table = vectors
    featurizer = replace(job.spec.featurizer, lexicons={"vectors0": lexicon})
    weights = {"emitter.readers.vectors0.table": table}
    return replace(job, spec=replace(job.spec, featurizer=featurizer), weights=weights)
