"""Matrix products whose right side is packed once and used many times, and their innermost tile.

Numba's own loops keep their totals in memory and are three times slower. These compile to whatever
SIMD the processor has. BLAS has no max-plus product, and is slow to call on a few rows.

Each row of a result is computed on its own, so it never depends on the other rows.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from nertagger.kernels.arrays import Float32Array, require
from nertagger.kernels.compiling import compiled, helper

Step = Callable[..., Any]
"""Emits a tile's new total from a builder, the total, and pairs of left and right values."""

# A tile fills most of the processor's vector registers.
ROWS = 6


def has_cpu_feature(feature: str) -> bool:
    """Return whether the CPU that Numba compiles for has this feature, by LLVM's name for it."""
    features = config.CPU_FEATURES
    if features is None:
        features = get_host_cpu_features()  # Without AVX, where Numba distrusts the machine's.
    return f"+{feature}" in features.split(",")


def tile(identity: float, step: Step, height: int, width: int, depth: int = 1) -> Any:
    """Return an intrinsic that fills a tile of `out` by folding `step` over the rows of `right`.

    It takes the three matrices, the tile's first row, and its first column in `right` and in `out`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array_types = signature.args[:3]
        row, column, out_column = arguments[3:]
        scalar_type = context.get_value_type(array_types[0].dtype)
        vector_type = ir.VectorType(scalar_type, width)
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), width), None)
        left, right, out = (
            (array_type, context.make_array(array_type)(context, builder, value))
            for array_type, value in zip(array_types, arguments, strict=False)
        )

        def pointer(array: Any, i: Any, j: Any, to: Any = vector_type) -> Any:
            item = cgutils.get_item_pointer(context, builder, *array, [i, j])
            return builder.bitcast(item, to.as_pointer())

        # A tile that overhangs the last row computes that row more than once.
        stop = builder.extract_value(left[1].shape, 0)
        rows = [builder.add(row, row.type(offset)) for offset in range(height)]
        rows = [builder.select(builder.icmp_signed("<", r, stop), r, row) for r in rows]
        totals = [cgutils.alloca_once_value(builder, vector_type(identity)) for _ in rows]
        bounds = row.type(0), builder.extract_value(right[1].shape, 0), row.type(depth)
        with cgutils.for_range_slice(builder, *bounds) as (first, _):
            inner = [builder.add(first, row.type(offset)) for offset in range(depth)]
            factors = [builder.load(pointer(right, k, column), align=4) for k in inner]
            for r, total in zip(rows, totals, strict=True):
                operands: list[Any] = []
                for k, factor in zip(inner, factors, strict=True):
                    scalar = builder.load(pointer(left, r, k, scalar_type))
                    lane = builder.insert_element(vector_type(None), scalar, ir.IntType(32)(0))
                    operands += builder.shuffle_vector(lane, lane, lane_zero), factor
                builder.store(step(builder, builder.load(total), *operands), total)
        for r, total in zip(rows, totals, strict=True):
            builder.store(builder.load(total), pointer(out, r, out_column), align=4)

    @intrinsic
    def fill(
        _: Any, left: Any, right: Any, out: Any, row: Any, column: Any, out_column: Any
    ) -> Any:
        # The type of the vectors is that of `left`, so any other would be read past its end.
        if left.dtype == right.dtype == out.dtype and right.layout == out.layout == "C":
            return types.void(left, right, out, *[types.intp] * 3), generate
        return None

    return fill


def add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Emit `total + a * b`: the step of an ordinary matrix product."""
    return builder.fadd(total, builder.fmul(a, b, flags=["contract"]), flags=["contract"])


def keep_larger_sum(builder: Any, best: Any, a: Any, b: Any) -> Any:
    """Emit `max(best, a + b)`: the step of a max-plus product, as in Viterbi."""
    score = builder.fadd(a, b)
    return builder.select(builder.fcmp_ordered(">", score, best), score, best)


COLUMNS = 64 if has_cpu_feature("avx512f") else 16
# This many rows go through the right side together, while their values stay in the cache.
GROUP = 8 * ROWS
_CACHE_LINE = 64


class Packed(NamedTuple):
    blocks: Float32Array  # [block, row, column]: the columns that one tile reads lie together
    columns: int

    @property
    def rows(self) -> int:
        return self.blocks.shape[1]


def pack(right: Float32Array) -> Packed:
    """Return the matrix laid out for `product`. `right` need not be contiguous."""
    if right.dtype != np.float32 or right.ndim != 2:
        raise TypeError(f"expected a matrix of float32, got {right.dtype} in {right.shape}")
    return Packed(blocks_of(right), right.shape[1])


def blocks_of(right: np.ndarray) -> np.ndarray:
    """Return the matrix as blocks [block, row, COLUMNS], with the last one padded by zeros."""
    rows, columns = right.shape
    blocks = aligned_zeros((-(-columns // COLUMNS), rows, COLUMNS), right.dtype.type)
    whole, rest = divmod(columns, COLUMNS)
    blocks[:whole] = right[:, : columns - rest].reshape(rows, whole, COLUMNS).swapaxes(0, 1)
    blocks[whole:, :, :rest] = right[:, columns - rest :]
    return blocks


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return zeros that start on a cache line, so that no vector is read across two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + _CACHE_LINE, np.uint8)
    offset = -buffer.ctypes.data % _CACHE_LINE
    return buffer[offset : offset + size].view(dtype).reshape(shape)


def product(left: Float32Array, right: Packed) -> Float32Array:
    """Return `left @ right`."""
    require(left, np.float32, None, right.rows)
    require(right.blocks, np.float32, None, None, COLUMNS)
    out = np.empty((len(left), len(right.blocks) * COLUMNS), np.float32)
    _product(left, right.blocks, out)
    return np.ascontiguousarray(out[:, : right.columns])


@compiled
def _product(left: Float32Array, blocks: Float32Array, out: Float32Array) -> None:
    for first in range(0, len(left), GROUP):
        multiply(left[first : first + GROUP], blocks, out[first : first + GROUP])


def multiplier(step: Step, depth: int = 1) -> Callable[[np.ndarray, np.ndarray, np.ndarray], None]:
    """Return `multiply(left, blocks, out)` for compiled callers. `out` must hold whole blocks."""
    full_tile, row_tile = (tile(0, step, height, COLUMNS, depth) for height in (ROWS, 1))

    def multiply(left: np.ndarray, blocks: np.ndarray, out: np.ndarray) -> None:
        # One or two rows that are left over cost less alone than in a whole tile.
        remainder = len(left) % ROWS
        tiled = len(left) - remainder if remainder <= 2 else len(left)
        for block in range(len(blocks)):
            right = blocks[block]
            for row in range(0, tiled, ROWS):
                full_tile(left, right, out, row, 0, block * COLUMNS)
            for row in range(tiled, len(left)):
                row_tile(left, right, out, row, 0, block * COLUMNS)

    return helper(multiply)


multiply = multiplier(add_product)
