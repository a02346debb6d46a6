"""What each stage of a run costs, and how a budget of time is shared among them."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from nertagger.text import splitting
from nertagger.text.splitting import Content
from nertagger.training.planning.rates import Rates
from nertagger.training.prepare.splits import Splits
from nertagger.training.teaching.recipe import BATCH_SIZE, DEV_TOKENS

# Seconds for loading and saving: in all, and for each epoch of a teacher and of a student.
_FIXED, _TEACHER_EPOCH, _STUDENT_EPOCH = 60, 4, 1
_TEACHER_SHARE, _TEACHER_STEPS, _TUNED_LAYERS, _FROZEN_EPOCHS = 0.35, 380, 6, 10
# How often the student sees each of the teacher's sentences: as planned, and if time is left over.
_PASSES, _MOST_PASSES = 8, 20
_STUDENT_EPOCHS, _MOST_COPIES = 40, 20
# Until the teacher can label this many tokens, more text is worth more than its upper layers.
_PLENTY = 400_000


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


def sizes_of(splits: Splits, text: Iterable[Content], most: float) -> Sizes:
    """Of the text, little more than `most` tokens are counted."""
    tokens = sentences = 0
    for lines in _batched(text):
        for part in splitting.splits(splits.tokenizer, lines, range(len(lines)), "break"):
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
