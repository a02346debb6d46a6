"""Products of float32 matrices, whose right side is packed once and used many times.

Each row of a result is computed on its own, so it never depends on the other rows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nertagger.kernels.arrays import Float32Array, require
from nertagger.kernels.compiling import compiled, helper
from nertagger.kernels.tiles import Step, add_product, has_cpu_feature, tile

# A tile fills most of the processor's vector registers.
ROWS = 6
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
    for block, first in zip(blocks, range(0, columns, COLUMNS), strict=True):
        block[:, : columns - first] = right[:, first : first + COLUMNS]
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


def multiplier(step: Step) -> Callable[[np.ndarray, np.ndarray, np.ndarray], None]:
    """Return `multiply(left, blocks, out)` for compiled callers. `out` must hold whole blocks."""
    full_tile, row_tile = (tile(0, step, height, COLUMNS) for height in (ROWS, 1))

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
