"""Quantised inference: products of int8 matrices, and an LSTM with int8 weights and states.

Both sides hold integers of 8 bits, or of 7, and a scale. The left side's integers, its codes, are
stored plus a zero point, since x86 multiplies unsigned by signed bytes. Neighbours along the summed
axis share an int32, so the tiles are those of any other product. The sums are exact, and so the
same on every processor.

VNNI multiplies four bytes in each int32. So does AVX2, but it adds the products in an int16, which
only those of 7 bits cannot overflow. Any other case takes two int16 in each int32, and more time.

The input's part of a gate's pre-activation is an int16, in units of `STEP`. The pre-activations of
the three sigmoid gates are halved beforehand, since sigmoid(x) = (1 + tanh(x / 2)) / 2.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from nertagger.kernels.arrays import (
    Float32Array,
    Integers,
    longest_first,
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
)
from nertagger.kernels.vectors import Row, Vector, elementwise, prefetch, widest_vectors

_VNNI_BITS = 512 if has_cpu_feature("avx512vnni") else 256 if has_cpu_feature("avxvnni") else 0
_HAS_ONLY_AVX2 = has_cpu_feature("avx2") and not (_VNNI_BITS or has_cpu_feature("avx512f"))

STEP = 1 / 512
# The hidden size is padded, with zero weights, to a multiple of this.
_UNITS = 16
_INT16_IN_LINE = 32  # of the cache
_GATE_SCALES = np.array([0.5, 0.5, 1, 0.5], np.float32)


class Coding(NamedTuple):
    """How integers of so many bits are stored on this processor."""

    max_code: int
    zero_point: int
    in_bytes: bool

    @classmethod
    def of(cls, bits: Literal[7, 8]) -> "Coding":
        in_bytes = bool(_VNNI_BITS) or (_HAS_ONLY_AVX2 and bits == 7)
        return cls(2 ** (bits - 1) - 1, 2 ** (bits - 1), in_bytes)

    @property
    def code_type(self) -> type:
        return np.uint8 if self.in_bytes else np.int16

    @property
    def weight_type(self) -> type:
        return np.int8 if self.in_bytes else np.int16


class Quantised(NamedTuple):
    """A matrix as the right side of a product. A column is `scales * sum + offsets`."""

    blocks: np.ndarray  # [block, some rows, column] of int32
    scales: Float32Array  # [block * column]
    offsets: Float32Array  # [block * column]: they cancel the left side's zero point
    rows: int
    columns: int
    coding: Coding


def quantise(right: Float32Array, coding: Coding) -> Quantised:
    """Return the matrix in integers, with a scale for each column."""
    rows, columns = right.shape
    width = -(-columns // COLUMNS) * COLUMNS
    scales = np.ones(width, np.float32)
    numbers: np.ndarray = np.zeros((width, _padded_depth(rows, coding)), coding.weight_type)
    scales[:columns] = np.maximum(abs(right).max(0) / coding.max_code, 1e-30)
    numbers[:columns, :rows] = np.rint(right / scales[:columns]).T
    offsets = -coding.zero_point * scales * numbers.sum(1).astype(np.float32)
    return Quantised(blocks_of(numbers.view(np.int32).T), scales, offsets, rows, columns, coding)


def _padded_depth(size: int, coding: Coding) -> int:
    """Return the length of a summed axis, rounded up to what a tile takes in one step."""
    step = 8 if coding.in_bytes else 2
    return -(-size // step) * step


def encode(values: Float32Array, coding: Coding) -> tuple[np.ndarray, Float32Array]:
    """Return the codes of a matrix, and a scale for each row: dynamic quantisation."""
    require(values, np.float32, None, None)
    rows, size = values.shape
    codes: np.ndarray = np.empty((rows, _padded_depth(size, coding)), coding.code_type)
    codes[:, size:] = coding.zero_point
    scales = np.empty(rows, np.float32)
    _encode(values, coding.max_code, coding.zero_point, codes, scales)
    return codes, scales


def product(
    codes: np.ndarray,
    scales: Float32Array,
    right: Quantised,
    bias: Float32Array,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Return `scales * codes @ right + bias`: in float32, or rounded into an int16 `out`."""
    coding = right.coding
    require(codes, coding.code_type, len(codes), _padded_depth(right.rows, coding))
    require(scales, np.float32, len(codes))
    require(bias, np.float32, right.columns)
    if out is None:
        out = np.empty((len(codes), right.columns), np.float32)
    else:
        require(out, np.int16, len(codes), right.columns)
    _product(codes, scales, right.blocks, right.scales, right.offsets, bias, out)
    return out


