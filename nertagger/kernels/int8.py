"""Quantised inference: products of int8 matrices, and an LSTM with int8 weights and states.

Both sides hold integers from -127 to 127 and a scale. The left side's integers, its codes, are
stored plus `ZERO_POINT`, since x86 multiplies unsigned by signed bytes. Neighbours along the summed
axis share an int32, so the tiles are those of any other product. With VNNI that is four bytes, and
elsewhere two int16. The sums are exact, and so the same on every processor.

The input's part of a gate's pre-activation is an int16, in units of `STEP`. The pre-activations of
the three sigmoid gates are halved beforehand, since sigmoid(x) = (1 + tanh(x / 2)) / 2.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from nertagger.kernels.arrays import (
    Float32Array,
    Integers,
    require,
    require_indices,
    require_lengths,
)
from nertagger.kernels.compiling import compiled, helper
from nertagger.kernels.products import (
    COLUMNS,
    GROUP,
    aligned_zeros,
    blocks_of,
    has_cpu_feature,
    multiplier,
    widest_vectors,
)

MAX_CODE = 127
ZERO_POINT = 128

_VNNI_BITS = 512 if has_cpu_feature("avx512vnni") else 256 if has_cpu_feature("avxvnni") else 0
CODE, _WEIGHT = (np.uint8, np.int8) if _VNNI_BITS else (np.int16, np.int16)
DEPTH = 4 // np.dtype(CODE).itemsize

STEP = np.float32(1 / 512)
# The hidden size is padded, with zero weights, to a multiple of this.
_UNITS = 16
_GATE_SCALES = np.array([0.5, 0.5, 1, 0.5], np.float32)


class Quantised(NamedTuple):
    """A matrix as the right side of a product. A column is `scales * sum + offsets`."""

    blocks: np.ndarray  # [block, row / DEPTH, column] of int32
    scales: Float32Array  # [block * column]
    offsets: Float32Array  # [block * column]: they cancel the left side's zero point
    rows: int
    columns: int


def quantise(right: Float32Array) -> Quantised:
    """Return the matrix in int8, with a scale for each column."""
    rows, columns = right.shape
    width = -(-columns // COLUMNS) * COLUMNS
    depth = -(-rows // DEPTH)
    scales = np.ones(width, np.float32)
    numbers = np.zeros((width, depth * DEPTH), _WEIGHT)
    scales[:columns] = np.maximum(abs(right).max(0) / MAX_CODE, 1e-30)
    numbers[:columns, :rows] = np.rint(right / scales[:columns]).T
    offsets = -ZERO_POINT * scales * numbers.sum(1).astype(np.float32)
    return Quantised(blocks_of(numbers.view(np.int32).T), scales, offsets, rows, columns)


def encode(values: Float32Array) -> tuple[np.ndarray, Float32Array]:
    """Return the codes of a matrix, and a scale for each row: dynamic quantisation."""
    require(values, np.float32, None, None)
    codes = np.full((len(values), -(-values.shape[1] // DEPTH) * DEPTH), ZERO_POINT, CODE)
    scales = np.empty(len(values), np.float32)
    _encode(values, codes, scales)
    return codes, scales


def product(
    codes: np.ndarray,
    scales: Float32Array,
    right: Quantised,
    bias: Float32Array,
    dtype: type = np.float32,
) -> np.ndarray:
    """Return `scales * codes @ right + bias`, in float32 or else rounded and clipped to int16."""
    require(codes, CODE, len(codes), right.blocks.shape[1] * DEPTH)
    require(scales, np.float32, len(codes))
    require(bias, np.float32, right.columns)
    out: np.ndarray = np.empty((len(codes), right.columns), dtype)
    limit = np.float32(math.inf if dtype is np.float32 else 2**15 - 1)
    _product(
        left=codes.view(np.int32),
        row_scales=scales,
        blocks=right.blocks,
        scales=right.scales,
        offsets=right.offsets,
        bias=bias,
        limit=limit,
        out=out,
    )
    return out


@compiled
def _encode(values: Float32Array, codes: np.ndarray, scales: Float32Array) -> None:
    widest_vectors()
    # Without their signs, floats are ordered as their bits are, and integers' maxima vectorise.
    bits = values.view(np.int32)
    largest = scales.view(np.int32)
    for row in range(len(values)):
        peak = np.int32(1 << 23)  # The least normal float.
        for k in range(values.shape[1]):
            peak = max(peak, np.int32(bits[row, k] & 0x7FFFFFFF))
        largest[row] = peak
        scale = max(scales[row], np.float32(1e-30)) / np.float32(MAX_CODE)
        scales[row] = scale
        factor = np.float32(1) / scale
        for k in range(values.shape[1]):
            codes[row, k] = np.int32(values[row, k] * factor + np.float32(ZERO_POINT + 0.5))


@compiled
def _product(
    left: np.ndarray,
    row_scales: Float32Array,
    blocks: np.ndarray,
    scales: Float32Array,
    offsets: Float32Array,
    bias: Float32Array,
    limit: np.float32,
    out: np.ndarray,
) -> None:
    widest_vectors()
    sums = np.empty((GROUP, len(scales)), np.int32)
    for first in range(0, len(left), GROUP):
        _multiply(left[first : first + GROUP], blocks, sums)
        for row in range(min(GROUP, len(left) - first)):
            factor = row_scales[first + row]
            target = out[first + row]
            for k in range(len(bias)):
                value = (np.float32(sums[row, k]) * scales[k] + offsets[k]) * factor + bias[k]
                if not math.isinf(limit):
                    value = np.rint(value)
                target[k] = _clip(value, limit)


@helper
def _clip(value: np.float32, limit: np.float32) -> np.float32:
    value = limit if value > limit else value
    return -limit if value < -limit else value


def _add_bytes(builder: Any, total: Any, codes: Any, weights: Any) -> Any:
    """Emit VNNI's dot product, on as many native vectors as a tile is wide."""
    lanes = _VNNI_BITS // 32
    native = ir.VectorType(ir.IntType(32), lanes)
    name = f"llvm.x86.avx512.vpdpbusd.{_VNNI_BITS}"
    signature = ir.FunctionType(native, [native] * 3)
    dot = cgutils.get_or_insert_function(builder.module, signature, name)
    parts = []
    for first in range(0, COLUMNS, lanes):
        chosen = range(first, first + lanes)
        operands = [_lanes(builder, vector, vector, chosen) for vector in (total, codes, weights)]
        parts.append(builder.call(dot, operands))
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [_lanes(builder, a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _add_pairs(builder: Any, total: Any, codes: Any, weights: Any) -> Any:
    """Emit plain arithmetic, which LLVM turns into SSE2's, AVX2's or NEON's multiply-add."""
    narrow = ir.VectorType(ir.IntType(16), 2 * COLUMNS)
    wide = ir.VectorType(ir.IntType(32), 2 * COLUMNS)
    codes = builder.sext(builder.bitcast(codes, narrow), wide)
    weights = builder.sext(builder.bitcast(weights, narrow), wide)
    products = builder.mul(codes, weights)
    even = _lanes(builder, products, products, range(0, 2 * COLUMNS, 2))
    odd = _lanes(builder, products, products, range(1, 2 * COLUMNS, 2))
    return builder.add(total, builder.add(even, odd))


def _lanes(builder: Any, first: Any, second: Any, lanes: range) -> Any:
    chosen = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, chosen)


_multiply = multiplier(_add_bytes if _VNNI_BITS else _add_pairs)


class Recurrence(NamedTuple):
    """The quantised hidden-to-hidden weights of an LSTM layer."""

    blocks: np.ndarray  # [direction, ...]
    scales: Float32Array  # [direction, gate, unit]: from a product's sum to the gate's
    offsets: Float32Array  # [direction, gate, unit]


def padded_size(size: int) -> int:
    return -(-size // _UNITS) * _UNITS


def to_gate_layout(weights: Float32Array) -> Float32Array:
    """Return torch's weights [gate * unit, ...] with padded units and halved sigmoid gates."""
    gates = weights.reshape(4, len(weights) // 4, -1) * _GATE_SCALES[:, None, None]
    missing = padded_size(gates.shape[1]) - gates.shape[1]
    return np.pad(gates, [(0, 0), (0, missing), (0, 0)]).reshape(-1, gates.shape[2])


def pack(weights: Sequence[Float32Array]) -> Recurrence:
    """Return each direction's `weight_hh` [gate * unit, unit], quantised for `lstm`."""
    size = padded_size(weights[0].shape[1])
    directions = []
    for weight in weights:
        padded = np.pad(to_gate_layout(weight), [(0, 0), (0, size - weight.shape[1])])
        directions.append(quantise(padded.T / np.float32(MAX_CODE)))
    blocks = aligned_zeros((len(directions), *directions[0].blocks.shape), np.int32)
    blocks[:] = [direction.blocks for direction in directions]
    scales = np.array([direction.scales for direction in directions]).reshape(-1, 4, size)
    offsets = np.array([direction.offsets for direction in directions]).reshape(-1, 4, size)
    return Recurrence(blocks, scales, offsets)


def lstm(
    projected: np.ndarray,  # [form, direction * gate * unit] in steps: the input's part, with bias
    forms: Integers,  # [token]: each token's row of those
    lengths: Integers,
    recurrence: Recurrence,
) -> np.ndarray:
    """Return the hidden states [token, direction * unit], as codes of scale 1 / MAX_CODE."""
    directions, _, size = recurrence.scales.shape
    require(projected, np.int16, len(projected), recurrence.scales.size)
    require_indices(forms, len(projected), len(forms))
    require_lengths(lengths, len(forms))
    codes = np.empty((len(forms), directions * size), CODE)
    order = (-lengths).argsort(kind="stable")
    _lstm(projected, forms, lengths, order, *recurrence, codes)
    return codes


@compiled
def _lstm(
    projected: np.ndarray,
    forms: Integers,
    lengths: Integers,
    order: Integers,
    blocks: np.ndarray,
    scales: Float32Array,
    offsets: Float32Array,
    codes: np.ndarray,
) -> None:
    widest_vectors()
    directions, _, size = scales.shape
    x = projected.reshape(len(projected), directions, 4, size)
    out = codes.reshape(len(codes), directions, size)
    firsts = np.zeros(len(lengths), np.int64)
    for sentence in range(1, len(lengths)):
        firsts[sentence] = firsts[sentence - 1] + lengths[sentence - 1]
    hidden = np.empty((GROUP, size), CODE)
    cells = np.empty((GROUP, size), np.float32)
    products = np.empty((GROUP, 4 * size), np.int32)
    left = hidden.view(np.int32)
    sums = products.reshape(GROUP, 4, size)
    for side in range(directions):  # 0 reads forwards, and 1 backwards.
        scale = scales[side]
        offset = offsets[side]
        for group in range(0, len(lengths), GROUP):
            active = min(GROUP, len(lengths) - group)
            for row in range(active):
                for k in range(size):
                    hidden[row, k] = ZERO_POINT
                    cells[row, k] = 0
            for time in range(lengths[order[group]]):
                while lengths[order[group + active - 1]] <= time:
                    active -= 1
                _multiply(left[:active], blocks[side], products)
                for row in range(active):
                    sentence = order[group + row]
                    position = lengths[sentence] - 1 - time if side else time
                    token = firsts[sentence] + position
                    form = forms[token]
                    for k in range(size):
                        i = _gate(sums[row, 0, k], scale[0, k], offset[0, k], x[form, side, 0, k])
                        f = _gate(sums[row, 1, k], scale[1, k], offset[1, k], x[form, side, 1, k])
                        g = _gate(sums[row, 2, k], scale[2, k], offset[2, k], x[form, side, 2, k])
                        o = _gate(sums[row, 3, k], scale[3, k], offset[3, k], x[form, side, 3, k])
                        cells[row, k], hidden[row, k] = _lstm_cell(i, f, g, o, cells[row, k])
                    for k in range(size):
                        out[token, side, k] = hidden[row, k]


@helper
def _gate(product: int, scale: np.float32, offset: np.float32, from_input: int) -> np.float32:
    """Return a gate's pre-activation, from the recurrent product and the input's part."""
    return np.float32(product) * scale + offset + np.float32(from_input) * STEP


@helper
def _lstm_cell(
    i: np.float32, f: np.float32, g: np.float32, o: np.float32, c: np.float32
) -> tuple[np.float32, np.int32]:
    """Return the new cell state, and the hidden state's code.

    Division is slow, so each tanh stays a numerator and a denominator, and they share divisions.
    """
    i, i_den = _tanh(i)
    f, f_den = _tanh(f)
    g, g_den = _tanh(g)
    o, o_den = _tanh(o)
    ig_den = i_den * g_den
    numerator = (f + f_den) * c * ig_den + (i + i_den) * g * f_den
    c = numerator / (np.float32(2) * f_den * ig_den)
    tanh_c, c_den = _tanh(c)
    h = (o + o_den) * tanh_c / (o_den * c_den)
    return c, np.int32(h * np.float32(MAX_CODE / 2) + np.float32(ZERO_POINT + 0.5))


@helper
def _tanh(x: np.float32) -> tuple[np.float32, np.float32]:
    """Return tanh's [5/4] Padé approximant as a fraction. Its error is at most 1/6 of a code."""
    x = _clip(x, np.float32(3.6467))  # Where it reaches 1.
    square = x * x
    numerator = x * ((square + np.float32(105)) * square + np.float32(945))
    denominator = (np.float32(15) * square + np.float32(420)) * square + np.float32(945)
    return numerator, denominator
