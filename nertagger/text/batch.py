"""The sentences of many texts, as flat arrays."""

from collections.abc import Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from nertagger.kernels.arrays import Integers

T = TypeVar("T")


class TokenBatch(NamedTuple):
    """The axis `token` runs over all the sentences, one after another. None is empty."""

    tokens: list[str]  # in the model's units
    starts: Integers  # [token]: offsets into its own text, in code points or in given tokens
    ends: Integers
    lengths: Integers  # [sentence]
    text_ids: Integers  # [sentence]: the number of its text

    def part(self, first: int, stop: int) -> "TokenBatch":
        """Those sentences."""
        if first == 0 and stop == len(self.lengths):
            return self
        own = slice(self.lengths[:first].sum(), self.lengths[:stop].sum())
        by_token = self.tokens[own], self.starts[own], self.ends[own]
        return TokenBatch(*by_token, self.lengths[first:stop], self.text_ids[first:stop])


def concatenate(splits: Sequence[TokenBatch]) -> TokenBatch:
    if len(splits) == 1:
        return splits[0]
    tokens, *arrays = zip(*splits, strict=True)
    return TokenBatch(list(chain.from_iterable(tokens)), *map(np.concatenate, arrays))


def by_sentence(values: Sequence[T], lengths: Integers) -> list[Sequence[T]]:
    return [values[a:b] for a, b in pairwise(accumulate(lengths.tolist(), initial=0))]
