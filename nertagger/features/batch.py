"""Sentences as arrays, without padding, and their grouping into batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Batch:
    """Any number of sentences. The axis `token` runs over them all, one after another.

    Spellings are kept once for each distinct token, a `form`, so that they are encoded once.
    """

    lengths: Integers  # [sentence], each at least 1
    attributes: Integers  # [attribute, token]
    forms: Integers  # [token]
    form_lengths: Integers  # [form]: how many characters each has, at least 1
    characters: Integers  # [character]: the forms' spellings, one after another


class Dataset:
    """Cuts small batches out of a large one, in time that depends on the small one's size."""

    def __init__(self, whole: Batch) -> None:
        self.whole = whole
        self._first_tokens = whole.lengths.cumsum() - whole.lengths
        self._first_characters = whole.form_lengths.cumsum() - whole.form_lengths

    def batch(self, sentences: Integers) -> tuple[Batch, Integers]:
        """Those sentences, and the index of each of their tokens in the whole."""
        whole = self.whole
        lengths = whole.lengths[sentences]
        tokens = ranges(self._first_tokens[sentences], lengths)
        distinct, forms = np.unique(whole.forms[tokens], return_inverse=True)
        form_lengths = whole.form_lengths[distinct]
        characters = whole.characters[ranges(self._first_characters[distinct], form_lengths)]
        attributes = whole.attributes.take(tokens, 1)
        return Batch(lengths, attributes, forms, form_lengths, characters), tokens


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """range(start, start + length) for each pair, joined."""
    ends = lengths.cumsum()
    return np.arange(ends[-1]) + (starts - ends + lengths).repeat(lengths)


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
