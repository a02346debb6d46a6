"""Max pooling over groups of rows for the CPU, where torch's own is several times slower."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nertagger.features.batch import Integers


@njit(cache=True, nogil=True)
def find_maxima(values: NDArray[np.float32], lengths: Integers) -> Integers:
    """[group, column]: the row of each column's largest value in each group of rows."""
    winners = np.empty((len(lengths), values.shape[1]), np.int64)
    best = np.empty(values.shape[1], values.dtype)
    first = 0
    for group, length in enumerate(lengths):
        for k in range(len(best)):
            best[k], winners[group, k] = values[first, k], first
        for row in range(first + 1, first + length):
            for k in range(len(best)):
                value, highest, winner = values[row, k], best[k], winners[group, k]
                best[k] = value if value > highest else highest
                winners[group, k] = row if value > highest else winner
        first += length
    return winners
