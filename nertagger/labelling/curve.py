"""The learning curve, from texts that were drawn at random and tagged before they were learned.

Such a score is prequential (Dawid 1984): it is honest, and no answer is kept from the model for it.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from statistics import mean
from typing import Literal, NamedTuple

from nertagger.corpus.example import Example
from nertagger.evaluation.metrics import f1_from_counts, scorable
from nertagger.evaluation.significance import Interval, Tally, intervals, paired_test, tally
from nertagger.labelling.answers import Answer
from nertagger.text.spans import Span

FEWEST_TEXTS = 12
# One text that is right and one that is wrong keep a small sample's interval from closing up.
_PRIOR = Tally(1, 1, 1), Tally(0, 1, 1)
# A doubling of the answers that gains less F1 than this is not worth a person's time.
_WORTHWHILE_GAIN = 0.02


class Point(NamedTuple):
    learned: int
    """From how many answers the models that were scored had learned, on average."""
    texts: int
    f1: float
    interval: Interval


class Gain(NamedTuple):
    """What the last doubling of the answers added to F1."""

    f1: float
    interval: Interval
    is_worth_more: Literal["yes", "no", "unclear"]


def learning_curve(answers: Iterable[Answer]) -> list[Point]:
    """Return a point for the latest third of the random texts, a third of the rest, and so on."""
    trials = [
        (history.trial.learned, _tally(example, history.trial.predicted))
        for example, history, _ in answers
        if history.trial
    ]
    trials.sort(key=lambda trial: trial[0])
    points = []
    while len(trials) >= FEWEST_TEXTS:
        size = (
            len(trials) if len(trials) < 2 * FEWEST_TEXTS else max(len(trials) // 3, FEWEST_TEXTS)
        )
        learned, tallies = zip(*trials[-size:], strict=True)
        del trials[-size:]
        if any(map(any, tallies)):
            points.append(Point(round(mean(learned)), size, *_f1(tallies)))
    return points[::-1]


def last_gain(answers: Iterable[Answer]) -> Gain | None:
    """Compare each model with one of half its answers, on the later half of the random texts.

    Both have tagged the same texts, so this is far surer than two points of the curve are.
    """
    pairs = [
        (_tally(example, history.trial.by_half), _tally(example, history.trial.predicted))
        for example, history, _ in answers
        if history.trial and history.trial.by_half is not None
    ]
    if len(pairs) < FEWEST_TEXTS:
        return None
    return _gain(tuple(pairs[-max(len(pairs) // 2, FEWEST_TEXTS) :]))


def _tally(gold: Example, predicted: Sequence[Span]) -> Tally:
    return tally(gold.spans, scorable(predicted, gold))


@lru_cache(64)
def _f1(tallies: tuple[Tally, ...]) -> tuple[float, Interval]:
    right, predicted, gold = map(sum, zip(*tallies, strict=True))
    f1 = float(f1_from_counts(right, predicted, gold))
    interval = intervals([*tallies, *_PRIOR], len(tallies) + len(_PRIOR))["f1"]
    assert interval is not None
    return f1, (min(interval[0], f1), max(interval[1], f1))


@lru_cache(1)
def _gain(pairs: tuple[tuple[Tally, Tally], ...]) -> Gain:
    before, after = zip(*pairs, strict=True)
    gain = paired_test(before, after).difference
    # On the further two texts, each model is once right where the other is wrong.
    low, high = paired_test([*before, *_PRIOR], [*after, *_PRIOR[::-1]]).interval
    interval = min(low, gain), max(high, gain)
    if high < _WORTHWHILE_GAIN:
        return Gain(gain, interval, "no")
    return Gain(gain, interval, "yes" if low > 0 else "unclear")
