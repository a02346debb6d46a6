"""An LSTM layer for tagging, whose weights and states are int8.

A gate's sum is a whole number of `STEP`s where it comes from the input. The sums of the three
gates under a sigmoid are halved beforehand, since sigmoid(x) = (1 + tanh(x / 2)) / 2.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nertagger.kernels.arrays import Integers, Singles, require, require_indices, require_lengths
from nertagger.kernels.compiling import compiled, helper
from nertagger.kernels.integers import CODE, LARGEST, ZERO, clipped, multiply, quantise
from nertagger.kernels.products import GROUP, aligned_zeros
from nertagger.kernels.tiles import widest_vectors

STEP = np.float32(1 / 512)
# Units are added, with weights of zero, up to a multiple of this.
_UNITS = 16
_HALVED = np.array([0.5, 0.5, 1, 0.5], np.float32)


class Recurrence(NamedTuple):
    blocks: np.ndarray  # [direction, ...]
    scales: Singles  # [direction, gate, unit]: from a product's sum to the gate's
    offsets: Singles  # [direction, gate, unit]


def padded_size(size: int) -> int:
    return -(-size // _UNITS) * _UNITS


def by_gate(weights: Singles) -> Singles:
    """[gate * unit, ...] in torch's layout as [gate * unit, column] in this one."""
    gates = weights.reshape(4, len(weights) // 4, -1) * _HALVED[:, None, None]
    missing = padded_size(gates.shape[1]) - gates.shape[1]
    return np.pad(gates, [(0, 0), (0, missing), (0, 0)]).reshape(-1, gates.shape[2])


def pack(weights: Sequence[Singles]) -> Recurrence:
    """From each direction's weights [gate * unit, unit]."""
    size = padded_size(weights[0].shape[1])
    sides = [
        quantise(np.pad(by_gate(own), [(0, 0), (0, size - own.shape[1])]).T / np.float32(LARGEST))
        for own in weights
    ]
    blocks = aligned_zeros((len(sides), *sides[0].blocks.shape), np.int32)
    blocks[:] = [side.blocks for side in sides]
    scales, offsets = np.array([side[1:3] for side in sides]).reshape(-1, 2, 4, size).swapaxes(0, 1)
    return Recurrence(blocks, scales.copy(), offsets.copy())


def states(
    projected: np.ndarray,  # [form, direction * gate * unit] in steps: the input's part, with bias
    forms: Integers,  # [token]: each token's row of those
    lengths: Integers,
    recurrence: Recurrence,
) -> np.ndarray:
    """[token, direction * unit]: codes, whose scale is 1 / LARGEST."""
    directions, _, size = recurrence.scales.shape
    require(projected, np.int16, len(projected), recurrence.scales.size)
    require_indices(forms, len(projected), len(forms))
    require_lengths(lengths, len(forms))
    codes = np.empty((len(forms), directions * size), CODE)
    _states(projected, forms, lengths, (-lengths).argsort(kind="stable"), *recurrence, codes)
    return codes


@compiled
def _states(
    projected: np.ndarray,
    forms: Integers,
    lengths: Integers,
    order: Integers,
    blocks: np.ndarray,
    scales: Singles,
    offsets: Singles,
    codes: np.ndarray,
) -> None:
    widest_vectors()
    directions, _, size = scales.shape
    given = projected.reshape(len(projected), directions, 4, size)
    out, firsts = codes.reshape(len(codes), directions, size), np.zeros(len(lengths), np.int64)
    for sentence in range(1, len(lengths)):
        firsts[sentence] = firsts[sentence - 1] + lengths[sentence - 1]
    hidden, cells = np.empty((GROUP, size), CODE), np.empty((GROUP, size), np.float32)
    products = np.empty((GROUP, 4 * size), np.int32)
    left, sums = hidden.view(np.int32), products.reshape(GROUP, 4, size)
    for side in range(directions):
        scale, offset = scales[side], offsets[side]
        for group in range(0, len(lengths), GROUP):
            active = min(GROUP, len(lengths) - group)
            for row in range(active):
                for k in range(size):
                    hidden[row, k], cells[row, k] = ZERO, 0
            for time in range(lengths[order[group]]):
                while lengths[order[group + active - 1]] <= time:
                    active -= 1
                multiply(left[:active], blocks[side], products)
                for row in range(active):
                    sentence = order[group + row]
                    token = firsts[sentence] + (lengths[sentence] - 1 - time if side else time)
                    form = forms[token]
                    for k in range(size):
                        i, f, z, o = (
                            _sum(
                                sums[row, 0, k], scale[0, k], offset[0, k], given[form, side, 0, k]
                            ),
                            _sum(
                                sums[row, 1, k], scale[1, k], offset[1, k], given[form, side, 1, k]
                            ),
                            _sum(
                                sums[row, 2, k], scale[2, k], offset[2, k], given[form, side, 2, k]
                            ),
                            _sum(
                                sums[row, 3, k], scale[3, k], offset[3, k], given[form, side, 3, k]
                            ),
                        )
                        cells[row, k], hidden[row, k] = _cell(i, f, z, o, cells[row, k])
                    for k in range(size):
                        out[token, side, k] = hidden[row, k]


@helper
def _sum(product: int, scale: np.float32, offset: np.float32, given: int) -> np.float32:
    return np.float32(product) * scale + offset + np.float32(given) * STEP


@helper
def _cell(
    i: np.float32, f: np.float32, z: np.float32, o: np.float32, c: np.float32
) -> tuple[np.float32, np.int32]:
    """The new cell, and the state's code. Fractions share their divisions, which are slow."""
    (i, i_below), (f, f_below), (z, z_below), (o, o_below) = _tanh(i), _tanh(f), _tanh(z), _tanh(o)
    below = i_below * z_below
    c = ((f + f_below) * c * below + (i + i_below) * z * f_below) / (
        np.float32(2) * f_below * below
    )
    squashed, c_below = _tanh(c)
    h = (o + o_below) * squashed / (o_below * c_below)
    return c, np.int32(h * np.float32(LARGEST / 2) + np.float32(ZERO + 0.5))


@helper
def _tanh(x: np.float32) -> tuple[np.float32, np.float32]:
    """Padé's fraction of degrees 5 and 4. It is off by a sixth of a code at most."""
    x = clipped(x, np.float32(3.6467))  # Where it reaches 1.
    square = x * x
    above = (square + np.float32(105)) * square + np.float32(945)
    return x * above, (np.float32(15) * square + np.float32(420)) * square + np.float32(945)