@compiled
def _encode(
    values: Float32Array, max_code: int, zero_point: int, codes: np.ndarray, scales: Float32Array
) -> None:
    widest_vectors()
    # Without their signs, floats are ordered as their bits are, and integers' maxima vectorise.
    bits = values.view(np.int32)
    largest = scales.view(np.int32)
    for row in range(len(values)):
        peak = np.int32(1 << 23)  # The least normal float.
        for k in range(values.shape[1]):
            peak = max(peak, np.int32(bits[row, k] & 0x7FFFFFFF))
        largest[row] = peak
        scale = max(scales[row], np.float32(1e-30)) / np.float32(max_code)
        scales[row] = scale
        factor = np.float32(1) / scale
        for k in range(values.shape[1]):
            codes[row, k] = np.int32(values[row, k] * factor + np.float32(zero_point + 0.5))


@compiled
def _product(
    codes: np.ndarray,
    row_scales: Float32Array,
    blocks: np.ndarray,
    scales: Float32Array,
    offsets: Float32Array,
    bias: Float32Array,
    out: np.ndarray,
) -> None:
    widest_vectors()
    left = codes.view(np.int32)
    sums = np.empty((min(GROUP, len(left)), len(scales)), np.int32)
    for first in range(0, len(left), GROUP):
        _multiply(left[first : first + GROUP], blocks, sums, codes.itemsize == 1)
        for row in range(min(GROUP, len(left) - first)):
            factor = row_scales[first + row]
            for k in range(len(bias)):
                value = (np.float32(sums[row, k]) * scales[k] + offsets[k]) * factor + bias[k]
                if out.itemsize == 2:
                    out[first + row, k] = np.int32(_clip(np.rint(value), np.float32(2**15 - 1)))
                else:
                    out[first + row, k] = value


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


