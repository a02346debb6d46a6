"""How far a score can be trusted: bootstrap intervals, and a paired test, over sentences.

A score depends on a sentence only through its tally, and few tallies are distinct. So a round
draws how often each distinct tally occurs, and its cost does not grow with the data.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nertagger.evaluation.metrics import f1_from_counts
from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.text.spans import Span

_ROUNDS = 10_000
Interval = tuple[float, float]


class Tally(NamedTuple):
    """The numbers of entities in one sentence."""

    right: int
    predicted: int
    gold: int


class Difference(NamedTuple):
    """B's F1 minus A's, with its 95% interval."""

    difference: float
    interval: Interval
    p_value: float


def tally(gold: Sequence[Span], predicted: Sequence[Span]) -> Tally:
    return Tally(len({*gold} & {*predicted}), len(predicted), len(gold))


def intervals(tallies: Sequence[Tally], sentences: int) -> dict[str, Interval | None]:
    """Return 95% intervals of `precision`, `recall` and `f1`, or None where nothing is counted.

    `tallies` may leave out those of the `sentences` that have no entity on either side.
    """
    rows = Counter[tuple[int, ...]](tallies)
    rows[0, 0, 0] += sentences - len(tallies)
    right, predicted, gold = _bootstrap_sums(rows, _ROUNDS // 5).T
    # A round that drew nothing of a rare type says nothing about it.
    samples = {
        "precision": right[predicted > 0] / predicted[predicted > 0],
        "recall": right[gold > 0] / gold[gold > 0],
        "f1": f1_from_counts(right, predicted, gold)[predicted + gold > 0],
    }
    return {name: _interval(values) if len(values) else None for name, values in samples.items()}


def paired_test(a: Sequence[Tally], b: Sequence[Tally]) -> Difference:
    """Return the difference between two systems, from their tallies on the same sentences.

    If the systems are alike, swapping their outputs on any sentence gives an outcome as likely as
    the one observed. The two-sided p-value is the share of random swaps whose difference is no
    smaller.
    """
    rows = Counter[tuple[int, ...]]((*of_a, *of_b) for of_a, of_b in zip(a, b, strict=True))
    pairs = np.array(list(rows))
    counts = np.array(list(rows.values()))
    totals = counts @ pairs
    observed = float(_f1_difference(totals))

    swaps = np.random.default_rng(0).binomial(counts, 0.5, (_ROUNDS, len(counts)))
    change_by_swap = np.roll(pairs, 3, axis=1) - pairs
    shuffled = _f1_difference(totals + swaps @ change_by_swap)
    as_large = int((abs(shuffled) >= abs(observed) - 1e-12).sum())
    return Difference(
        difference=observed,
        interval=_interval(_f1_difference(_bootstrap_sums(rows, _ROUNDS))),
        p_value=(as_large + 1) / (_ROUNDS + 1),
    )


def _bootstrap_sums(rows: Counter[tuple[int, ...]], rounds: int) -> Integers:
    """Return [round, column]: the sums of as many rows as there are, drawn with replacement."""
    distinct = sorted(rows)
    shares = np.array([rows[row] for row in distinct]) / rows.total()
    draws = np.random.default_rng(0).multinomial(rows.total(), shares, rounds)
    return draws @ np.array(distinct)


def _f1_difference(totals: Integers) -> Float64Array:
    """Return B's F1 minus A's. The last axis of `totals` holds A's tally and then B's."""
    columns = totals.T
    return f1_from_counts(*columns[3:]) - f1_from_counts(*columns[:3])


def _interval(values: Float64Array) -> Interval:
    low, high = np.quantile(values, [0.025, 0.975]).tolist()
    return low, high
