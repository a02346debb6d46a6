"""Remembering what was worked out for each word form, in bounded memory."""

from collections.abc import Callable, Sequence
from itertools import count, repeat
from threading import Lock

import numpy as np

from nertagger.kernels.arrays import Integers

Compute = Callable[[Sequence[str]], Sequence[np.ndarray]]

_MOST_BYTES = 48 * 2**20
# What a form costs beside its rows: its string, its number and its place in the dictionary.
_BYTES_OF_A_KEY = 150


class FormCache:
    """Threads may share it. A full cache starts anew, and frequent forms soon return to it."""

    def __init__(self, compute: Compute) -> None:
        """`compute` gives some tables [form, ...], in which a row depends on its form alone."""
        self._compute, self._store = compute, _Store()

    def look_up(self, tokens: Sequence[str]) -> tuple[Sequence[np.ndarray], Integers]:
        """The tables, and each token's row in them. Those rows will never change."""
        store = self._store
        rows = np.fromiter(map(store.rows.get, tokens, repeat(-1)), np.int64, len(tokens))
        if rows.item(rows.argmin()) < 0:
            places = np.flatnonzero(rows < 0)
            missing = list(map(tokens.__getitem__, places.tolist()))
            new = list(dict.fromkeys(missing))
            # Two threads may work out one form at once, which costs less than waiting would.
            if not store.add(new, self._compute(new)):
                if self._store is store:  # Other threads may still be reading the full one.
                    self._store = _Store()
                return self.look_up(tokens)
            rows[places] = list(map(store.rows.__getitem__, missing))
        return store.tables, rows


class _Store:
    def __init__(self) -> None:
        self.rows: dict[str, int] = {}
        self.tables: Sequence[np.ndarray] = ()
        self._used, self._room, self._lock = 0, _MOST_BYTES, Lock()

    def add(self, forms: Sequence[str], computed: Sequence[np.ndarray]) -> bool:
        """Return whether there was room. An empty store has room for anything."""
        cost = len(forms) * _row_bytes(computed) + sum(map(len, forms))
        with self._lock:
            if not self.tables:
                size = max(_MOST_BYTES // _row_bytes(computed), len(forms))
                self.tables = [np.empty((size, *part.shape[1:]), part.dtype) for part in computed]
            elif cost > self._room:
                return False
            first, self._used, self._room = self._used, self._used + len(forms), self._room - cost
        for table, part in zip(self.tables, computed, strict=True):
            table[first : first + len(forms)] = part
        self.rows.update(zip(forms, count(first)))
        return True


def _row_bytes(tables: Sequence[np.ndarray]) -> int:
    return _BYTES_OF_A_KEY + sum(table[0].nbytes for table in tables)
