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
        self._compute, self._lock = compute, Lock()
        self._rows: dict[str, int] = {}
        self._tables: Sequence[np.ndarray] = ()
        self._room = 0

    def look_up(self, tokens: Sequence[str]) -> tuple[Sequence[np.ndarray], Integers]:
        """The tables, and each token's row in them. Those rows will never change."""
        with self._lock:
            rows = np.fromiter(map(self._rows.get, tokens, repeat(-1)), np.int64, len(tokens))
            if rows.item(rows.argmin()) < 0:
                places = np.flatnonzero(rows < 0)
                missing = list(map(tokens.__getitem__, places.tolist()))
                new = list(dict.fromkeys(missing))
                if self._cost(new) > self._room:
                    # Other threads may still be reading the full tables, which are left to them.
                    self._rows, self._tables = {}, ()
                    places, missing, new = (
                        np.arange(len(tokens)),
                        [*tokens],
                        [*dict.fromkeys(tokens)],
                    )
                self._add(new)
                rows[places] = list(map(self._rows.__getitem__, missing))
            return self._tables, rows

    def _add(self, new: list[str]) -> None:
        computed = self._compute(new)
        if not self._tables:
            rows = max(_MOST_BYTES // _row_bytes(computed), len(new))
            self._tables = [np.empty((rows, *part.shape[1:]), part.dtype) for part in computed]
            self._room = _MOST_BYTES
        first = len(self._rows)
        for table, part in zip(self._tables, computed, strict=True):
            table[first : first + len(new)] = part
        self._rows.update(zip(new, count(first)))
        self._room -= self._cost(new)

    def _cost(self, forms: Sequence[str]) -> int:
        return len(forms) * _row_bytes(self._tables) + sum(map(len, forms))


def _row_bytes(tables: Sequence[np.ndarray]) -> int:
    return _BYTES_OF_A_KEY + sum(table[0].nbytes for table in tables)
