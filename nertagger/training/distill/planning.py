"""What each stage of a run with a teacher costs on this machine, and how to share the time."""

import copy
import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import torch

from nertagger.config.schema import Config
from nertagger.features.attributes import SPACING
from nertagger.features.featurizer import Featurizer
from nertagger.io.progress import duration
from nertagger.model.device import has_bf16
from nertagger.model.pretrained import for_unit, open_encoder
from nertagger.model.transformer import pieces_of
from nertagger.text import splitting
from nertagger.text.splitting import Content
from nertagger.training.distill.recipe import BATCH_SIZE, DEV_TOKENS
from nertagger.training.distill.student import check_student
from nertagger.training.distill.text import unlabelled
from nertagger.training.distributed import Distributed
from nertagger.training.job import assemble
from nertagger.training.splits import DataSplits
from nertagger.training.trainer import Trainer

_SENTENCES, _LAYERS, _SECONDS = 300, 2, 1.5
# A real run also pads its batches, runs the head, and prepares each epoch.
_ENCODER_OVERHEAD, _STUDENT_OVERHEAD = 1.15, 1.3

# Seconds for loading and saving: in all, and for each epoch of a teacher and of a student.
_FIXED, _TEACHER_EPOCH, _STUDENT_EPOCH = 60, 4, 1
_TEACHER_SHARE, _TEACHER_STEPS, _TUNED_LAYERS, _FROZEN_EPOCHS = 0.35, 380, 6, 10
# How often the student sees each of the teacher's sentences: as planned, and if time is left over.
_PASSES, _MOST_PASSES = 8, 20
_STUDENT_EPOCHS, _MOST_COPIES = 40, 20
# Until the teacher can label this many tokens, more text is worth more than its upper layers.
_PLENTY = 400_000

log = logging.getLogger(__name__)

# What a student gets by default, unless its data is very small.
_EPOCHS = 15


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


def measure(config: Config, splits: DataSplits, device: torch.device) -> Rates:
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


def _time_student(config: Config, sample: DataSplits, device: torch.device) -> float:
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


class Sizes(NamedTuple):
    """In tokens."""

    train: int
    dev: int
    final: int
    text: int
    sentence: float
    """The mean length of train's sentences."""
    text_sentence: float


class Plan(NamedTuple):
    """The config keys of the same names."""

    encoder_layers: int
    tuned_layers: int
    teacher_epochs: int
    tokens: int = 0
    copies: int = 0
    per_epoch: float = 0
    epochs: int = 0


class Seconds(NamedTuple):
    teacher: float
    labelling: float
    student: float


def sizes_of(splits: DataSplits, text: Iterable[Content], most: float) -> Sizes:
    """Of the text, little more than `most` tokens are counted."""
    tokens = sentences = 0
    for lines in _batched(text):
        for part in splitting.tokenize_batches(splits.tokenizer, lines, range(len(lines)), "break"):
            tokens, sentences = tokens + len(part.tokens), sentences + len(part.lengths)
        if tokens >= most:
            break
    train = splits.tokens_in(splits.train)
    dev, final = splits.tokens_in(splits.dev), splits.tokens_in(splits.final)
    return Sizes(train, dev, final, tokens, train / len(splits.train), tokens / max(sentences, 1))


def seconds_of(plan: Plan, sizes: Sizes, rates: Rates) -> Seconds:
    reading, dev = plan.encoder_layers * rates.reading, min(sizes.dev, DEV_TOKENS)
    if tuned := min(plan.tuned_layers, plan.encoder_layers):
        learning = reading + tuned * (rates.tuning - rates.reading)
        once, epoch = 2 * dev * reading, sizes.train * learning + dev * reading
    else:
        once, epoch = (sizes.train + dev) * reading, sizes.train * rates.student
    teacher = _FIXED + once + plan.teacher_epochs * (epoch + _TEACHER_EPOCH) + sizes.final * reading

    taught, sentences = _taught(plan, sizes)
    shown = min(plan.per_epoch * sizes.train / sizes.sentence / max(sentences, 1), 1) * taught
    # Scoring dev takes about a tenth of what training on it would.
    epoch = (sizes.train + shown + sizes.dev / 10) * rates.student + _STUDENT_EPOCH
    return Seconds(teacher, taught * reading, plan.epochs * epoch)


