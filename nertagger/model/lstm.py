"""An LSTM layer for tagging on a CPU, compiled by Numba.

Three fifths of an LSTM's arithmetic goes into projecting its inputs. Where an input depends on its
word alone, that is needed only once for each distinct word, which torch's LSTM cannot be told.
"""

from collections.abc import Sequence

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
_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath=True)


def affine(inputs: Matrix, weight: Matrix, bias: Matrix) -> Matrix:
    """As `torch.nn.functional.linear`, with zero columns added up to a whole number of tiles."""
    blocks = _blocks(weight)
    outputs = np.empty((len(inputs), len(blocks) * _COLUMNS), np.float32)
    _affine(inputs, blocks, bias, outputs)
    return outputs


def run_lstm(
    inputs: Matrix, forms: Integers, lengths: Integers, directions: Sequence[Sequence[Matrix]]
) -> Matrix:
    """[token, direction * unit], from `inputs` [form, feature] and each nn.LSTM's parameters."""
    size = directions[0][1].shape[1]
    states = np.empty((len(forms), len(directions) * size), np.float32)
    order = (-lengths).argsort(kind="stable")
    ends, lengths = lengths.cumsum()[order], lengths[order]
    for number, (input_weight, weight, input_bias, bias) in enumerate(directions):
        projected = affine(inputs, input_weight, input_bias + bias)
        firsts, stride = (ends - 1, -1) if number else (ends - lengths, 1)
        _recur(projected, forms, firsts, lengths, stride, _blocks(weight), states, number * size)
    return states


def _blocks(weight: Matrix) -> Matrix:
    """[block, input, column]: the part that a tile reads is contiguous."""
    padded = (
        np.pad(weight, ((0, -len(weight) % _COLUMNS), (0, 0))) if len(weight) % _COLUMNS else weight
    )
    return padded.reshape(-1, _COLUMNS, weight.shape[1]).transpose(0, 2, 1).copy()


@_compiled
def _multiply(left: Matrix, blocks: Matrix, out: Matrix) -> None:
    for block in range(len(blocks)):
        for row in range(0, len(left), _ROWS):
            _tile(left, blocks[block], out, row, 0, block * _COLUMNS)


@_compiled
def _affine(inputs: Matrix, blocks: Matrix, bias: Matrix, outputs: Matrix) -> None:
    for first in range(0, len(inputs), _GROUP):
        group = outputs[first : first + _GROUP]
        _multiply(inputs[first : first + _GROUP], blocks, group)
        for row in group:
            for k in range(len(bias)):
                row[k] += bias[k]


@_compiled
def _recur(
    projected: Matrix,  # [form, gate * unit]
    forms: Integers,
    firsts: Integers,  # [sentence]: the token that is read first; the longest sentence comes first
    lengths: Integers,
    stride: int,
    blocks: Matrix,
    states: Matrix,  # out, in the columns from `offset` on
    offset: int,
) -> None:
    size, half = blocks.shape[1], np.float32(0.5)
    gates = np.empty((_GROUP, projected.shape[1]), np.float32)
    for group in range(0, len(lengths), _GROUP):
        active = min(_GROUP, len(lengths) - group)
        hidden, cells = np.zeros((active, size), np.float32), np.zeros((active, size), np.float32)
        gates[:active] = 0
        for time in range(lengths[group]):
            while lengths[group + active - 1] <= time:
                active -= 1
            if time:
                _multiply(hidden[:active], blocks, gates)
            for row in range(active):
                token = firsts[group + row] + stride * time
                sums, given, h, c = gates[row], projected[forms[token]], hidden[row], cells[row]
                for k in range(4 * size):  # The sigmoid of x is (1 + tanh(x / 2)) / 2.
                    scale = half + half * np.float32((k >= 2 * size) & (k < 3 * size))
                    sums[k] = scale * _tanh(scale * (sums[k] + given[k])) + (half + half - scale)
                i, f, z, o = sums[:size], sums[size:], sums[2 * size :], sums[3 * size :]
                for k in range(size):
                    c[k] = f[k] * c[k] + i[k] * z[k]
                for k in range(size):
                    h[k] = o[k] * _tanh(c[k])
                out = states[token, offset:]
                for k in range(size):
                    out[k] = h[k]


def _lambert(terms: int) -> list[tuple[np.float32, ...]]:
    """tanh(x) / x = 1 / (1 + x² / (3 + x² / (5 + ...))), as two polynomials in x²."""
    above, below = Polynomial([0]), Polynomial([1])
    for odd in range(2 * terms - 1, 0, -2):
        above, below = below, odd * below + Polynomial([0, 1]) * above
    return [tuple((p.coef[::-1] / below.coef[0]).astype(np.float32)) for p in (above, below)]


_ABOVE, _BELOW = _lambert(13)


@njit(inline="always", error_model="numpy", fastmath=True)
def _tanh(x: np.float32) -> np.float32:
    """Right to about float32's precision and, unlike the library's, it vectorises."""
    x = max(min(x, np.float32(8)), np.float32(-8))
    above = below = np.float32(0)
    for n in range(len(_ABOVE)):
        above = above * x * x + _ABOVE[n]
    for n in range(len(_BELOW)):
        below = below * x * x + _BELOW[n]
    return x * above / below
