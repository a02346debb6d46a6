"""Timing this machine for a few seconds. No pretrained weights are needed."""

import copy
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from nertagger.config.schema import Config
from nertagger.features.attributes import SPACING
from nertagger.features.featurizer import Featurizer
from nertagger.model.device import has_bf16
from nertagger.model.pretrained import for_unit, open_encoder
from nertagger.model.transformer import pieces_of
from nertagger.training.assembly import assemble
from nertagger.training.fit.distributed import Distributed
from nertagger.training.fit.trainer import Trainer
from nertagger.training.prepare.splits import Splits
from nertagger.training.teaching.distillation import check_student
from nertagger.training.teaching.recipe import BATCH_SIZE

_SENTENCES, _LAYERS, _SECONDS = 300, 2, 1.5
# A real run also pads its batches, runs the head, and prepares each epoch.
_ENCODER_OVERHEAD, _STUDENT_OVERHEAD = 1.15, 1.3


class Rates(NamedTuple):
    """Seconds for one token of the user's data."""

    layers: int
    """Of the encoder."""
    reading: float
    """Through one of those."""
    tuning: float
    """Through one that is being fine-tuned, and back."""
    student: float
    """In the student's training."""


def measure(config: Config, splits: Splits, device: torch.device) -> Rates:
    settings = config.distillation
    assert settings is not None and settings.encoder is not None
    check_student(config, splits)
    sample = replace(splits, train=splits.train[:: max(len(splits.train) // _SENTENCES, 1)])
    shape, subwords = open_encoder(
        settings.encoder, "distillation.encoder", settings.encoder_layers
    )
    spacing = [SPACING] if splits.tokenizer.fine else []
    featurizer = replace(
        Featurizer.empty(spacing, spells=False, columns=0, gazetteers=[]),
        subwords=for_unit(subwords, splits.tokenizer.unit),
    )
    batch = featurizer.encode([sentence.tokens for sentence in sample.train])
    pieces = len(pieces_of(batch).values) + len(sample.train) * len(
        subwords.opening + subwords.closing
    )
    tokens = splits.tokens_in(sample.train)
    length = min(pieces // len(sample.train), subwords.window, 128)
    bf16 = config.training.bf16 and has_bf16(device) and subwords.allows_bf16
    scale = _ENCODER_OVERHEAD * pieces / tokens
    reading, tuning = _time_layer(shape, length, bf16, device)
    student = _STUDENT_OVERHEAD * _time_student(config, sample, device) / tokens
    return Rates(shape.num_hidden_layers, scale * reading, scale * tuning, student)


def _time_layer(shape: Any, length: int, bf16: bool, device: torch.device) -> tuple[float, float]:
    """Seconds for one piece and one layer, of a shallow encoder with random weights."""
    from transformers import AutoModel

    shape = copy.deepcopy(shape)
    shape.num_hidden_layers = _LAYERS
    encoder = AutoModel.from_config(shape).float().to(device)
    encoder.get_input_embeddings().requires_grad_(False)
    optimizer = torch.optim.Adam([w for w in encoder.parameters() if w.requires_grad], fused=True)

    def read(sentences: int) -> torch.Tensor:
        ids = torch.full((sentences, length), shape.vocab_size // 2, device=device)
        with torch.autocast(device.type, torch.bfloat16, bf16):
            return encoder(ids).last_hidden_state.float().square().mean()

    def tune() -> None:
        (loss := read(BATCH_SIZE)).backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()  # It waits for a GPU.

    tuning = _seconds(tune) / BATCH_SIZE
    encoder.eval()
    with torch.no_grad():
        reading = _seconds(lambda: read(2 * BATCH_SIZE).item()) / (2 * BATCH_SIZE)
    return reading / (length * _LAYERS), tuning / (length * _LAYERS)


def _time_student(config: Config, sample: Splits, device: torch.device) -> float:
    """Seconds for an epoch over the sample. A wider embedding stands in for the vectors."""
    model, pretrained = config.model, config.model.pretrained
    if pretrained.vectors:
        width = getattr(model, "word_dim", 0) + len(pretrained.vectors) * pretrained.vector_dim
        model = model.model_copy(update={"vectors": [], "word_dim": width})
    training = config.training.model_copy(update={"batch_size": 32, "start_from": None})
    alone = config.model_copy(update={"model": model, "training": training, "distillation": None})
    trainer = Trainer(assemble(alone, splits=sample), Distributed(device))
    return _seconds(lambda: trainer.train_epoch(1))


def _seconds(work: Callable[[], object]) -> float:
    """For one call, once the first has compiled and allocated."""
    work()
    started, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() < started + _SECONDS:
        work()
        calls += 1
    return (time.perf_counter() - started) / calls
