"""Products of int8 matrices, on the processor's integer dot product where it has one.

Both sides hold whole numbers from -127 to 127 and a scale. The left side's numbers, its codes, are
stored plus `ZERO`, since x86 multiplies unsigned by signed bytes. Neighbours along the summed axis
share an int32, so the tiles are those of any other product. With VNNI that is four bytes, and
elsewhere two int16. The sums are exact, and so the same on every processor.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from nertagger.kernels.arrays import Singles, require
from nertagger.kernels.compiling import compiled, helper
from nertagger.kernels.products import COLUMNS, GROUP, blocks_of, multiplier
from nertagger.kernels.tiles import has, widest_vectors

LARGEST, ZERO = 127, 128

_VNNI_BITS = 512 if has("avx512vnni") else 256 if has("avxvnni") else 0
CODE, _WEIGHT = (np.uint8, np.int8) if _VNNI_BITS else (np.int16, np.int16)
DEPTH = 4 // np.dtype(CODE).itemsize


class Quantised(NamedTuple):
    """A matrix as the right side of a product. A column is `scales * sum + offsets`."""

    blocks: np.ndarray  # [block, row / DEPTH, column] of int32
    scales: Singles  # [block * column]
    offsets: Singles  # They take `ZERO` out again.
    rows: int
    columns: int


def quantise(right: Singles) -> Quantised:
    """Each column gets a scale of its own."""
    rows, columns = right.shape
    width, depth = -(-columns // COLUMNS) * COLUMNS, -(-rows // DEPTH)
    scales, numbers = np.ones(width, np.float32), np.zeros((width, depth * DEPTH), _WEIGHT)
    scales[:columns] = np.maximum(abs(right).max(0) / LARGEST, 1e-30)
    numbers[:columns, :rows] = np.rint(right / scales[:columns]).T
    offsets = -ZERO * scales * numbers.sum(1).astype(np.float32)
    return Quantised(blocks_of(numbers.view(np.int32).T), scales, offsets, rows, columns)


def encode(values: Singles) -> tuple[np.ndarray, Singles]:
    """The codes of a matrix, and a scale for each of its rows."""
    require(values, np.float32, None, None)
    codes = np.full((len(values), -(-values.shape[1] // DEPTH) * DEPTH), ZERO, CODE)
    scales = np.empty(len(values), np.float32)
    _encode(values, codes, scales)
    return codes, scales


def product(
    codes: np.ndarray, scales: Singles, right: Quantised, bias: Singles, dtype: type = np.float32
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
def _encode(values: Singles, codes: np.ndarray, scales: Singles) -> None:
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
    factors: Singles,
    blocks: np.ndarray,
    scales: Singles,
    offsets: Singles,
    bias: Singles,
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
