"""Elementwise arithmetic on whole SIMD vectors, written as ordinary expressions.

In Numba's own loops a cell's long chain of operations waits on itself, and reloads its constants at
every step. On wide vectors the same arithmetic takes half the time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16

_INT32 = ir.IntType(32)
# Products may fuse with sums, and nothing is reordered.
_FLAGS = ["contract"]


class Vector:
    """Some float32 values. Each operation on them emits one LLVM instruction."""

    def __init__(self, builder: Any, value: Any) -> None:
        self._builder = builder
        self.value = value

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._apply(self._builder.fadd, other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._apply(self._builder.fsub, other)

    def __rsub__(self, other: float) -> "Vector":
        return self._like(other) - self

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._apply(self._builder.fmul, other)

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return self._apply(self._builder.fdiv, other)

    def clip(self, limit: float) -> "Vector":
        """Return the values held between `-limit` and `limit`. NaN stays."""
        value = self.value
        for comparison, bound in (">", limit), ("<", -limit):
            constant = self._like(bound).value
            is_beyond = self._builder.fcmp_ordered(comparison, value, constant)
            value = self._builder.select(is_beyond, constant, value)
        return Vector(self._builder, value)

    def _apply(self, instruction: Any, other: "Vector | float") -> "Vector":
        return Vector(self._builder, instruction(self.value, self._like(other).value, flags=_FLAGS))

    def _like(self, other: "Vector | float") -> "Vector":
        if isinstance(other, Vector):
            return other
        return Vector(self._builder, self.value.type(float(np.float32(other))))


class Row:
    """A row of a matrix, as parts of equal size. `row[n]` is the current vector of part n.

    Integers are read as floats, and written by truncating.
    """

    def __init__(self, builder: Any, pointer: Any, dtype: Any, size: Any, lanes: int) -> None:
        self._builder = builder
        self._pointer = pointer
        self._size = size
        self._is_float = dtype == types.float32
        self._floats = ir.VectorType(ir.FloatType(), lanes)
        self._stored = self._floats
        if not self._is_float:
            self._stored = ir.VectorType(ir.IntType(dtype.bitwidth), lanes)

    def __getitem__(self, part: int) -> Vector:
        value = self._builder.load(self._address(part), align=1)
        if not self._is_float:
            value = self._builder.sitofp(value, self._floats)
        return Vector(self._builder, value)

    def __setitem__(self, part: int, vector: Vector) -> None:
        value = vector.value
        if not self._is_float:
            value = self._builder.fptosi(value, ir.VectorType(_INT32, self._floats.count))
            value = self._builder.trunc(value, self._stored)
        self._builder.store(value, self._address(part), align=1)

    def _address(self, part: int) -> Any:
        offset = self._builder.mul(self._size, self._size.type(part))
        address = self._builder.gep(self._pointer, [offset])
        return self._builder.bitcast(address, self._stored.as_pointer())


def elementwise(body: Callable[..., None]) -> Any:
    """Return an intrinsic that runs `body` over one `Row` of each of some contiguous matrices.

    Compiled code calls it with a tuple of the matrices, a tuple of their rows, and a part's size.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array_types = signature.args[0]
        matrices, rows = (cgutils.unpack_tuple(builder, values) for values in arguments[:2])
        size = arguments[2]
        zero = size.type(0)
        starts = []
        for array_type, matrix, row in zip(array_types, matrices, rows, strict=True):
            array = context.make_array(array_type)(context, builder, matrix)
            starts.append(
                cgutils.get_item_pointer(context, builder, array_type, array, [row, zero])
            )
        whole = builder.sub(size, builder.srem(size, size.type(LANES)))
        for first, stop, lanes in (zero, whole, LANES), (whole, size, 1):
            with cgutils.for_range_slice(builder, first, stop, size.type(lanes)) as (index, _):
                body(
                    *(
                        Row(builder, builder.gep(start, [index]), array_type.dtype, size, lanes)
                        for start, array_type in zip(starts, array_types, strict=True)
                    )
                )

    @intrinsic
    def run(_: Any, matrices: Any, rows: Any, size: Any) -> Any:
        if all(matrix.ndim == 2 and matrix.layout == "C" for matrix in matrices):
            indices = types.UniTuple(types.intp, len(matrices))
            return types.void(matrices, indices, types.intp), generate
        return None

    return run


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to bring that item of a matrix into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(matrix)(context, builder, arguments[0])
        item = cgutils.get_item_pointer(context, builder, matrix, array, arguments[1:])
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[_INT32] * 3])
        function = builder.module.declare_intrinsic(
            "llvm.prefetch", [cgutils.voidptr_t], function_type
        )
        for_reading, second_level, as_data = map(_INT32, (0, 2, 1))
        address = builder.bitcast(item, cgutils.voidptr_t)
        builder.call(function, [address, for_reading, second_level, as_data])

    return types.void(matrix, types.intp, types.intp), generate


@intrinsic
def widest_vectors(_: Any) -> Any:
    """Vectorise the caller's loops at full width. LLVM stops at 256 bits on Intel's processors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        # llvmlite's own `add` takes only attributes without a value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')

    return types.void(), generate
