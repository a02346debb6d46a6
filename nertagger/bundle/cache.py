"""Arrays that were slow to compute, kept on disk for a stopped job and for later runs."""

import hashlib
import io
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from nertagger.errors import UserError


class Cache:
    """One file for each thing that computes. `name` must change whenever its results would."""

    def __init__(self, folder: Path, name: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{name}.sqlite"
        with self._open() as database:
            database.execute("CREATE TABLE IF NOT EXISTS arrays (key BLOB PRIMARY KEY, array BLOB)")

    def missing(self, keys: Iterable[bytes]) -> list[int]:
        """The positions of the keys that have no array yet."""
        with self._open() as database:
            query = "SELECT 1 FROM arrays WHERE key = ?"
            return [
                n
                for n, key in enumerate(keys)
                if not database.execute(query, _hashed(key)).fetchone()
            ]

    def get(self, keys: Iterable[bytes]) -> list[np.ndarray]:
        with self._open() as database:
            query = "SELECT array FROM arrays WHERE key = ?"
            rows = (database.execute(query, _hashed(key)).fetchone() for key in keys)
            return [np.load(io.BytesIO(row[0])) for row in rows]

    def put(self, keys: Iterable[bytes], arrays: Iterable[np.ndarray]) -> None:
        with self._open() as database:
            for key, array in zip(keys, arrays, strict=True):
                np.save(saved := io.BytesIO(), array)
                row = *_hashed(key), saved.getvalue()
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


def _hashed(key: bytes) -> tuple[bytes]:
    return (hashlib.sha256(key).digest(),)