def plan_for(seconds: float, sizes: Sizes, rates: Rates) -> Plan:
    """The best teacher that fits its share, then as much text as the rest allows."""
    share = seconds * _TEACHER_SHARE * (1 if sizes.text else 1.5)
    *better, last = _teachers(sizes, rates)
    for teacher in better:
        if seconds_of(teacher, sizes, rates).teacher <= share:
            plan = _with_student(teacher, seconds, sizes, rates)
            has_upper_layers = plan.encoder_layers > last.encoder_layers
            if not has_upper_layers or plan.tokens >= min(sizes.text, _PLENTY):
                return plan
    return _with_student(last, seconds, sizes, rates)


def _with_student(plan: Plan, seconds: float, sizes: Sizes, rates: Rates) -> Plan:
    def fits(candidate: Plan) -> bool:
        return sum(seconds_of(candidate, sizes, rates)) <= seconds

    most = sizes.text + _MOST_COPIES * sizes.train
    while not fits(filled := _filled(plan, sizes, most, _PASSES)) and most > sizes.train / 10:
        most = int(0.95 * most)
    longer = (_filled(plan, sizes, most, passes) for passes in range(_MOST_PASSES, _PASSES, -1))
    return next(filter(fits, longer), filled)


def _teachers(sizes: Sizes, rates: Rates) -> list[Plan]:
    """The most accurate first."""
    batches = sizes.train / sizes.sentence / BATCH_SIZE
    epochs = min(max(math.ceil(_TEACHER_STEPS / batches), 2), 20)
    whole, lower = rates.layers, math.ceil(2 * rates.layers / 3)
    return [
        Plan(whole, min(_TUNED_LAYERS, whole), epochs),
        Plan(lower, min(_TUNED_LAYERS, lower), epochs),
        Plan(lower, math.ceil(lower / 2), max(math.ceil(0.7 * epochs), 2)),
        Plan(whole, 0, _FROZEN_EPOCHS),
        Plan(lower, 0, _FROZEN_EPOCHS),
    ]


def _filled(plan: Plan, sizes: Sizes, taught: int, passes: int) -> Plan:
    """Copies of train make up for whatever the text lacks of those tokens."""
    copies = max((taught - sizes.text) // sizes.train, 0 if sizes.text else 1)
    plan = plan._replace(tokens=min(sizes.text, max(round(taught, -3), 1000)), copies=copies)
    # With much gold, fewer epochs give the student as many updates.
    ratio = _taught(plan, sizes)[1] * sizes.sentence / sizes.train
    epochs = min(max(round(passes * ratio), 12), _STUDENT_EPOCHS)
    return plan._replace(per_epoch=max(round(passes * ratio / epochs, 1), 0.1), epochs=epochs)


def _taught(plan: Plan, sizes: Sizes) -> tuple[int, float]:
    """The tokens and the sentences that the teacher labels."""
    copied = plan.copies * sizes.train
    return plan.tokens + copied, plan.tokens / max(sizes.text_sentence, 1) + copied / sizes.sentence


def _batched(text: Iterable[Content]) -> Iterable[Sequence[Content]]:
    lines = iter(text)
    return iter(lambda: list(islice(lines, 200)), [])


def announce(config: Config, splits: DataSplits, device: torch.device) -> None:
    settings = config.distillation
    assert settings is not None
    rates, most = measure(config, splits, device), settings.tokens or math.inf
    sizes = sizes_of(splits, unlabelled(config, splits), most)
    plan = Plan(
        rates.layers,
        settings.tuned_layers,
        settings.teacher_epochs,
        int(min(sizes.text, most)),
        settings.copies,
        settings.per_epoch,
        config.training.epochs or _EPOCHS,
    )
    log.info(f"This run takes {described(seconds_of(plan, sizes, rates))}.")


def described(seconds: Seconds) -> str:
    teacher, labelling, student = map(duration, seconds)
    return (
        f"about {duration(sum(seconds))}: {teacher} for the teacher, {labelling} for its labels, "
        f"and {student} for the student"
    )
