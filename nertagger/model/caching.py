"""Running a slow model once for each sentence, with progress, and so that it can be stopped."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor, nn
from tqdm import tqdm

from nertagger.bundle.cache import Cache
from nertagger.bundle.tensors import digest
from nertagger.clock import Clock
from nertagger.features.batch import Batch, Dataset, sorted_batches

Compute = Callable[[Batch], Tensor]

_TOKENS_BETWEEN_SAVES = 2048


def fill(
    compute: Compute, data: Batch, keys: Sequence[bytes], cache: Cache, what: str = ""
) -> None:
    """Save `compute`'s rows [token, ...] for each sentence whose key the cache lacks."""
    if not len(missing := np.array(cache.missing(keys), np.int64)):
        return
    dataset, lengths = Dataset(data), data.lengths[missing]
    quiet, clock = None if what else True, Clock(what, total := int(lengths.sum()))
    with tqdm(desc=what, total=total, unit="token", leave=False, disable=quiet) as bar:
        for numbers in sorted_batches(lengths, _TOKENS_BETWEEN_SAVES):
            batch, _ = dataset.batch(missing[numbers])
            rows = np.split(compute(batch).numpy(force=True), batch.lengths.cumsum()[:-1])
            cache.put((keys[number] for number in missing[numbers]), rows)
            bar.update(len(batch.forms))
            if what:
                clock.advance(len(batch.forms))


def cached(
    compute: Compute, data: Batch, keys: Sequence[bytes], cache: Cache, what: str = ""
) -> np.ndarray:
    fill(compute, data, keys, cache, what)
    return np.concatenate(cache.get(keys))


def identity(model: nn.Module, *settings: object) -> str:
    """A name for a cache that changes with the model's weights."""
    weights = {name: t.contiguous().numpy(force=True) for name, t in model.state_dict().items()}
    return digest(settings, weights)[:20]
