"""A disk cache for a slow model's outputs, so that it runs once for each text."""

import hashlib
import io
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from torch import Tensor, nn
from tqdm import tqdm

from nertagger.bundle.storage import digest
from nertagger.errors import UserError
from nertagger.features.batch import sorted_batches
from nertagger.io.progress import Clock
from nertagger.kernels.arrays import Integers

Compute = Callable[[Integers], Tensor]
"""From the indices of some texts to the rows [token, ...] of those texts."""

_TOKENS_BETWEEN_SAVES = 2048


class Cache:
    """A SQLite file of arrays by key. `name` must change whenever the results would."""

    def __init__(self, folder: Path, name: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{name}.sqlite"
        with self._open() as database:
            database.execute("CREATE TABLE IF NOT EXISTS arrays (key BLOB PRIMARY KEY, array BLOB)")

    def missing(self, keys: Iterable[bytes]) -> list[int]:
        """Return the positions of the keys that have no array yet."""
        with self._open() as database:
            query = "SELECT 1 FROM arrays WHERE key = ?"
            return [
                n
                for n, key in enumerate(keys)
                if not database.execute(query, [_hash(key)]).fetchone()
            ]

    def get(self, keys: Iterable[bytes]) -> list[np.ndarray]:
        with self._open() as database:
            query = "SELECT array FROM arrays WHERE key = ?"
            rows = (database.execute(query, [_hash(key)]).fetchone() for key in keys)
            return [np.load(io.BytesIO(row[0])) for row in rows]

    def put(self, keys: Iterable[bytes], arrays: Iterable[np.ndarray]) -> None:
        with self._open() as database:
            for key, array in zip(keys, arrays, strict=True):
                buffer = io.BytesIO()
                np.save(buffer, array)
                row = _hash(key), buffer.getvalue()
                database.execute("INSERT OR IGNORE INTO arrays VALUES (?, ?)", row)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=600)) as database, database:
                yield database
        except sqlite3.Error as error:
            raise UserError(
                f"{self.path}: {error}. Free some space, delete this cache, or choose another "
                "folder with cache=PATH."
            ) from None


def fill(
    compute: Compute, lengths: Integers, keys: Sequence[bytes], cache: Cache, what: str = ""
) -> None:
    """Save `compute`'s rows for each text whose key the cache lacks. `lengths` count tokens.

    `what` labels the progress bar. Without it, no progress is shown.
    """
    missing = np.array(cache.missing(keys), np.int64)
    if not len(missing):
        return
    total = int(lengths[missing].sum())
    clock = Clock(what, total)
    disable = None if what else True
    with tqdm(desc=what, total=total, unit="token", leave=False, disable=disable) as bar:
        for group in sorted_batches(lengths[missing], _TOKENS_BETWEEN_SAVES):
            indices = missing[group]
            rows = compute(indices).numpy(force=True)
            cuts = lengths[indices].cumsum()[:-1]
            cache.put((keys[index] for index in indices), np.split(rows, cuts))
            bar.update(len(rows))
            if what:
                clock.advance(len(rows))


def cached(
    compute: Compute, lengths: Integers, keys: Sequence[bytes], cache: Cache, what: str = ""
) -> np.ndarray:
    """Return the rows [token, ...] of all texts, computing only those that the cache lacks."""
    fill(compute, lengths, keys, cache, what)
    return np.concatenate(cache.get(keys))


def identity(model: nn.Module, *settings: object) -> str:
    """Return a cache name that changes with the model's weights and these settings."""
    weights = {name: t.contiguous().numpy(force=True) for name, t in model.state_dict().items()}
    return digest(settings, weights)[:20]


def _hash(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
