"""The sentences of many texts, as flat arrays."""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from nertagger.kernels.arrays import Integers

T = TypeVar("T")


class TokenBatch(NamedTuple):
    """The axis `token` runs over all the sentences, one after another. No sentence is empty."""

    tokens: list[str]  # in the model's units
    starts: Integers  # [token]: offsets into its own text, in code points or in given tokens
    ends: Integers
    lengths: Integers  # [sentence]
    text_ids: Integers  # [sentence]: the index of its text

    def part(self, first: int, stop: int) -> "TokenBatch":
        """Return the batch of the sentences from `first` up to `stop`."""
        if first == 0 and stop == len(self.lengths):
            return self
        rows = slice(self.lengths[:first].sum(), self.lengths[:stop].sum())
        return TokenBatch(
            tokens=self.tokens[rows],
            starts=self.starts[rows],
            ends=self.ends[rows],
            lengths=self.lengths[first:stop],
            text_ids=self.text_ids[first:stop],
        )


def concatenate(batches: Sequence[TokenBatch]) -> TokenBatch:
    if len(batches) == 1:
        return batches[0]
    tokens, *arrays = zip(*batches, strict=True)
    return TokenBatch(list(chain.from_iterable(tokens)), *map(np.concatenate, arrays))


def by_sentence(values: Sequence[T], lengths: Integers) -> list[Sequence[T]]:
    """Return the values [token] as one sequence for each sentence."""
    return [values[start:end] for start, end in pairwise(accumulate(lengths.tolist(), initial=0))]
