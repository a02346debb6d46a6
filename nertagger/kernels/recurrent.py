"""One direction of a recurrent layer, and an LSTM's gradient.

Weights and gates are in torch's order. Sentences lie one after another with no padding, and a group
of them, of about one length, takes each step together.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from nertagger.kernels.arrays import (
    Float32Array,
    Integers,
    require,
    require_indices,
    require_lengths,
)
from nertagger.kernels.compiling import compiled, helper
from nertagger.kernels.products import COLUMNS, GROUP, Packed, multiply
from nertagger.kernels.tiles import widest_vectors

# A cell is known by its number of gates.
RNN, GRU, LSTM = 1, 3, 4
# What an LSTM keeps of each token for its gradient, in units: 4 gates, tanh(c), and c and h before.
SAVED = 7

_ONE, _HALF = np.float32(1), np.float32(0.5)


class Walk(NamedTuple):
    """The order in which one direction reads the tokens. Sentences come longest first."""

    firsts: Integers
    lengths: Integers
    stride: int
    tokens: int


def walks(lengths: Integers) -> tuple[Walk, Walk]:
    """Forwards and backwards."""
    require_lengths(lengths, tokens := int(lengths.sum()))
    order = (-lengths).argsort(kind="stable")
    ends, lengths = lengths.cumsum()[order], lengths[order]
    return Walk(ends - lengths, lengths, 1, tokens), Walk(ends - 1, lengths, -1, tokens)


def forward(
    projected: Float32Array,  # [form, gate * unit]: the inputs times their weights, plus their bias
    forms: Integers,  # [token]: each token's row of those
    walk: Walk,
    weight: Packed,  # [unit, gate * unit]
    bias: Float32Array,  # [gate * unit]
    states: Float32Array,  # out [token, direction, unit]
    saved: Float32Array | None = None,  # out [token, SAVED * unit]
) -> None:
    size, gates = weight.rows, weight.columns
    if gates not in (RNN * size, GRU * size, LSTM * size):
        raise ValueError(f"no cell of {size} units has {gates} gates")
    require(projected, np.float32, None, gates)
    require_indices(forms, len(projected), walk.tokens)
    require(weight.blocks, np.float32, -(-gates // COLUMNS), size, COLUMNS)
    require(bias, np.float32, gates)
    require(states, np.float32, walk.tokens, None if walk.stride == 1 else 2, size)
    if saved is None:
        saved = np.empty((0, 0), np.float32)
    else:
        require(saved, np.float32, walk.tokens, SAVED * size)
    _forward(projected, forms, *walk[:3], weight.blocks, bias, states, saved)


def lstm_backward(
    by_state: Float32Array, saved: Float32Array, walk: Walk, weight: Packed
) -> tuple[Float32Array, Float32Array]:
    """The gradient by each gate's sum [token, gate * unit], and by the bias.

    `by_state` is shaped like `forward`'s states, and `weight` is [gate * unit, unit].
    """
    size = weight.columns
    require(by_state, np.float32, walk.tokens, None if walk.stride == 1 else 2, size)
    require(saved, np.float32, walk.tokens, SAVED * size)
    require(weight.blocks, np.float32, -(-size // COLUMNS), LSTM * size, COLUMNS)
    by_gate = np.empty((walk.tokens, LSTM * size), np.float32)
    by_bias = np.zeros(LSTM * size, np.float32)
    _lstm_backward(by_state, saved, *walk[:3], weight.blocks, by_gate, by_bias)
    return by_gate, by_bias


@compiled
def _forward(
    projected: Float32Array,
    forms: Integers,
    firsts: Integers,
    lengths: Integers,
    stride: int,
    blocks: Float32Array,
    bias: Float32Array,
    states: Float32Array,
    saved: Float32Array,
) -> None:
    widest_vectors()
    size, direction = blocks.shape[1], 0 if stride == 1 else 1
    cell, squashed = len(bias) // size, np.empty(size, np.float32)
    for group in range(0, len(lengths), GROUP):
        active = min(GROUP, len(lengths) - group)
        hidden, cells = np.zeros((active, size), np.float32), np.zeros((active, size), np.float32)
        gates = np.zeros((active, len(blocks) * COLUMNS), np.float32)
        for time in range(lengths[group]):
            while lengths[group + active - 1] <= time:
                active -= 1
            if time:
                multiply(hidden[:active], blocks, gates)
            for row in range(active):
                token = firsts[group + row] + stride * time
                sums, given, h, c = gates[row], projected[forms[token]], hidden[row], cells[row]
                for k in range(len(bias)):
                    sums[k] += bias[k]
                if len(saved):
                    _copy(c, saved[token, 5 * size :])
                    _copy(h, saved[token, 6 * size :])
                if cell == LSTM:
                    _lstm_step(sums, given, h, c, squashed)
                elif cell == GRU:
                    _gru_step(sums, given, h)
                else:
                    for k in range(size):
                        h[k] = _tanh(sums[k] + given[k])
                _copy(h, states[token, direction])
                if len(saved):
                    _copy(sums[: len(bias)], saved[token])
                    _copy(squashed, saved[token, 4 * size :])


@helper
def _lstm_step(
    sums: Float32Array,
    given: Float32Array,
    h: Float32Array,
    c: Float32Array,
    squashed: Float32Array,
) -> None:
    """`sums` ends as the gates: input, forget, candidate and output."""
    widest_vectors()
    size = len(h)
    i, f, z, o = sums, sums[size:], sums[2 * size :], sums[3 * size :]
    given_z, given_o = given[2 * size :], given[3 * size :]
    for k in range(2 * size):
        sums[k] = _sigmoid(sums[k] + given[k])
    for k in range(size):
        z[k] = _tanh(z[k] + given_z[k])
    for k in range(size):
        o[k] = _sigmoid(o[k] + given_o[k])
    for k in range(size):
        c[k] = f[k] * c[k] + i[k] * z[k]
    for k in range(size):
        squashed[k] = _tanh(c[k])
        h[k] = o[k] * squashed[k]


@helper
def _gru_step(sums: Float32Array, given: Float32Array, h: Float32Array) -> None:
    widest_vectors()
    size = len(h)
    for k in range(2 * size):
        sums[k] = _sigmoid(sums[k] + given[k])
    reset, update, carried, given_new = sums, sums[size:], sums[2 * size :], given[2 * size :]
    for k in range(size):
        new = _tanh(given_new[k] + reset[k] * carried[k])
        h[k] = new + update[k] * (h[k] - new)


@compiled
def _lstm_backward(
    by_state: Float32Array,
    saved: Float32Array,
    firsts: Integers,
    lengths: Integers,
    stride: int,
    blocks: Float32Array,
    by_gate: Float32Array,
    by_bias: Float32Array,
) -> None:
    widest_vectors()
    size, direction = by_state.shape[2], 0 if stride == 1 else 1
    for group in range(0, len(lengths), GROUP):
        count, active = min(GROUP, len(lengths) - group), 0
        by_hidden = np.zeros((count, len(blocks) * COLUMNS), np.float32)
        by_cell, step = np.zeros((count, size), np.float32), np.empty((count, 4 * size), np.float32)
        for time in range(lengths[group] - 1, -1, -1):
            while active < count and lengths[group + active] > time:
                active += 1
            for row in range(active):
                token = firsts[group + row] + stride * time
                kept, dh, dc, out = saved[token], by_hidden[row], by_cell[row], step[row]
                i, f, z, o = kept, kept[size:], kept[2 * size :], kept[3 * size :]
                squashed, before = kept[4 * size :], kept[5 * size :]
                above = by_state[token, direction]
                di, df, dz, do = out, out[size:], out[2 * size :], out[3 * size :]
                for k in range(size):
                    do[k] = (dh[k] + above[k]) * squashed[k] * o[k] * (_ONE - o[k])
                for k in range(size):
                    dc[k] += (dh[k] + above[k]) * o[k] * (_ONE - squashed[k] * squashed[k])
                for k in range(size):
                    di[k] = dc[k] * z[k] * i[k] * (_ONE - i[k])
                for k in range(size):
                    dz[k] = dc[k] * i[k] * (_ONE - z[k] * z[k])
                for k in range(size):
                    dc[k] *= f[k]
                    df[k] = dc[k] * before[k] * (_ONE - f[k])
                _copy(out, by_gate[token])
                for k in range(len(out)):
                    by_bias[k] += out[k]
            if time:
                multiply(step[:active], blocks, by_hidden)


@helper
def _copy(source: Float32Array, target: Float32Array) -> None:
    """Numba's assignment to a slice is several times slower."""
    widest_vectors()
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


@helper
def _tanh(x: np.float32) -> np.float32:
    """Right to about float32's precision and, unlike the library's, it vectorises."""
    x = _LIMIT if x > _LIMIT else x
    x = -_LIMIT if x < -_LIMIT else x
    above, below = _ABOVE[0], _BELOW[0]
    for n in range(1, len(_ABOVE)):
        above = above * (x * x) + _ABOVE[n]
    for n in range(1, len(_BELOW)):
        below = below * (x * x) + _BELOW[n]
    return x * above / below


@helper
def _sigmoid(x: np.float32) -> np.float32:
    return _HALF * _tanh(_HALF * x) + _HALF
