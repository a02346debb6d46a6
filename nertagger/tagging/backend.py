"""The interface of a backend, and batching for the backends that pad."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from nertagger.features.batch import Batch, Dataset, sorted_batches
from nertagger.features.featurizer import Columns
from nertagger.kernels.chain import Decoder
from nertagger.text.batch import TokenBatch
from nertagger.text.splitting import Splitter

# A call's tokens times its tags stay under this, which bounds its memory.
MOST_SCORES = 2**19


class Backend(Protocol):
    chunk_tokens: int
    """The number of tokens in a call at which it is most efficient."""
    int8: bool
    compiled: bool
    """Whether the steps around it may use Numba too."""

    @property
    def splitter(self) -> Splitter: ...

    @property
    def decoder(self) -> Decoder: ...

    def emit(self, batch: TokenBatch, columns: Columns) -> np.ndarray:
        """Return the emissions [token, tag], in an array that the caller may change."""


def by_chain(emissions: np.ndarray, chains: int) -> np.ndarray:
    """Return emissions [token, chain * tag] as [chain, token, tag]."""
    return np.ascontiguousarray(emissions.reshape(len(emissions), chains, -1).swapaxes(0, 1))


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
