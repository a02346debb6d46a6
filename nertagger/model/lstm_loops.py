"""One direction of an LSTM layer and its gradient, compiled by Numba and cached on disk.

Gates are in torch's order: input, forget, candidate, output. A sentence is walked from its token
`firsts[n]` in steps of `stride`, and sentences come longest first.
"""

import numpy as np
from llvmlite import binding
from numba import njit
from numpy.polynomial import Polynomial
from numpy.typing import NDArray

from nertagger.crf.products import add_product, tile
from nertagger.features.batch import Integers

Matrix = NDArray[np.float32]

# A tile of the product fills most of the processor's vector registers.
_ROWS, _COLUMNS = 6, 64 if binding.get_host_cpu_features().get("avx512f") else 16
# This many rows go through the weights together, while their values stay in the cache.
_GROUP = 8 * _ROWS

_tile = tile(0.0, add_product, _ROWS, _COLUMNS)
_compiled = njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"}
)


@_compiled
def forward(
    projected: Matrix,  # [form, gate * unit]: the inputs times their weights
    bias: Matrix,
    forms: Integers,  # [token]
    firsts: Integers,
    lengths: Integers,
    stride: int,
    weight: Matrix,  # [gate * unit, unit]
    states: Matrix,  # out [token, unit]
    saved: Matrix,  # out [token, 7 * unit], or empty: the gates, tanh(c), and the c and h before
) -> None:
    size, blocks, half = weight.shape[1], _blocks(weight.T), np.float32(0.5)
    # The sigmoid of x is tanh(x / 2) / 2 + 1 / 2, so one loop serves all the gates.
    scales = np.full(4 * size, half)
    scales[2 * size : 3 * size] = 1
    shifts, squashed = np.float32(1) - scales, np.empty(size, np.float32)
    for group in range(0, len(lengths), _GROUP):
        active = min(_GROUP, len(lengths) - group)
        hidden, cells = np.zeros((active, size), np.float32), np.zeros((active, size), np.float32)
        gates = np.zeros((active, len(blocks) * _COLUMNS), np.float32)
        for time in range(lengths[group]):
            while lengths[group + active - 1] <= time:
                active -= 1
            if time:
                _multiply(hidden[:active], blocks, gates)
            for row in range(active):
                token = firsts[group + row] + stride * time
                sums, given, h, c = gates[row], projected[forms[token]], hidden[row], cells[row]
                for k in range(4 * size):
                    sums[k] = (
                        scales[k] * _tanh(scales[k] * (sums[k] + given[k] + bias[k])) + shifts[k]
                    )
                if len(saved):
                    _copy(sums[: 4 * size], saved[token])
                    _copy(c, saved[token, 5 * size :])
                    _copy(h, saved[token, 6 * size :])
                i, f, z, o = sums, sums[size:], sums[2 * size :], sums[3 * size :]
                for k in range(size):
                    c[k] = f[k] * c[k] + i[k] * z[k]
                for k in range(size):
                    squashed[k] = _tanh(c[k])
                    h[k] = o[k] * squashed[k]
                _copy(h, states[token])
                if len(saved):
                    _copy(squashed, saved[token, 4 * size :])


