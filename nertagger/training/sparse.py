"""Adam on the rows of a table that a batch has used, compiled for the CPU."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nertagger.features.batch import Integers

Matrix = NDArray[np.float32]


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "arcp"}, error_model="numpy")
def update_rows(
    rows: Integers,
    gradients: Matrix,  # one for each of `rows`, which may repeat
    weights: Matrix,
    means: Matrix,
    squares: Matrix,
    constants: Matrix,  # both betas, epsilon, the step's size, and the squares' bias correction
) -> None:
    beta1, beta2, epsilon, size, correction = constants
    one, order = np.float32(1), np.argsort(rows)
    total = np.zeros(weights.shape[1], np.float32)
    for rank, use in enumerate(order):
        row = rows[use]
        for k in range(len(total)):
            total[k] += gradients[use, k]
        if rank + 1 < len(order) and rows[order[rank + 1]] == row:
            continue
        weight, mean, square = weights[row], means[row], squares[row]
        for k in range(len(total)):
            mean[k] = beta1 * mean[k] + (one - beta1) * total[k]
            square[k] = beta2 * square[k] + (one - beta2) * total[k] * total[k]
            weight[k] -= size * mean[k] / (math.sqrt(square[k] * correction) + epsilon)
            total[k] = 0
