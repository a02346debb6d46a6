"""How a run's own teacher, and the model that corrects weak labels, are built and trained."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from nertagger.config.models import NeuralConfig, Unit
from nertagger.config.schema import Config, DistillationConfig, TrainingConfig
from nertagger.corpus.example import Example
from nertagger.training.augmentation import CASES, Augmenter
from nertagger.training.splits import DataSplits

BATCH_SIZE = 16
# A teacher is slow, so it is watched and calibrated on no more of dev than this.
DEV_TOKENS = 5000
_DEV_BLOCKS = 10
FOLDS = 5
# A small train set is filled up with augmented copies, to about so many more sentences.
_AUGMENTED_SENTENCES = 500
_MAX_COPIES = 5
_SWAP, _SPLICE, _RECASE = 0.4, 0.3, 0.1
CORRECTION_ROUNDS = 2


def augmented_copies(sentences: float) -> int:
    """Return how many copies of so large a train set a teacher's head also learns from."""
    return min(int(_AUGMENTED_SENTENCES / sentences), _MAX_COPIES)


def augmented(gold: Sequence[Example], unit: Unit, seed: int) -> list[Example]:
    """Return copies of a small train set, with names swapped and in other letter cases."""
    augmenter = Augmenter(gold, list(CASES), splice=_SPLICE if unit == "word" else 0)
    random = Random(seed)
    copies = range(augmented_copies(len(gold)))
    return [augmenter.altered(example, _SWAP, _RECASE, random) for _ in copies for example in gold]


def weak_steps(sentences: float) -> int:
    """Return the steps in which a model learns weak labels, but not yet their errors."""
    return min(max(math.ceil(2.5 * sentences / BATCH_SIZE), 300), 3000)


def checked_steps(sentences: float) -> int:
    """Return the steps for which that model is then fine-tuned on checked sentences."""
    return max(math.ceil(5 * sentences / BATCH_SIZE), 300)


def has_head_stage(tuned_layers: int, self_training: int) -> bool:
    """Return whether a teacher ends with a new head, trained over an encoder that stays fixed."""
    return bool(self_training or not tuned_layers)


def teacher_config(config: Config, output: Path) -> Config:
    """Return the config of the run that trains the teacher for this student's config."""
    settings = config.distillation
    assert settings is not None
    tuned = settings.tuned_layers > 0
    # The encoder brings spelling and context, so the other inputs and dropout are turned down.
    model = NeuralConfig(
        unit=config.model.unit,
        fold=config.model.fold,
        transformer=settings.encoder,
        transformer_bf16=config.training.bf16,
        transformer_layers=settings.encoder_layers,
        fine_tune=tuned,
        tuned_layers=settings.tuned_layers or None,
        word_dim=1,
        bigram_dim=0,
        characters="none",
        window=None,
        input_dropout=0.1,
        dropout=0.2,
    )
    training = TrainingConfig(
        epochs=settings.teacher_epochs,
        batch_size=BATCH_SIZE,
        accumulation=config.training.accumulation,
        learning_rate=2e-3,
        transformer_learning_rate=1e-4,
        warmup=0.1,
        # Dev F1 swings while the learning rate is high, and would choose a half-trained epoch.
        keep_last=tuned,
        swap=0,
        recase=0.1,
        margin=0,
        bf16=config.training.bf16,
        document_pass=config.training.document_pass,
    )
    data = config.data.model_copy(update={"labelled_types": None})  # The splits have them all.
    return config.model_copy(
        update={
            "output": output,
            "data": data,
            "model": model,
            "training": training,
            "distillation": None,
        }
    )


def corrector_config(config: Config) -> Config:
    """Return the config of the model that corrects the weak labels for this one.

    It reads with the run's own encoder or transformer, frozen, or else with its static vectors.
    """
    pretrained = config.model.pretrained
    training = TrainingConfig(warmup=0.1, margin=0, bf16=config.training.bf16)
    plain = config.model_copy(update={"training": training, "distillation": None})
    if config.distillation and config.distillation.encoder:
        frozen = config.distillation.model_copy(update={"tuned_layers": 0})
    elif pretrained.transformer:
        frozen = DistillationConfig(
            encoder=pretrained.transformer,
            encoder_layers=pretrained.transformer_layers,
            tuned_layers=0,
        )
    else:
        model = NeuralConfig(
            fold=config.model.fold, vectors=pretrained.vectors, vector_limit=pretrained.vector_limit
        )
        return plain.model_copy(update={"model": model})
    return teacher_config(plain.model_copy(update={"distillation": frozen}), config.output)


def teacher_splits(splits: DataSplits) -> DataSplits:
    """Return the splits without test, and with a large dev cut down to evenly spaced blocks."""
    dev = splits.dev
    share = DEV_TOKENS / max(splits.tokens_in(dev), 1)
    if share < 1:
        period = max(len(dev) / _DEV_BLOCKS, 1 / share)
        dev = [example for number, example in enumerate(dev) if number % period < share * period]
    return replace(splits, dev=dev, test=[])
