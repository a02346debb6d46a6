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
from nertagger.text.splitting import Content, Splitter
from nertagger.training.distill.recipe import (
    BATCH_SIZE,
    CORRECTION_ROUNDS,
    DEV_TOKENS,
    FOLDS,
    augmented_copies,
    checked_steps,
    has_head_stage,
    weak_steps,
)
from nertagger.training.distill.student import check_student
from nertagger.training.distill.text import unlabelled
from nertagger.training.distributed import Distributed
from nertagger.training.job import assemble
from nertagger.training.splits import FEWEST_TO_HOLD_OUT, DataSplits
from nertagger.training.trainer import Trainer

log = logging.getLogger(__name__)

# Speeds are measured on so many sentences and encoder layers, for so long each.
_TIMED_SENTENCES = 300
_TIMED_LAYERS = 2
_SECONDS = 1.5
# A real run also pads its batches, runs the head, and prepares each epoch.
_ENCODER_OVERHEAD = 1.15
_STUDENT_OVERHEAD = 1.3
# A step of a teacher's head, against one of the student on as many tokens.
_HEAD_COST = 2.0

# Seconds for loading and saving: in all, and for each epoch of a teacher and of a student.
_FIXED_SECONDS = 60
_TEACHER_EPOCH_SECONDS = 4
_STUDENT_EPOCH_SECONDS = 1

# The teacher's share of the time, and the training that it aims at.
_TEACHER_SHARE = 0.45
_TEACHER_STEPS = 380
_TUNED_LAYERS = 6
_HEAD_STEPS = 300
# Tuning the encoder gains little from fewer sentences.
_FEWEST_TO_TUNE = 400
# Tokens for self-training. Over a tuned encoder, it only has to show the head passages.
_SELF_TRAINING = 60_000
_SELF_TRAINING_IF_TUNED = 20_000
# Until the teacher can label this many tokens, more text is worth more than its upper layers.
_ENOUGH_TOKENS = 400_000

# How often the student sees each of the teacher's sentences: as planned, and if time is left over.
_PASSES = 4
_MAX_PASSES = 20
_MAX_COPIES = 20
_USUAL_STUDENT_EPOCHS = 12, 40
_MAX_STUDENT_EPOCHS = 100
# Train shows kinds of sentence that the text lacks, and must not drown in it. So its copies are
# this share of what the teacher labels, and an epoch has only so many of the teacher's sentences:
# for each gold one, or in all.
_COPIED_SHARE = 0.2
_TAUGHT_PER_GOLD = 4
_TAUGHT_PER_EPOCH = 4000
# What a student gets by default, unless its data is very small.
_DEFAULT_EPOCHS = 15


class Rates(NamedTuple):
    """Seconds for one token of the user's data."""

    layers: int
    """How many the encoder has."""
    reading: float
    """A forward pass through one layer."""
    tuning: float
    """A forward and a backward pass through one layer, and its update."""
    student: float
    """A step of the student's training."""


class Sizes(NamedTuple):
    """The sizes of the splits and of the unlabelled text, in tokens."""

    train: int
    dev: int
    """It is 0 in a run that has no dev data and holds nothing out."""
    final: int
    text: int
    sentence: float
    """The mean length of train's sentences."""
    text_sentence: float
    weak: int = 0
    """The part of train whose labels are weak."""


class Plan(NamedTuple):
    """Values for the config keys of the same names."""

    encoder_layers: int
    tuned_layers: int
    teacher_epochs: int
    self_training: int = 0
    tokens: int = 0
    copies: int = 0
    per_epoch: float = 0
    epochs: int = 0


class Seconds(NamedTuple):
    teacher: float
    labelling: float
    student: float


def announce(config: Config, splits: DataSplits, device: torch.device) -> None:
    """Log how long the run will take on this machine."""
    settings = config.distillation
    assert settings is not None
    rates = measure(config, splits, device)
    max_tokens = settings.tokens or math.inf
    sizes = sizes_of(splits, unlabelled(config, splits), max_tokens)
    plan = Plan(
        encoder_layers=rates.layers,
        tuned_layers=settings.tuned_layers,
        teacher_epochs=settings.teacher_epochs,
        self_training=int(min(settings.self_training, sizes.text, max_tokens)),
        tokens=int(min(sizes.text, max_tokens)),
        copies=settings.copies,
        per_epoch=settings.per_epoch,
        epochs=config.training.epochs or _DEFAULT_EPOCHS,
    )
    log.info(f"This run takes {described(seconds_of(plan, sizes, rates))}.")


