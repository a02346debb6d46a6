"""Sparse Adam: it updates only the rows of an embedding table that a batch has used."""

import math

import numpy as np

from nertagger.kernels.arrays import Float32Array, Integers, require, require_indices
from nertagger.kernels.compiling import compiled
from nertagger.kernels.vectors import widest_vectors


def update_rows(
    rows: Integers,
    gradients: Float32Array,  # one for each of `rows`, which may repeat
    weights: Float32Array,
    exp_avg: Float32Array,
    exp_avg_sq: Float32Array,
    constants: Float32Array,  # both betas, epsilon, the step size, and v's bias correction
) -> None:
    """Take one step in place. The gradients of a row that repeats are summed first."""
    require(weights, np.float32, None, None)
    require(exp_avg, np.float32, *weights.shape)
    require(exp_avg_sq, np.float32, *weights.shape)
    require_indices(rows, len(weights), None)
    require(gradients, np.float32, len(rows), weights.shape[1])
    require(constants, np.float32, 5)
    _update_rows(
        rows, rows.argsort(kind="stable"), gradients, weights, exp_avg, exp_avg_sq, constants
    )


@compiled
def _update_rows(
    rows: Integers,
    order: Integers,
    gradients: Float32Array,
    weights: Float32Array,
    exp_avg: Float32Array,
    exp_avg_sq: Float32Array,
    constants: Float32Array,
) -> None:
    widest_vectors()
    beta1, beta2, epsilon, step_size, correction = constants
    one = np.float32(1)
    grad = np.zeros(weights.shape[1], np.float32)
    for rank, index in enumerate(order):
        row = rows[index]
        for k in range(len(grad)):
            grad[k] += gradients[index, k]
        if rank + 1 < len(order) and rows[order[rank + 1]] == row:
            continue
        weight = weights[row]
        m = exp_avg[row]
        v = exp_avg_sq[row]
        for k in range(len(grad)):
            m[k] = beta1 * m[k] + (one - beta1) * grad[k]
            v[k] = beta2 * v[k] + (one - beta2) * grad[k] * grad[k]
            weight[k] -= step_size * m[k] / (math.sqrt(v[k] * correction) + epsilon)
            grad[k] = 0
