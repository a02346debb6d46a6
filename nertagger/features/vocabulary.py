"""Numbering strings."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from nertagger.text.characters import code_points

UNKNOWN = 0


class Vocabulary:
    """Numbers its entries from 1, and gives `UNKNOWN` for any other string."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.entries = list(entries)
        self._numbers = {entry: number for number, entry in enumerate(self.entries, 1)}

    def plus(self, values: Iterable[str]) -> "Vocabulary":
        """These entries, and after them any new values, commonest first."""
        counts = Counter(value for value in values if value not in self._numbers)
        return Vocabulary([*self.entries, *(value for value, _ in counts.most_common())])

    def __len__(self) -> int:
        return len(self.entries) + 1

    def number(self, values: Iterable[str]) -> NDArray[np.int64]:
        return np.fromiter(map(self._numbers.get, values, repeat(UNKNOWN)), np.int64)

    def number_characters(self, text: str) -> NDArray[np.int64]:
        """`number(text)`, without a step in Python for each character."""
        return self._by_code_point.take(code_points(text), mode="clip")

    @cached_property
    def _by_code_point(self) -> NDArray[np.int64]:
        codes = list(map(ord, self.entries))
        table = np.full(max(codes, default=0) + 2, UNKNOWN, np.int64)
        table[codes] = range(1, len(self))
        return table
