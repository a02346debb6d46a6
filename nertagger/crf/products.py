"""Small matrix products for the CPU kernel: the ordinary one, and Viterbi's with max and plus.

BLAS has no max-plus product, and its threads would compete with torch's. Numba's own loops keep
their totals in memory and are three times slower. So the innermost tile, 4 rows by 8 columns, is
spelt out as LLVM vectors, which compile to whatever SIMD the processor has.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from nertagger.crf.posterior import Floats

ROWS, COLUMNS = 4, 8

# Sums may be reordered so that they vectorise; infinities and NaN keep their meaning.
compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


@compiled
def padded(rows: int, columns: int) -> Floats:
    """Zeros, with the columns rounded up as the `right` and `out` of a product need them."""
    return np.zeros((rows, -(-columns // COLUMNS) * COLUMNS))


@compiled
def multiply(left: Floats, right: Floats, out: Floats) -> None:
    """out[r, j] = sum_i left[r, i] * right[i, j]"""
    for row in range(0, len(left), ROWS):
        for column in range(0, right.shape[1], COLUMNS):
            _sum_tile(left, right, out, row, column, column)


@compiled
def maximise(left: Floats, right: Floats, out: Floats) -> None:
    """out[r, j] = max_i left[r, i] + right[i, j]"""
    for row in range(0, len(left), ROWS):
        for column in range(0, right.shape[1], COLUMNS):
            _max_tile(left, right, out, row, column, column)


def tile(identity: float, step: Any, height: int = ROWS, width: int = COLUMNS) -> Any:
    """An intrinsic that fills one tile of `out` by folding `step` over the rows of `right`.

    It takes the three matrices, the tile's first row, and its first column in `right` and in `out`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kinds, (row, column, target) = signature.args[:3], arguments[3:]
        number = context.get_value_type(kinds[0].dtype)
        vector = ir.VectorType(number, width)
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), width), None)
        left, right, out = (
            (kind, context.make_array(kind)(context, builder, value))
            for kind, value in zip(kinds, arguments, strict=False)
        )

        def pointer(array: Any, i: Any, j: Any, to: Any = vector) -> Any:
            item = cgutils.get_item_pointer(context, builder, *array, [i, j])
            return builder.bitcast(item, to.as_pointer())

        # A tile that overhangs the last row works that row out more than once.
        stop = builder.extract_value(left[1].shape, 0)
        rows = [builder.add(row, row.type(offset)) for offset in range(height)]
        rows = [builder.select(builder.icmp_signed("<", r, stop), r, row) for r in rows]
        totals = [cgutils.alloca_once_value(builder, vector(identity)) for _ in rows]
        with cgutils.for_range(builder, builder.extract_value(right[1].shape, 0)) as loop:
            factors = builder.load(pointer(right, loop.index, column), align=4)
            for r, total in zip(rows, totals, strict=True):
                scalar = builder.load(pointer(left, r, loop.index, number))
                spread = builder.insert_element(vector(None), scalar, ir.IntType(32)(0))
                spread = builder.shuffle_vector(spread, spread, lane_zero)
                builder.store(step(builder, builder.load(total), spread, factors), total)
        for r, total in zip(rows, totals, strict=True):
            builder.store(builder.load(total), pointer(out, r, target), align=4)

    @intrinsic
    def fill(_: Any, left: Any, right: Any, out: Any, row: Any, column: Any, target: Any) -> Any:
        return types.void(left, right, out, *[types.intp] * 3), generate

    return fill


def add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return builder.fadd(total, builder.fmul(a, b, flags=["contract"]), flags=["contract"])


def _keep_larger_sum(builder: Any, best: Any, a: Any, b: Any) -> Any:
    score = builder.fadd(a, b)
    return builder.select(builder.fcmp_ordered(">", score, best), score, best)


_sum_tile = tile(0.0, add_product)
_max_tile = tile(-np.inf, _keep_larger_sum)