@_compiled
def backward(
    by_state: Matrix,
    saved: Matrix,
    firsts: Integers,
    lengths: Integers,
    stride: int,
    weight: Matrix,
) -> Matrix:
    """[token, gate * unit]: the gradient by each gate's sum, before it is squashed."""
    size, blocks, one = weight.shape[1], _blocks(weight), np.float32(1)
    by_gate = np.empty((len(saved), 4 * size), np.float32)
    for group in range(0, len(lengths), _GROUP):
        count, active = min(_GROUP, len(lengths) - group), 0
        by_hidden = np.zeros((count, len(blocks) * _COLUMNS), np.float32)
        by_cell, step = np.zeros((count, size), np.float32), np.empty((count, 4 * size), np.float32)
        for time in range(lengths[group] - 1, -1, -1):
            while active < count and lengths[group + active] > time:
                active += 1
            for row in range(active):
                token = firsts[group + row] + stride * time
                kept, dh, dc, out = saved[token], by_hidden[row], by_cell[row], step[row]
                i, f, z, o = kept, kept[size:], kept[2 * size :], kept[3 * size :]
                squashed, before, above = kept[4 * size :], kept[5 * size :], by_state[token]
                di, df, dz, do = out, out[size:], out[2 * size :], out[3 * size :]
                for k in range(size):
                    do[k] = (dh[k] + above[k]) * squashed[k] * o[k] * (one - o[k])
                for k in range(size):
                    dc[k] += (dh[k] + above[k]) * o[k] * (one - squashed[k] * squashed[k])
                for k in range(size):
                    di[k] = dc[k] * z[k] * i[k] * (one - i[k])
                for k in range(size):
                    dz[k] = dc[k] * i[k] * (one - z[k] * z[k])
                for k in range(size):
                    dc[k] *= f[k]
                    df[k] = dc[k] * before[k] * (one - f[k])
                _copy(out, by_gate[token])
            if time:
                _multiply(step[:active], blocks, by_hidden)
    return by_gate


@_compiled
def product(left: Matrix, right: Matrix) -> Matrix:
    """left @ right, with zero columns added up to a whole number of tiles."""
    blocks = _blocks(right)
    out = np.empty((len(left), len(blocks) * _COLUMNS), np.float32)
    for first in range(0, len(left), _GROUP):
        _multiply(left[first : first + _GROUP], blocks, out[first : first + _GROUP])
    return out


@_compiled
def _blocks(right: Matrix) -> Matrix:
    """[block, row, column]: the columns that one tile reads lie together, on cache lines."""
    rows, count = len(right), -(-right.shape[1] // _COLUMNS)
    room = np.zeros(count * rows * _COLUMNS + 16, np.float32)
    skip = (64 - np.int64(room.ctypes.data % 64)) // 4
    blocks = room[skip : skip + len(room) - 16].reshape(count, rows, _COLUMNS)
    for block in range(count):
        for row in range(rows):
            _copy(right[row, block * _COLUMNS : (block + 1) * _COLUMNS], blocks[block, row])
    return blocks


@_compiled
def _multiply(left: Matrix, blocks: Matrix, out: Matrix) -> None:
    for block in range(len(blocks)):
        for row in range(0, len(left), _ROWS):
            _tile(left, blocks[block], out, row, 0, block * _COLUMNS)


@njit(inline="always")
def _copy(source: Matrix, target: Matrix) -> None:
    """Numba's assignment to a slice is several times slower."""
    for k in range(len(source)):
        target[k] = source[k]


def _lambert(terms: int) -> list[tuple[np.float32, ...]]:
    """tanh(x) / x = 1 / (1 + x² / (3 + x² / (5 + ...))), as two polynomials in x²."""
    above, below = Polynomial([0]), Polynomial([1])
    for odd in range(2 * terms - 1, 0, -2):
        above, below = below, odd * below + Polynomial([0, 1]) * above
    return [tuple((p.coef[::-1] / below.coef[0]).astype(np.float32)) for p in (above, below)]


_ABOVE, _BELOW = _lambert(13)
_LIMIT = np.float32(8)


@njit(inline="always", error_model="numpy", fastmath={"reassoc", "contract", "arcp", "nsz"})
def _tanh(x: np.float32) -> np.float32:
    """Right to about float32's precision and, unlike the library's, it vectorises."""
    x = _LIMIT if x > _LIMIT else x
    x = -_LIMIT if x < -_LIMIT else x
    above = below = np.float32(0)
    for n in range(len(_ABOVE)):
        above = above * (x * x) + _ABOVE[n]
    for n in range(len(_BELOW)):
        below = below * (x * x) + _BELOW[n]
    return x * above / below
