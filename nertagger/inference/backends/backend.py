"""What the engine asks of a back end, and what those that pad their batches share."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from nertagger.chain.decoder import Decoded, Decoder
from nertagger.features.batch import Batch, Dataset, sorted_batches
from nertagger.features.featurizer import Columns, Sentences

# A call's tokens times its tags stay under this, which bounds its memory.
MOST_SCORES = 2**19


class Backend(Protocol):
    chunk_tokens: int
    """How many tokens it likes to be given at a time."""

    @property
    def decoder(self) -> Decoder: ...

    def decode(self, sentences: Sentences, columns: Columns) -> Decoded: ...


def in_batches(
    compute: Callable[[Batch], Sequence[np.ndarray]],
    whole: Batch,
    tokens: int,
    most: int | None = None,
) -> Sequence[np.ndarray]:
    """`compute`'s arrays [token, ...], from batches whose sentences have about one length."""
    if len(whole.lengths) == 1:
        return compute(whole)
    dataset, places, results = Dataset(whole), [], []
    for sentences in sorted_batches(whole.lengths, tokens, most):
        batch, own = dataset.batch(sentences)
        places.append(own)
        results.append(compute(batch))
    order = np.concatenate(places).argsort()
    return [np.concatenate(parts)[order] for parts in zip(*results, strict=True)]
