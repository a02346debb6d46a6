"""Sentences as arrays, without padding, and their grouping into batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from nertagger.kernels.arrays import Integers


@dataclass(frozen=True)
class Ragged:
    """A ragged array: lists of integers, stored one after another."""

    lengths: Integers
    values: Integers

    @classmethod
    def of(cls, rows: Iterable[Sequence[int]]) -> "Ragged":
        rows = list(rows)
        lengths = np.fromiter(map(len, rows), np.int64)
        values = np.fromiter(chain.from_iterable(rows), np.int64)
        return cls(lengths, values)

    @cached_property
    def starts(self) -> Integers:
        return self.lengths.cumsum() - self.lengths

    def take(self, rows: Integers) -> "Ragged":
        lengths = self.lengths[rows]
        return Ragged(lengths, self.values[ranges(self.starts[rows], lengths)])


@dataclass(frozen=True, slots=True)
class Batch:
    """Any number of sentences. The axis `token` runs over them all, one after another."""

    lengths: Integers  # [sentence], each at least 1
    attributes: Integers  # [attribute, token]
    forms: Integers  # [token]: its index among the forms, which are the distinct tokens
    parts: dict[str, Ragged]  # each form's characters, rows of static vectors, or subwords
    states: np.ndarray | None = None  # [token, feature]: a frozen transformer's, if already known


class Dataset:
    """Cuts small batches out of a large one, in time that depends on the small one's size."""

    def __init__(self, whole: Batch) -> None:
        self.whole = whole
        self._starts = whole.lengths.cumsum() - whole.lengths

    def batch(self, sentences: Integers) -> tuple[Batch, Integers]:
        """Return a batch of those sentences, and the index of each of its tokens in the whole."""
        whole = self.whole
        lengths = whole.lengths[sentences]
        tokens = ranges(self._starts[sentences], lengths)
        distinct, forms = np.unique(whole.forms[tokens], return_inverse=True)
        parts = {name: part.take(distinct) for name, part in whole.parts.items()}
        states = None if whole.states is None else whole.states[tokens]
        return Batch(lengths, whole.attributes.take(tokens, 1), forms, parts, states), tokens


def positions(lengths: Integers) -> Integers:
    """Return each item's position in its sequence, for sequences of these lengths."""
    return ranges(np.zeros_like(lengths), lengths)


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """Return range(start, start + length) for each pair, concatenated."""
    ends = lengths.cumsum()
    return np.arange(lengths.sum()) + (starts - ends + lengths).repeat(lengths)


def shuffled_batches(lengths: Integers, size: int, random: np.random.Generator) -> list[Integers]:
    """Return the indices of batches of `size` sentences of similar length, in random order."""
    # The noise mixes neighbouring lengths, so that batches differ from one epoch to the next.
    order = (lengths * random.uniform(0.9, 1.1, len(lengths))).argsort(kind="stable")
    batches = [order[start : start + size] for start in range(0, len(order), size)]
    return [batches[index] for index in random.permutation(len(batches))]


def sorted_batches(lengths: Integers, tokens: int) -> Iterator[Integers]:
    """Yield the indices of batches, from the longest sentence down.

    A batch has at most `tokens` tokens when padded, unless it is a single sentence.
    """
    order = (-lengths).argsort(kind="stable")
    start = 0
    while start < len(order):
        size = max(1, tokens // int(lengths[order[start]]))
        yield order[start : start + size]
        start += size


def neighbours(lengths: Integers, width: int) -> Integers:
    """Return the indices [item, width] of each item's window, with -1 outside its sequence."""
    position = positions(lengths)[:, None]
    offsets = np.arange(width) - (width - 1) // 2
    inside = (position >= -offsets) & (position < lengths.repeat(lengths)[:, None] - offsets)
    return np.where(inside, np.arange(len(position))[:, None] + offsets, -1)
