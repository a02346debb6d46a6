"""Products of float32 matrices, whose right side is packed once and used many times.

Each row of a result is worked out on its own, so it never depends on the other rows.
"""

import math
from typing import NamedTuple

import numpy as np

from nertagger.kernels.arrays import Singles, require
from nertagger.kernels.compiling import compiled, helper
from nertagger.kernels.tiles import add_product, has, tile

# A tile fills most of the processor's vector registers.
ROWS, COLUMNS = 6, 64 if has("avx512f") else 16
# This many rows go through the right side together, while their values stay in the cache.
GROUP = 8 * ROWS
_CACHE_LINE = 64

_tile, _row_tile = (tile(0.0, add_product, height, COLUMNS) for height in (ROWS, 1))


class Packed(NamedTuple):
    blocks: Singles  # [block, row, column]: the columns that one tile reads lie together
    columns: int

    @property
    def rows(self) -> int:
        return self.blocks.shape[1]


def pack(right: Singles) -> Packed:
    """`right` may be laid out in any way."""
    if right.dtype != np.float32 or right.ndim != 2:
        raise TypeError(f"expected a matrix of float32, got {right.dtype} in {right.shape}")
    rows, columns = right.shape
    blocks = aligned_zeros((-(-columns // COLUMNS), rows, COLUMNS), np.float32)
    for block, first in zip(blocks, range(0, columns, COLUMNS), strict=True):
        block[:, : columns - first] = right[:, first : first + COLUMNS]
    return Packed(blocks, columns)


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """They start on a cache line, so that no vector is read across two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + _CACHE_LINE, np.uint8)
    skip = -room.ctypes.data % _CACHE_LINE
    return room[skip : skip + size].view(dtype).reshape(shape)


def product(left: Singles, right: Packed) -> Singles:
    require(left, np.float32, None, right.rows)
    require(right.blocks, np.float32, None, None, COLUMNS)
    out = np.empty((len(left), len(right.blocks) * COLUMNS), np.float32)
    _product(left, right.blocks, out)
    return np.ascontiguousarray(out[:, : right.columns])


@compiled
def _product(left: Singles, blocks: Singles, out: Singles) -> None:
    for first in range(0, len(left), GROUP):
        multiply(left[first : first + GROUP], blocks, out[first : first + GROUP])


@helper
def multiply(left: Singles, blocks: Singles, out: Singles) -> None:
    """For compiled callers. `out` has room for whole blocks."""
    # One or two rows that are left over cost less alone than in a whole tile.
    tiled = len(left) - len(left) % ROWS if len(left) % ROWS <= 2 else len(left)
    for block in range(len(blocks)):
        for row in range(0, tiled, ROWS):
            _tile(left, blocks[block], out, row, 0, block * COLUMNS)
        for row in range(tiled, len(left)):
            _row_tile(left, blocks[block], out, row, 0, block * COLUMNS)