def _add_small_bytes(builder: Any, total: Any, *operands: Any) -> Any:
    """Emit AVX2's products of bytes for two int32 of each side, on both halves of a tile."""
    int8, int16, int32 = (ir.VectorType(ir.IntType(bits), 256 // bits) for bits in (8, 16, 32))

    def call(name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        return builder.call(function, arguments)

    halves = []
    for half in range(8), range(8, 16):
        a, b, c, d = (builder.bitcast(_lanes(builder, v, v, half), int8) for v in operands)
        pairs = (call("llvm.x86.avx2.pmadd.ub.sw", int16, *sides) for sides in ((a, b), (c, d)))
        halves.append(call("llvm.x86.avx2.pmadd.wd", int32, builder.add(*pairs), int16(1)))
    return builder.add(total, _lanes(builder, halves[0], halves[1], range(COLUMNS)))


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


_multiply_pairs = _multiply_bytes = multiplier(_add_bytes if _VNNI_BITS else _add_pairs)
if _HAS_ONLY_AVX2:
    _multiply_bytes = multiplier(_add_small_bytes, depth=2)


@helper
def _multiply(left: np.ndarray, blocks: np.ndarray, sums: np.ndarray, in_bytes: bool) -> None:
    if in_bytes:
        _multiply_bytes(left, blocks, sums)
    else:
        _multiply_pairs(left, blocks, sums)


class Recurrence(NamedTuple):
    """The quantised hidden-to-hidden weights of an LSTM layer."""

    blocks: np.ndarray  # [direction, ...]
    scales: Float32Array  # [direction, gate, unit]: from a product's sum to the gate's
    offsets: Float32Array  # [direction, gate, unit]
    first_sums: np.ndarray  # [direction, gate * unit]: the product of a state of zeros
    to_code: Float32Array  # [1, 2 * unit]: what twice a state is multiplied by, and what is added
    coding: Coding


def padded_size(size: int) -> int:
    return -(-size // _UNITS) * _UNITS


def to_gate_layout(weights: Float32Array) -> Float32Array:
    """Return torch's weights [gate * unit, ...] with padded units and halved sigmoid gates."""
    gates = weights.reshape(4, len(weights) // 4, -1) * _GATE_SCALES[:, None, None]
    missing = padded_size(gates.shape[1]) - gates.shape[1]
    return np.pad(gates, [(0, 0), (0, missing), (0, 0)]).reshape(-1, gates.shape[2])


def pack(weights: Sequence[Float32Array], coding: Coding) -> Recurrence:
    """Return each direction's `weight_hh` [gate * unit, unit], quantised for `lstm`."""
    size = padded_size(weights[0].shape[1])
    directions = []
    for weight in weights:
        padded = np.pad(to_gate_layout(weight), [(0, 0), (0, size - weight.shape[1])])
        directions.append(quantise(padded.T / np.float32(coding.max_code), coding))
    blocks = aligned_zeros((len(directions), *directions[0].blocks.shape), np.int32)
    blocks[:] = [direction.blocks for direction in directions]
    scales = np.array([direction.scales for direction in directions]).reshape(-1, 4, size)
    offsets = np.array([direction.offsets for direction in directions]).reshape(-1, 4, size)
    numbers: np.ndarray = blocks.view(coding.weight_type).reshape(*blocks.shape, -1)
    first_sums = coding.zero_point * numbers.sum((2, 4), np.int32).reshape(len(blocks), -1)
    to_code = np.array([[coding.max_code / 2, coding.zero_point + 0.5]], np.float32).repeat(size, 1)
    return Recurrence(blocks, scales, offsets, first_sums, to_code, coding)


def lstm(
    projected: np.ndarray,  # [form, direction * gate * unit] in steps: the input's part, with bias
    forms: Integers,  # [token]: each token's row of those
    lengths: Integers,
    recurrence: Recurrence,
) -> np.ndarray:
    """Return the hidden states [token, direction * unit], as codes of scale 1 / `max_code`."""
    directions, _, size = recurrence.scales.shape
    require(projected, np.int16, len(projected), recurrence.scales.size)
    require_indices(forms, len(projected), len(forms))
    require_lengths(lengths, len(forms))
    weights = recurrence[:-1]
    codes: np.ndarray = np.empty((len(forms), directions * size), recurrence.coding.code_type)
    order = longest_first(lengths)
    _lstm(projected, forms, lengths, order, *weights, codes)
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
    first_sums: np.ndarray,
    to_code: Float32Array,
    codes: np.ndarray,
) -> None:
    widest_vectors()
    directions, _, size = scales.shape
    gates = 4 * size
    firsts = np.zeros(len(lengths), np.int64)
    for sentence in range(1, len(lengths)):
        firsts[sentence] = firsts[sentence - 1] + lengths[sentence - 1]
    group_size = min(GROUP, len(lengths))
    hidden = np.empty((group_size, size), codes.dtype)
    cells = np.empty((group_size, size), np.float32)
    sums = np.empty((group_size, gates), np.int32)
    left = hidden.view(np.int32)
    from_input = projected.reshape(-1, gates)
    matrices = (
        sums,
        scales.reshape(-1, gates),
        offsets.reshape(-1, gates),
        from_input,
        to_code,
        cells,
        hidden,
        codes.reshape(-1, size),
    )
    for side in range(directions):  # 0 reads forwards, and 1 backwards.
        weights = blocks[side]
        for group in range(0, len(lengths), GROUP):
            active = min(GROUP, len(lengths) - group)
            for row in range(active):
                for k in range(size):
                    cells[row, k] = 0
                for k in range(gates):
                    sums[row, k] = first_sums[side, k]
            for time in range(lengths[order[group]]):
                while lengths[order[group + active - 1]] <= time:
                    active -= 1
                if time:
                    _multiply(left[:active], weights, sums, codes.itemsize == 1)
                for row in range(active):
                    sentence = order[group + row]
                    position = lengths[sentence] - 1 - time if side else time
                    token = firsts[sentence] + position
                    if time + 1 < lengths[sentence]:
                        following = forms[token - 1 if side else token + 1] * directions + side
                        for k in range(0, gates, _INT16_IN_LINE):
                            prefetch(from_input, following, k)
                    source = forms[token] * directions + side
                    target = token * directions + side
                    _lstm_step(matrices, (row, side, side, source, 0, row, row, target), size)


@elementwise
def _lstm_step(
    sums: Row,
    scales: Row,
    offsets: Row,
    from_input: Row,
    to_code: Row,
    cell: Row,
    hidden: Row,
    output: Row,
) -> None:
    """Update the cell, and write the new hidden state's codes to `hidden` and `output`.

    Division is slow, so each tanh stays a numerator and a denominator, and they share divisions.
    """

    def gate(n: int) -> tuple[Vector, Vector]:
        return _tanh(sums[n] * scales[n] + offsets[n] + from_input[n] * STEP)

    i, i_den = gate(0)
    f, f_den = gate(1)
    g, g_den = gate(2)
    ig_den = i_den * g_den
    c = ((f + f_den) * cell[0] * ig_den + (i + i_den) * g * f_den) / (f_den * ig_den * 2)
    cell[0] = c
    o, o_den = gate(3)
    tanh_c, c_den = _tanh(c)
    h = (o + o_den) * tanh_c / (o_den * c_den)
    hidden[0] = output[0] = h * to_code[0] + to_code[1]


def _tanh(x: Vector) -> tuple[Vector, Vector]:
    """Return tanh's [5/4] Padé approximant as a fraction. Its error is at most 1/6 of a code."""
    x = x.clip(3.6467)  # Where it reaches 1.
    square = x * x
    return x * ((square + 105) * square + 945), (square * 15 + 420) * square + 945
