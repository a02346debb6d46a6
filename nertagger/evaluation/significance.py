"""How far a score can be trusted: bootstrap intervals, and a paired test, over sentences.

A score depends on a sentence only through its tally, and few tallies are distinct. So a round
draws how often each distinct tally occurs, and its cost does not grow with the data.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nertagger.text.spans import Span

_ROUNDS = 10_000
Interval = tuple[float, float]


class Tally(NamedTuple):
    """Entities in one sentence."""

    right: int
    predicted: int
    gold: int


class Difference(NamedTuple):
    """B's F1 less A's."""

    difference: float
    interval: Interval
    p_value: float


def tally(gold: Sequence[Span], predicted: Sequence[Span]) -> Tally:
    return Tally(len({*gold} & {*predicted}), len(predicted), len(gold))


def intervals(tallies: Sequence[Tally], sentences: int) -> dict[str, Interval | None]:
    """95% intervals of `precision`, `recall` and `f1`, or None where nothing is counted.

    `tallies` may leave out those of the `sentences` that have no entity on either side.
    """
    rows = Counter[tuple[int, ...]](tallies)
    rows[0, 0, 0] += sentences - len(tallies)
    right, predicted, gold = _resampled(rows, _ROUNDS // 5).T
    wholes = {"precision": predicted, "recall": gold, "f1": (predicted + gold) / 2}
    # A round that drew nothing of a rare type says nothing about it.
    return {
        name: _middle(right[whole > 0] / whole[whole > 0]) if whole.any() else None
        for name, whole in wholes.items()
    }


def paired_test(a: Sequence[Tally], b: Sequence[Tally]) -> Difference:
    """Two systems' tallies on the same sentences. The p-value is two-sided.

    If the systems are alike, swapping their outputs on any sentence gives an outcome as likely as
    the one observed. The p-value is the share of random swaps whose difference is no smaller.
    """
    rows = Counter[tuple[int, ...]]((*ours, *theirs) for ours, theirs in zip(a, b, strict=True))
    pairs, counts = np.array(list(rows)), np.array(list(rows.values()))
    totals = counts @ pairs
    swaps = np.random.default_rng(0).binomial(counts, 0.5, (_ROUNDS, len(counts)))
    shuffled = _gain(totals + swaps @ (np.roll(pairs, 3, axis=1) - pairs))
    observed = float(_gain(totals))
    as_large = int((abs(shuffled) >= abs(observed) - 1e-12).sum())
    interval = _middle(_gain(_resampled(rows, _ROUNDS)))
    return Difference(observed, interval, (as_large + 1) / (_ROUNDS + 1))


def _resampled(rows: Counter[tuple[int, ...]], rounds: int) -> NDArray[np.int64]:
    """[round, column]: the sums of as many rows as there are, drawn with replacement."""
    distinct = sorted(rows)
    shares = np.array([rows[row] for row in distinct]) / rows.total()
    return np.random.default_rng(0).multinomial(rows.total(), shares, rounds) @ np.array(distinct)


def _gain(totals: NDArray[np.int64]) -> NDArray[np.float64]:
    """The difference in F1, where the last axis holds A's tally and then B's."""
    f1 = 2 * totals[..., ::3] / np.maximum(totals[..., 1::3] + totals[..., 2::3], 1)
    return f1[..., 1] - f1[..., 0]


def _middle(values: NDArray[np.float64]) -> Interval:
    low, high = np.quantile(values, [0.025, 0.975]).tolist()
    return low, high
