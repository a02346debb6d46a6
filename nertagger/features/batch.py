"""Sentences as arrays, without padding, and their grouping into batches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from nertagger.kernels.arrays import Integers


@dataclass(frozen=True)
class Ragged:
    """Lists of numbers, one after another. None is empty."""

    lengths: Integers
    values: Integers

    @classmethod
    def of(cls, lists: Iterable[Sequence[int]]) -> "Ragged":
        lists = list(lists)
        return cls(
            *(np.fromiter(n, np.int64) for n in (map(len, lists), chain.from_iterable(lists)))
        )

    @cached_property
    def starts(self) -> Integers:
        return self.lengths.cumsum() - self.lengths

    def take(self, lists: Integers) -> "Ragged":
        lengths = self.lengths[lists]
        return Ragged(lengths, self.values[ranges(self.starts[lists], lengths)])


@dataclass(frozen=True, slots=True)
class Batch:
    """Any number of sentences. The axis `token` runs over them all, one after another."""

    lengths: Integers  # [sentence], each at least 1
    attributes: Integers  # [attribute, token]
    forms: Integers  # [token]: its number among the distinct tokens
    parts: dict[str, Ragged]  # each form's characters, rows of static vectors, or subwords


class Dataset:
    """Cuts small batches out of a large one, in time that depends on the small one's size."""

    def __init__(self, whole: Batch) -> None:
        self.whole, self._starts = whole, whole.lengths.cumsum() - whole.lengths

    def batch(self, sentences: Integers) -> tuple[Batch, Integers]:
        """Those sentences, and the index of each of their tokens in the whole."""
        whole = self.whole
        lengths = whole.lengths[sentences]
        tokens = ranges(self._starts[sentences], lengths)
        distinct, forms = np.unique(whole.forms[tokens], return_inverse=True)
        parts = {name: part.take(distinct) for name, part in whole.parts.items()}
        return Batch(lengths, whole.attributes.take(tokens, 1), forms, parts), tokens


def positions(lengths: Integers) -> Integers:
    """Each item's position in its own sequence."""
    return ranges(np.zeros_like(lengths), lengths)


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """range(start, start + length) for each pair, joined."""
    ends = lengths.cumsum()
    return np.arange(lengths.sum()) + (starts - ends + lengths).repeat(lengths)


def shuffled_batches(lengths: Integers, size: int, random: np.random.Generator) -> list[Integers]:
    """Batches of `size` sentences of about one length, in random order."""
    # The noise mixes neighbouring lengths, so that batches differ from one epoch to the next.
    order = (lengths * random.uniform(0.9, 1.1, len(lengths))).argsort(kind="stable")
    batches = [order[start : start + size] for start in range(0, len(order), size)]
    return [batches[index] for index in random.permutation(len(batches))]


def sorted_batches(lengths: Integers, tokens: int) -> Iterator[Integers]:
    """Batches from the longest sentence down, each of at most `tokens` when padded, or of one."""
    order = (-lengths).argsort(kind="stable")
    start = 0
    while start < len(order):
        size = max(1, tokens // int(lengths[order[start]]))
        yield order[start : start + size]
        start += size


def neighbours(lengths: Integers, width: int) -> Integers:
    """[item, width]: the items around each one, and -1 beyond the ends of its sequence."""
    places, offsets = positions(lengths)[:, None], np.arange(width) - (width - 1) // 2
    inside = (places >= -offsets) & (places < lengths.repeat(lengths)[:, None] - offsets)
    return np.where(inside, np.arange(len(places))[:, None] + offsets, -1)
