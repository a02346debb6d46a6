"""Adam on the rows of a table that a batch has used."""

import math

import numpy as np

from nertagger.kernels.arrays import Float32Array, Integers, require, require_indices
from nertagger.kernels.compiling import compiled
from nertagger.kernels.tiles import widest_vectors


def update_rows(
    rows: Integers,
    gradients: Float32Array,  # one for each of `rows`, which may repeat
    weights: Float32Array,
    means: Float32Array,
    squares: Float32Array,
    constants: Float32Array,  # both betas, epsilon, the step's size, and the squares' correction
) -> None:
    require(weights, np.float32, None, None)
    require(means, np.float32, *weights.shape)
    require(squares, np.float32, *weights.shape)
    require_indices(rows, len(weights), None)
    require(gradients, np.float32, len(rows), weights.shape[1])
    require(constants, np.float32, 5)
    _update_rows(rows, rows.argsort(kind="stable"), gradients, weights, means, squares, constants)


@compiled
def _update_rows(
    rows: Integers,
    order: Integers,
    gradients: Float32Array,
    weights: Float32Array,
    means: Float32Array,
    squares: Float32Array,
    constants: Float32Array,
) -> None:
    widest_vectors()
    beta1, beta2, epsilon, size, correction = constants
    one, total = np.float32(1), np.zeros(weights.shape[1], np.float32)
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
