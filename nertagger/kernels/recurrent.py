"""One direction of an RNN, GRU or LSTM layer, and the LSTM's backward pass.

Weights and gates are in torch's order. Sentences lie one after another with no padding, and a group
of them, of about one length, takes each step together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from nertagger.kernels.arrays import (
    Float32Array,
    Integers,
    longest_first,
    require,
    require_indices,
    require_lengths,
)
from nertagger.kernels.compiling import compiled
from nertagger.kernels.products import COLUMNS, GROUP, Packed, multiply
from nertagger.kernels.vectors import Row, Vector, elementwise, widest_vectors

# A cell is known by its number of gates.
RNN = 1
GRU = 3
LSTM = 4
# An LSTM saves this many vectors a token for backward: 4 gates, tanh(c), and the previous c and h.
SAVED = 7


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
    order = longest_first(lengths)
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
        saved = np.empty((1, SAVED * size), np.float32)  # Every token overwrites it.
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
    directions = states.shape[1]
    direction = 0 if stride == 1 else 1
    cell = len(bias) // size
    rows = min(GROUP, len(lengths))
    hidden = np.empty((rows, size), np.float32)
    cells = np.empty((rows, size), np.float32)
    sums = np.empty((rows, len(blocks) * COLUMNS), np.float32)
    output = states.reshape(-1, size)
    matrices = sums, bias.reshape(1, -1), projected, hidden, output, cells, saved
    for group in range(0, len(lengths), GROUP):
        active = min(GROUP, len(lengths) - group)
        for row in range(active):
            for k in range(size):
                hidden[row, k] = cells[row, k] = 0
            for k in range(len(bias)):
                sums[row, k] = 0
        for time in range(lengths[group]):
            while lengths[group + active - 1] <= time:
                active -= 1
            if time:
                multiply(hidden[:active], blocks, sums)
            for row in range(active):
                token = firsts[group + row] + stride * time
                target = token * directions + direction
                indices = row, 0, forms[token], row, target, row, min(token, len(saved) - 1)
                if cell == LSTM:
                    _lstm_step(matrices, indices, size)
                elif cell == GRU:
                    _gru_step(matrices, indices, size)
                else:
                    _rnn_step(matrices, indices, size)


@elementwise
def _lstm_step(
    sums: Row, bias: Row, from_input: Row, hidden: Row, output: Row, cell: Row, saved: Row
) -> None:
    i, f, g, o = (sums[gate] + bias[gate] + from_input[gate] for gate in range(LSTM))
    i, f, g, o = _sigmoid(i), _sigmoid(f), _tanh(g), _sigmoid(o)
    c = f * cell[0] + i * g
    tanh_c = _tanh(c)
    for part, values in enumerate([i, f, g, o, tanh_c, cell[0], hidden[0]]):
        saved[part] = values
    cell[0] = c
    hidden[0] = output[0] = o * tanh_c


@elementwise
def _gru_step(sums: Row, bias: Row, from_input: Row, hidden: Row, output: Row, *_: Row) -> None:
    reset, update = (_sigmoid(sums[gate] + bias[gate] + from_input[gate]) for gate in range(2))
    new = _tanh(from_input[2] + reset * (sums[2] + bias[2]))
    hidden[0] = output[0] = new + update * (hidden[0] - new)


@elementwise
def _rnn_step(sums: Row, bias: Row, from_input: Row, hidden: Row, output: Row, *_: Row) -> None:
    hidden[0] = output[0] = _tanh(sums[0] + bias[0] + from_input[0])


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
    _, directions, size = grad_states.shape
    direction = 0 if stride == 1 else 1
    for group in range(0, len(lengths), GROUP):
        count = min(GROUP, len(lengths) - group)
        active = 0
        grad_hidden = np.zeros((count, len(blocks) * COLUMNS), np.float32)
        grad_step = np.empty((count, 4 * size), np.float32)
        matrices = (
            saved,
            grad_states.reshape(-1, size),
            grad_hidden,
            np.zeros((count, size), np.float32),
            grad_step,
            grad_gates,
            grad_bias.reshape(1, -1),
        )
        for time in range(lengths[group] - 1, -1, -1):
            while active < count and lengths[group + active] > time:
                active += 1
            for row in range(active):
                token = firsts[group + row] + stride * time
                source = token * directions + direction
                _lstm_step_back(matrices, (token, source, row, row, row, token, 0), size)
            if time:
                multiply(grad_step[:active], blocks, grad_hidden)


@elementwise
def _lstm_step_back(
    saved: Row,
    grad_output: Row,
    grad_hidden: Row,
    grad_cell: Row,
    grad_step: Row,
    grad_gates: Row,
    grad_bias: Row,
) -> None:
    i, f, g, o, tanh_c, c_previous = (saved[part] for part in range(6))
    dh = grad_hidden[0] + grad_output[0]
    dc = grad_cell[0] + dh * o * (1 - tanh_c * tanh_c)
    grad_cell[0] = dc * f
    di = dc * g * i * (1 - i)
    df = dc * f * c_previous * (1 - f)
    dg = dc * i * (1 - g * g)
    do = dh * tanh_c * o * (1 - o)
    for gate, gradient in enumerate([di, df, dg, do]):
        grad_step[gate] = grad_gates[gate] = gradient
        grad_bias[gate] += gradient


def _lambert(terms: int) -> list[list[float]]:
    """Return tanh(x) / x as the coefficients of a numerator and a denominator in x².

    It is Lambert's continued fraction, 1 / (1 + x² / (3 + x² / (5 + ...))).
    """
    numerator, denominator = Polynomial([0]), Polynomial([1])
    for odd in range(2 * terms - 1, 0, -2):
        numerator, denominator = denominator, odd * denominator + Polynomial([0, 1]) * numerator
    scale = denominator.coef[0]
    return [(p.coef[::-1] / scale).tolist() for p in (numerator, denominator)]


_NUMERATOR, _DENOMINATOR = _lambert(13)


def _tanh(x: Vector) -> Vector:
    """Return tanh to about float32's precision."""
    x = x.clip(8)
    square = x * x
    return x * _polynomial(_NUMERATOR, square) / _polynomial(_DENOMINATOR, square)


def _sigmoid(x: Vector) -> Vector:
    return _tanh(x * 0.5) * 0.5 + 0.5


def _polynomial(coefficients: Sequence[float], x: Vector) -> Vector:
    value = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        value = value * x + coefficient
    return value
