"""The interface of a backend, and batching for the backends that pad."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from nertagger.features.batch import Batch, Dataset, sorted_batches
from nertagger.features.featurizer import Columns
from nertagger.kernels.arrays import Integers
from nertagger.kernels.chain import Decoder

# A call's tokens times its tags stay under this, which bounds its memory.
MOST_SCORES = 2**19


class Backend(Protocol):
    chunk_tokens: int
    """The number of tokens in a call at which it is most efficient."""
    int8: bool

    @property
    def decoder(self) -> Decoder: ...

    def emit(self, tokens: Sequence[str], lengths: Integers, columns: Columns) -> np.ndarray:
        """Return the emissions [token, tag], in an array that the caller may change."""


def in_batches(compute: Callable[[Batch], np.ndarray], whole: Batch, tokens: int) -> np.ndarray:
    """Return `compute(whole)` [token, ...], run on batches of sentences of similar length."""
    if len(whole.lengths) == 1:
        return compute(whole)
    dataset = Dataset(whole)
    token_ids = []
    results = []
    for sentences in sorted_batches(whole.lengths, tokens):
        batch, ids = dataset.batch(sentences)
        token_ids.append(ids)
        results.append(compute(batch))
    return np.concatenate(results)[np.concatenate(token_ids).argsort()]
