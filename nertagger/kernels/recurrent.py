"""One direction of an RNN, GRU or LSTM layer, and the LSTM's backward pass.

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
from nertagger.kernels.products import COLUMNS, GROUP, Packed, multiply, widest_vectors

# A cell is known by its number of gates.
RNN = 1
GRU = 3
LSTM = 4
# An LSTM saves this many vectors a token for backward: 4 gates, tanh(c), and the previous c and h.
SAVED = 7

_ONE = np.float32(1)
_HALF = np.float32(0.5)


class Direction(NamedTuple):
    """The order in which one direction reads the tokens. Sentences come longest first."""

    firsts: Integers
    lengths: Integers
    stride: int
    tokens: int


def directions(lengths: Integers) -> tuple[Direction, Direction]:
    """Return the forward and the backward reading order of sentences of these lengths."""
    tokens = int(lengths.sum())
    require_lengths(lengths, tokens)
    order = (-lengths).argsort(kind="stable")
    ends = lengths.cumsum()[order]
    lengths = lengths[order]
    forwards = Direction(firsts=ends - lengths, lengths=lengths, stride=1, tokens=tokens)
    backwards = Direction(firsts=ends - 1, lengths=lengths, stride=-1, tokens=tokens)
    return forwards, backwards


def forward(
    projected: Float32Array,  # [form, gate * unit]: the inputs times their weights, plus their bias
    forms: Integers,  # [token]: each token's row of those
    direction: Direction,
    weight: Packed,  # [unit, gate * unit]
    bias: Float32Array,  # [gate * unit]
    states: Float32Array,  # out [token, direction, unit]
    saved: Float32Array | None = None,  # out [token, SAVED * unit]
) -> None:
    """Fill this direction's part of `states`, and `saved` if `lstm_backward` will need it."""
    size = weight.rows
    gates = weight.columns
    if gates not in (RNN * size, GRU * size, LSTM * size):
        raise ValueError(f"no cell of {size} units has {gates} gates")
    require(projected, np.float32, None, gates)
    require_indices(forms, len(projected), direction.tokens)
    require(weight.blocks, np.float32, -(-gates // COLUMNS), size, COLUMNS)
    require(bias, np.float32, gates)
    require(states, np.float32, direction.tokens, None if direction.stride == 1 else 2, size)
    if saved is None:
        saved = np.empty((0, 0), np.float32)
    else:
        require(saved, np.float32, direction.tokens, SAVED * size)
    firsts, lengths, stride, _ = direction
    _forward(projected, forms, firsts, lengths, stride, weight.blocks, bias, states, saved)


def lstm_backward(
    grad_states: Float32Array, saved: Float32Array, direction: Direction, weight: Packed
) -> tuple[Float32Array, Float32Array]:
    """Return the gradients of the gates' pre-activations [token, gate * unit], and of the bias.

    `grad_states` is shaped like `forward`'s states, and `weight` is [gate * unit, unit].
    """
    size = weight.columns
    require(grad_states, np.float32, direction.tokens, None if direction.stride == 1 else 2, size)
    require(saved, np.float32, direction.tokens, SAVED * size)
    require(weight.blocks, np.float32, -(-size // COLUMNS), LSTM * size, COLUMNS)
    grad_gates = np.empty((direction.tokens, LSTM * size), np.float32)
    grad_bias = np.zeros(LSTM * size, np.float32)
    firsts, lengths, stride, _ = direction
    _lstm_backward(
        grad_states, saved, firsts, lengths, stride, weight.blocks, grad_gates, grad_bias
    )
    return grad_gates, grad_bias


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
    size = blocks.shape[1]
    direction = 0 if stride == 1 else 1
    cell = len(bias) // size
    tanh_c = np.empty(size, np.float32)
    for group in range(0, len(lengths), GROUP):
        active = min(GROUP, len(lengths) - group)
        hidden = np.zeros((active, size), np.float32)
        cells = np.zeros((active, size), np.float32)
        gates = np.zeros((active, len(blocks) * COLUMNS), np.float32)
        for time in range(lengths[group]):
            while lengths[group + active - 1] <= time:
                active -= 1
            if time:
                multiply(hidden[:active], blocks, gates)
            for row in range(active):
                token = firsts[group + row] + stride * time
                sums = gates[row]
                from_input = projected[forms[token]]
                h = hidden[row]
                c = cells[row]
                for k in range(len(bias)):
                    sums[k] += bias[k]
                if len(saved):
                    _copy(c, saved[token, 5 * size :])
                    _copy(h, saved[token, 6 * size :])
                if cell == LSTM:
                    _lstm_step(sums, from_input, h, c, tanh_c)
                elif cell == GRU:
                    _gru_step(sums, from_input, h)
                else:
                    for k in range(size):
                        h[k] = _tanh(sums[k] + from_input[k])
                _copy(h, states[token, direction])
                if len(saved):
                    _copy(sums[: len(bias)], saved[token])
                    _copy(tanh_c, saved[token, 4 * size :])


@helper
def _lstm_step(
    sums: Float32Array,
    from_input: Float32Array,
    h: Float32Array,
    c: Float32Array,
    tanh_c: Float32Array,
) -> None:
    """Update `h` and `c` in place. `sums` ends as the gates i, f, g and o."""
    widest_vectors()
    size = len(h)
    i = sums
    f = sums[size:]
    g = sums[2 * size :]
    o = sums[3 * size :]
    input_g = from_input[2 * size :]
    input_o = from_input[3 * size :]
    for k in range(2 * size):
        sums[k] = _sigmoid(sums[k] + from_input[k])
    for k in range(size):
        g[k] = _tanh(g[k] + input_g[k])
    for k in range(size):
        o[k] = _sigmoid(o[k] + input_o[k])
    for k in range(size):
        c[k] = f[k] * c[k] + i[k] * g[k]
    for k in range(size):
        tanh_c[k] = _tanh(c[k])
        h[k] = o[k] * tanh_c[k]


@helper
def _gru_step(sums: Float32Array, from_input: Float32Array, h: Float32Array) -> None:
    widest_vectors()
    size = len(h)
    for k in range(2 * size):
        sums[k] = _sigmoid(sums[k] + from_input[k])
    reset = sums
    update = sums[size:]
    hidden_new = sums[2 * size :]
    input_new = from_input[2 * size :]
    for k in range(size):
        new = _tanh(input_new[k] + reset[k] * hidden_new[k])
        h[k] = new + update[k] * (h[k] - new)


@compiled
def _lstm_backward(
    grad_states: Float32Array,
    saved: Float32Array,
    firsts: Integers,
    lengths: Integers,
    stride: int,
    blocks: Float32Array,
    grad_gates: Float32Array,
    grad_bias: Float32Array,
) -> None:
    widest_vectors()
    size = grad_states.shape[2]
    direction = 0 if stride == 1 else 1
    for group in range(0, len(lengths), GROUP):
        count = min(GROUP, len(lengths) - group)
        active = 0
        grad_hidden = np.zeros((count, len(blocks) * COLUMNS), np.float32)
        grad_cell = np.zeros((count, size), np.float32)
        grad_step = np.empty((count, 4 * size), np.float32)
        for time in range(lengths[group] - 1, -1, -1):
            while active < count and lengths[group + active] > time:
                active += 1
            for row in range(active):
                token = firsts[group + row] + stride * time
                activations = saved[token]
                dh = grad_hidden[row]
                dc = grad_cell[row]
                grad_row = grad_step[row]
                i = activations
                f = activations[size:]
                g = activations[2 * size :]
                o = activations[3 * size :]
                tanh_c = activations[4 * size :]
                c_previous = activations[5 * size :]
                grad_output = grad_states[token, direction]
                di = grad_row
                df = grad_row[size:]
                dg = grad_row[2 * size :]
                do = grad_row[3 * size :]
                for k in range(size):
                    do[k] = (dh[k] + grad_output[k]) * tanh_c[k] * o[k] * (_ONE - o[k])
                for k in range(size):
                    dc[k] += (dh[k] + grad_output[k]) * o[k] * (_ONE - tanh_c[k] * tanh_c[k])
                for k in range(size):
                    di[k] = dc[k] * g[k] * i[k] * (_ONE - i[k])
                for k in range(size):
                    dg[k] = dc[k] * i[k] * (_ONE - g[k] * g[k])
                for k in range(size):
                    dc[k] *= f[k]
                    df[k] = dc[k] * c_previous[k] * (_ONE - f[k])
                _copy(grad_row, grad_gates[token])
                for k in range(len(grad_row)):
                    grad_bias[k] += grad_row[k]
            if time:
                multiply(grad_step[:active], blocks, grad_hidden)


@helper
def _copy(source: Float32Array, target: Float32Array) -> None:
    """Numba's assignment to a slice is several times slower."""
    widest_vectors()
    for k in range(len(source)):
        target[k] = source[k]


def _lambert(terms: int) -> list[tuple[np.float32, ...]]:
    """Return tanh(x) / x as the coefficients of a numerator and a denominator in x².

    It is Lambert's continued fraction, 1 / (1 + x² / (3 + x² / (5 + ...))).
    """
    numerator, denominator = Polynomial([0]), Polynomial([1])
    for odd in range(2 * terms - 1, 0, -2):
        numerator, denominator = denominator, odd * denominator + Polynomial([0, 1]) * numerator
    scale = denominator.coef[0]
    return [tuple((p.coef[::-1] / scale).astype(np.float32)) for p in (numerator, denominator)]


_NUMERATOR, _DENOMINATOR = _lambert(13)
_LIMIT = np.float32(8)


@helper
def _tanh(x: np.float32) -> np.float32:
    """Return tanh to about float32's precision. Unlike `math.tanh`, it vectorises."""
    x = _LIMIT if x > _LIMIT else x
    x = -_LIMIT if x < -_LIMIT else x
    numerator, denominator = _NUMERATOR[0], _DENOMINATOR[0]
    for n in range(1, len(_NUMERATOR)):
        numerator = numerator * (x * x) + _NUMERATOR[n]
    for n in range(1, len(_DENOMINATOR)):
        denominator = denominator * (x * x) + _DENOMINATOR[n]
    return x * numerator / denominator


@helper
def _sigmoid(x: np.float32) -> np.float32:
    return _HALF * _tanh(_HALF * x) + _HALF