def described(seconds: Seconds) -> str:
    teacher, labelling, student = map(duration, seconds)
    return (
        f"about {duration(sum(seconds))}: {teacher} for the teacher, {labelling} for its labels, "
        f"and {student} for the student"
    )


def measure(config: Config, splits: DataSplits, device: torch.device) -> Rates:
    """Time the encoder and the student on a sample of train, and return their rates."""
    settings = config.distillation
    assert settings is not None and settings.encoder is not None
    check_student(config, splits)
    stride = max(len(splits.train) // _TIMED_SENTENCES, 1)
    timed = [sentence.replace(unknown=()) for sentence in splits.train[::stride]]
    sample = replace(splits, train=timed, weak=())
    encoder_config, subwords = open_encoder(
        settings.encoder, "distillation.encoder", settings.encoder_layers
    )
    spacing = [SPACING] if splits.tokenizer.fine else []
    featurizer = replace(
        Featurizer.empty(spacing, spells=False, columns=0, gazetteers=[]),
        subwords=for_unit(subwords, splits.tokenizer.unit),
    )
    batch = featurizer.encode([sentence.tokens for sentence in sample.train])
    special_pieces = len(sample.train) * len(subwords.opening + subwords.closing)
    pieces = len(pieces_of(batch).values) + special_pieces
    tokens = splits.tokens_in(sample.train)
    length = min(pieces // len(sample.train), subwords.window, 128)
    bf16 = config.training.bf16 and has_bf16(device) and subwords.allows_bf16
    scale = _ENCODER_OVERHEAD * pieces / tokens
    reading, tuning = _time_layer(encoder_config, length, bf16, device)
    return Rates(
        layers=encoder_config.num_hidden_layers,
        reading=scale * reading,
        tuning=scale * tuning,
        student=_STUDENT_OVERHEAD * _time_student(config, sample, device) / tokens,
    )


def _time_layer(
    encoder_config: Any, length: int, bf16: bool, device: torch.device
) -> tuple[float, float]:
    """Return the seconds to read and to fine-tune one piece in one layer, with random weights."""
    from transformers import AutoModel

    encoder_config = copy.deepcopy(encoder_config)
    encoder_config.num_hidden_layers = _TIMED_LAYERS
    encoder = AutoModel.from_config(encoder_config).float().to(device)
    encoder.get_input_embeddings().requires_grad_(False)
    weights = [weight for weight in encoder.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(weights, fused=True)

    def read(sentences: int) -> torch.Tensor:
        ids = torch.full((sentences, length), encoder_config.vocab_size // 2, device=device)
        with torch.autocast(device.type, torch.bfloat16, bf16):
            return encoder(ids).last_hidden_state.float().square().mean()

    def tune() -> None:
        loss = read(BATCH_SIZE)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()  # It waits for a GPU.

    tuning = _time_call(tune) / BATCH_SIZE
    encoder.eval()
    with torch.no_grad():
        reading = _time_call(lambda: read(2 * BATCH_SIZE).item()) / (2 * BATCH_SIZE)
    return reading / (length * _TIMED_LAYERS), tuning / (length * _TIMED_LAYERS)


def _time_student(config: Config, sample: DataSplits, device: torch.device) -> float:
    """Return the seconds for an epoch over the sample."""
    model = config.model
    pretrained = model.pretrained
    if pretrained.vectors:  # A wider embedding stands in for them.
        width = getattr(model, "word_dim", 0) + len(pretrained.vectors) * pretrained.vector_dim
        model = model.model_copy(update={"vectors": [], "word_dim": width})
    training = config.training.model_copy(update={"batch_size": 32, "start_from": None})
    alone = config.model_copy(update={"model": model, "training": training, "distillation": None})
    trainer = Trainer(assemble(alone, splits=sample), Distributed(device))
    return _time_call(lambda: trainer.train_epoch(1))


def _time_call(work: Callable[[], object]) -> float:
    """Return the seconds for one call, once the first has compiled and allocated."""
    work()
    started = time.perf_counter()
    calls = 0
    while not calls or time.perf_counter() < started + _SECONDS:
        work()
        calls += 1
    return (time.perf_counter() - started) / calls


def sizes_of(splits: DataSplits, text: Iterable[Content], max_tokens: float) -> Sizes:
    """Return the sizes of the data. Counting the text stops soon after `max_tokens`."""
    tokens = sentences = 0
    for lines in _batched(text):
        for batch in Splitter(splits.tokenizer).tokenize_batches(lines):
            tokens += len(batch.form_ids)
            sentences += len(batch.lengths)
        if tokens >= max_tokens:
            break
    train = splits.tokens_in(splits.train)
    return Sizes(
        train=train,
        dev=splits.tokens_in(splits.dev),
        final=splits.tokens_in(splits.final),
        text=tokens,
        sentence=train / len(splits.train),
        text_sentence=tokens / max(sentences, 1),
        weak=splits.tokens_in(splits.weak),
    )


def _batched(text: Iterable[Content]) -> Iterable[Sequence[Content]]:
    lines = iter(text)
    return iter(lambda: list(islice(lines, 200)), [])


def seconds_of(plan: Plan, sizes: Sizes, rates: Rates) -> Seconds:
    """Return an estimate of how long each stage of the plan takes."""
    reading = plan.encoder_layers * rates.reading
    teacher = _FIXED_SECONDS + sizes.final * reading
    if plan.tuned_layers:
        teacher += _tuning_seconds(plan, sizes, rates)
    if has_head_stage(plan.tuned_layers, plan.self_training):
        teacher += _head_seconds(plan, sizes, rates)
    if sizes.weak:
        teacher += _correction_seconds(plan, sizes, rates)

    tokens, sentences = _labelled_size(plan, sizes)
    share_per_epoch = min(plan.per_epoch * sizes.train / sizes.sentence / max(sentences, 1), 1)
    # Scoring dev takes about a tenth of what training on it would.
    epoch_tokens = sizes.train + share_per_epoch * tokens + sizes.dev / 10
    return Seconds(
        teacher=teacher,
        labelling=tokens * reading,
        student=plan.epochs * (epoch_tokens * rates.student + _STUDENT_EPOCH_SECONDS),
    )


def _tuning_seconds(plan: Plan, sizes: Sizes, rates: Rates) -> float:
    reading = plan.encoder_layers * rates.reading
    tuned_layers = min(plan.tuned_layers, plan.encoder_layers)
    learning = reading + tuned_layers * (rates.tuning - rates.reading)
    scoring = min(sizes.dev, DEV_TOKENS) * reading
    epoch = sizes.train * learning + scoring + _TEACHER_EPOCH_SECONDS
    return plan.teacher_epochs * epoch + 2 * scoring


def _head_seconds(plan: Plan, sizes: Sizes, rates: Rates) -> float:
    copies = augmented_copies(sizes.train / sizes.sentence)
    encoded = (1 + copies) * sizes.train + 2 * plan.self_training
    first_round = plan.teacher_epochs * sizes.train
    later_round = max(first_round, encoded) if plan.self_training else 0
    learned = first_round + 2 * later_round
    if not sizes.dev:
        learned += FOLDS * (first_round + later_round)
    dev = min(sizes.dev or DEV_TOKENS, DEV_TOKENS)
    reading = plan.encoder_layers * rates.reading
    return (encoded + 2 * dev) * reading + learned * _HEAD_COST * rates.student


def _correction_seconds(plan: Plan, sizes: Sizes, rates: Rates) -> float:
    steps = CORRECTION_ROUNDS * weak_steps(sizes.weak / sizes.sentence)
    if checked := (sizes.train - sizes.weak) / sizes.sentence:
        folds = FOLDS if checked < FEWEST_TO_HOLD_OUT else 0
        steps += (CORRECTION_ROUNDS + folds) * checked_steps(checked)
    # A teacher whose encoder stays frozen finds the states in the cache.
    encoding = sizes.train * plan.encoder_layers * rates.reading if plan.tuned_layers else 0
    return encoding + steps * BATCH_SIZE * sizes.sentence * _HEAD_COST * rates.student


def plan_for(seconds: float, sizes: Sizes, rates: Rates) -> Plan:
    """Return the best teacher that fits its share of the time, and as much text as then fits."""
    share = seconds * _TEACHER_SHARE * (1 if sizes.text else 1.5)
    *better, last = _teacher_plans(sizes, rates)
    for teacher in better:
        if seconds_of(teacher, sizes, rates).teacher <= share:
            plan = _with_student(teacher, seconds, sizes, rates)
            has_upper_layers = plan.encoder_layers > last.encoder_layers
            if not has_upper_layers or plan.tokens >= min(sizes.text, _ENOUGH_TOKENS):
                return plan
    return _with_student(last, seconds, sizes, rates)


def _teacher_plans(sizes: Sizes, rates: Rates) -> list[Plan]:
    """Return the teachers to choose from, the most accurate first."""
    sentences = sizes.train / sizes.sentence
    batches = math.ceil(sentences / BATCH_SIZE)
    all_layers = rates.layers
    lower_layers = math.ceil(2 * all_layers / 3)

    def tuned(layers: int, tuned_layers: int, steps: float) -> Plan:
        epochs = max(math.ceil(steps / batches), 2)
        self_training = min(_SELF_TRAINING_IF_TUNED, sizes.text)
        return Plan(layers, min(tuned_layers, layers), epochs, self_training)

    def frozen(layers: int, self_training: int) -> Plan:
        epochs = max(math.ceil(_HEAD_STEPS / batches), 4)
        return Plan(layers, 0, epochs, min(self_training, sizes.text))

    plans = []
    if sizes.dev and sentences - sizes.weak / sizes.sentence >= _FEWEST_TO_TUNE:
        plans += [
            tuned(all_layers, _TUNED_LAYERS, _TEACHER_STEPS),
            tuned(lower_layers, _TUNED_LAYERS, _TEACHER_STEPS),
            tuned(lower_layers, math.ceil(lower_layers / 2), 0.7 * _TEACHER_STEPS),
        ]
    return [
        *plans,
        frozen(all_layers, _SELF_TRAINING),
        frozen(all_layers, _SELF_TRAINING // 2),
        frozen(lower_layers, _SELF_TRAINING // 2),
        frozen(lower_layers, _SELF_TRAINING // 6),
    ]


def _with_student(teacher: Plan, seconds: float, sizes: Sizes, rates: Rates) -> Plan:
    """Return the teacher's plan with as many labels as fit the time, and then as many passes."""

    def fits(plan: Plan) -> bool:
        return sum(seconds_of(plan, sizes, rates)) <= seconds

    tokens = sizes.text + _MAX_COPIES * sizes.train
    plan = _with_labels(teacher, sizes, tokens, _PASSES)
    while not fits(plan) and tokens > sizes.train / 10:
        tokens = int(0.95 * tokens)
        plan = _with_labels(teacher, sizes, tokens, _PASSES)
    for passes in range(_MAX_PASSES, _PASSES, -1):
        longer = _with_labels(teacher, sizes, tokens, passes)
        if fits(longer) and longer.per_epoch <= _per_epoch(sizes):
            return longer
    return plan


def _with_labels(plan: Plan, sizes: Sizes, tokens: int, passes: int) -> Plan:
    """Return the plan in which the student sees so many of the teacher's tokens, so many times."""
    # Copies of train also make up for whatever the text lacks.
    copied = max(tokens - sizes.text, _COPIED_SHARE * tokens)
    copies = min(max(int(copied // sizes.train), 0 if sizes.text else 1), _MAX_COPIES)
    of_text = 1000 * max(math.ceil((tokens - copies * sizes.train) / 1000), 1)
    plan = plan._replace(tokens=min(sizes.text, of_text), copies=copies)
    plan = plan._replace(self_training=min(plan.self_training, plan.tokens))
    _, sentences = _labelled_size(plan, sizes)
    shown = passes * sentences * sizes.sentence / sizes.train  # For each gold sentence.
    # With much gold, few epochs give the student enough updates.
    fewest, most = _USUAL_STUDENT_EPOCHS
    epochs = min(max(round(shown), fewest), most)
    epochs = min(max(epochs, math.ceil(shown / _per_epoch(sizes))), _MAX_STUDENT_EPOCHS)
    return plan._replace(per_epoch=max(round(shown / epochs, 1), 0.1), epochs=epochs)


def _per_epoch(sizes: Sizes) -> float:
    return round(max(_TAUGHT_PER_GOLD, _TAUGHT_PER_EPOCH * sizes.sentence / sizes.train), 1)


def _labelled_size(plan: Plan, sizes: Sizes) -> tuple[int, float]:
    """Return the numbers of tokens and of sentences that the teacher labels."""
    copied = plan.copies * sizes.train
    sentences = plan.tokens / max(sizes.text_sentence, 1) + copied / sizes.sentence
    return plan.tokens + copied, sentences
