"""Products of int8 matrices, and an LSTM layer for tagging whose weights and states are int8.

Both sides hold whole numbers from -127 to 127 and a scale. The left side's numbers, its codes, are
stored plus `ZERO`, since x86 multiplies unsigned by signed bytes. Neighbours along the summed axis
share an int32, so the tiles are those of any other product. With VNNI that is four bytes, and
elsewhere two int16. The sums are exact, and so the same on every processor.

A gate's sum is a whole number of `STEP`s where it comes from the input. The sums of the three
gates under a sigmoid are halved beforehand, since sigmoid(x) = (1 + tanh(x / 2)) / 2.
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
from nertagger.kernels.products import COLUMNS, GROUP, aligned_zeros, blocks_of, multiplier
from nertagger.kernels.tiles import has, widest_vectors

LARGEST, ZERO = 127, 128

_VNNI_BITS = 512 if has("avx512vnni") else 256 if has("avxvnni") else 0
CODE, _WEIGHT = (np.uint8, np.int8) if _VNNI_BITS else (np.int16, np.int16)
DEPTH = 4 // np.dtype(CODE).itemsize

STEP = np.float32(1 / 512)
# Units are added, with weights of zero, up to a multiple of this.
_UNITS = 16
_HALVED = np.array([0.5, 0.5, 1, 0.5], np.float32)


class Quantised(NamedTuple):
    """A matrix as the right side of a product. A column is `scales * sum + offsets`."""

    blocks: np.ndarray  # [block, row / DEPTH, column] of int32
    scales: Float32Array  # [block * column]
    offsets: Float32Array  # They take `ZERO` out again.
    rows: int
    columns: int


def quantise(right: Float32Array) -> Quantised:
    """Each column gets a scale of its own."""
    rows, columns = right.shape
    width, depth = -(-columns // COLUMNS) * COLUMNS, -(-rows // DEPTH)
    scales, numbers = np.ones(width, np.float32), np.zeros((width, depth * DEPTH), _WEIGHT)
    scales[:columns] = np.maximum(abs(right).max(0) / LARGEST, 1e-30)
    numbers[:columns, :rows] = np.rint(right / scales[:columns]).T
    offsets = -ZERO * scales * numbers.sum(1).astype(np.float32)
    return Quantised(blocks_of(numbers.view(np.int32).T), scales, offsets, rows, columns)


def encode(values: Float32Array) -> tuple[np.ndarray, Float32Array]:
    """The codes of a matrix, and a scale for each of its rows."""
    require(values, np.float32, None, None)
    codes = np.full((len(values), -(-values.shape[1] // DEPTH) * DEPTH), ZERO, CODE)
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
    """`scales * codes @ right + bias`, in float32 or else rounded and clipped to int16."""
    require(codes, CODE, len(codes), right.blocks.shape[1] * DEPTH)
    require(scales, np.float32, len(codes))
    require(bias, np.float32, right.columns)
    out: np.ndarray = np.empty((len(codes), right.columns), dtype)
    limit = np.float32(math.inf if dtype is np.float32 else 2**15 - 1)
    _product(codes.view(np.int32), scales, *right[:3], bias, limit, out)
    return out


@compiled
def _encode(values: Float32Array, codes: np.ndarray, scales: Float32Array) -> None:
    widest_vectors()
    # Without their signs, floats are ordered as their bits are, and integers' maxima vectorise.
    bits, largest = values.view(np.int32), scales.view(np.int32)
    for row in range(len(values)):
        peak = np.int32(1 << 23)  # The least normal float.
        for k in range(values.shape[1]):
            peak = max(peak, np.int32(bits[row, k] & 0x7FFFFFFF))
        largest[row] = peak
        scales[row] = scale = max(scales[row], np.float32(1e-30)) / np.float32(LARGEST)
        factor = np.float32(1) / scale
        for k in range(values.shape[1]):
            codes[row, k] = np.int32(values[row, k] * factor + np.float32(ZERO + 0.5))


@compiled
def _product(
    left: np.ndarray,
    factors: Float32Array,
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
        multiply(left[first : first + GROUP], blocks, sums)
        for row in range(min(GROUP, len(left) - first)):
            factor, target = factors[first + row], out[first + row]
            for k in range(len(bias)):
                value = (np.float32(sums[row, k]) * scales[k] + offsets[k]) * factor + bias[k]
                value = value if math.isinf(limit) else np.rint(value)
                target[k] = clipped(value, limit)


@helper
def clipped(value: np.float32, limit: np.float32) -> np.float32:
    value = limit if value > limit else value
    return -limit if value < -limit else value


def _add_bytes(builder: Any, total: Any, codes: Any, weights: Any) -> Any:
    """VNNI's dot product, on as many of its own vectors as a tile is wide."""
    lanes = _VNNI_BITS // 32
    native = ir.VectorType(ir.IntType(32), lanes)
    name, kind = f"llvm.x86.avx512.vpdpbusd.{_VNNI_BITS}", ir.FunctionType(native, [native] * 3)
    dot, parts = cgutils.get_or_insert_function(builder.module, kind, name), []
    for first in range(0, COLUMNS, lanes):
        own = range(first, first + lanes)
        parts.append(
            builder.call(dot, [_lanes(builder, v, v, own) for v in (total, codes, weights)])
        )
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [_lanes(builder, a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _add_pairs(builder: Any, total: Any, codes: Any, weights: Any) -> Any:
    """In plain arithmetic, which LLVM turns into SSE2's, AVX2's or NEON's multiply-and-add."""
    narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * COLUMNS) for bits in (16, 32))
    products = builder.mul(
        *(builder.sext(builder.bitcast(v, narrow), wide) for v in (codes, weights))
    )
    even, odd = (_lanes(builder, products, products, range(n, 2 * COLUMNS, 2)) for n in (0, 1))
    return builder.add(total, builder.add(even, odd))


def _lanes(builder: Any, first: Any, second: Any, lanes: range) -> Any:
    chosen = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, chosen)


multiply = multiplier(_add_bytes if _VNNI_BITS else _add_pairs)


class Recurrence(NamedTuple):
    blocks: np.ndarray  # [direction, ...]
    scales: Float32Array  # [direction, gate, unit]: from a product's sum to the gate's
    offsets: Float32Array  # [direction, gate, unit]


def padded_size(size: int) -> int:
    return -(-size // _UNITS) * _UNITS


def by_gate(weights: Float32Array) -> Float32Array:
    """[gate * unit, ...] in torch's layout as [gate * unit, column] in this one."""
    gates = weights.reshape(4, len(weights) // 4, -1) * _HALVED[:, None, None]
    missing = padded_size(gates.shape[1]) - gates.shape[1]
    return np.pad(gates, [(0, 0), (0, missing), (0, 0)]).reshape(-1, gates.shape[2])


def pack(weights: Sequence[Float32Array]) -> Recurrence:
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
    scales: Float32Array,
    offsets: Float32Array,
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
