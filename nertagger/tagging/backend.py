"""What the engine asks of a back end, and what those that pad their batches share."""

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
    """How many tokens it likes to be given at a time."""
    int8: bool

    @property
    def decoder(self) -> Decoder: ...

    def emit(self, tokens: Sequence[str], lengths: Integers, columns: Columns) -> np.ndarray:
        """The emissions [token, tag], in an array that the caller may change."""


def in_batches(compute: Callable[[Batch], np.ndarray], whole: Batch, tokens: int) -> np.ndarray:
    """`compute`'s array [token, ...], from batches whose sentences have about one length."""
    if len(whole.lengths) == 1:
        return compute(whole)
    dataset, places, results = Dataset(whole), [], []
    for sentences in sorted_batches(whole.lengths, tokens):
        batch, own = dataset.batch(sentences)
        places.append(own)
        results.append(compute(batch))
    return np.concatenate(results)[np.concatenate(places).argsort()]
