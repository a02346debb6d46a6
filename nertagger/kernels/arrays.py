"""What a compiled loop takes for granted about its arrays."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
Integers = NDArray[np.int64]


def require(array: np.ndarray, dtype: DTypeLike, *shape: int | None) -> None:
    """Refuse another type, another shape, or a layout with gaps. None stands for any size."""
    if array.dtype != dtype:
        raise TypeError(f"expected an array of {np.dtype(dtype)}, got {array.dtype}")
    if array.shape != shape and not _fits(array.shape, shape):
        raise ValueError(f"expected an array of shape {shape}, got {array.shape}")
    if not array.flags.c_contiguous:
        raise ValueError(f"expected a contiguous array, got strides {array.strides}")


def require_indices(indices: Integers, size: int, *shape: int | None) -> None:
    require(indices, np.int64, *shape)
    # As unsigned numbers, negative ones are the largest. On a few, argmax is quicker than max.
    unsigned = indices.view(np.uint64)
    if indices.size and unsigned.item(unsigned.argmax()) >= size:
        raise IndexError(f"expected indices below {size}, got {indices.min()} to {indices.max()}")


def require_lengths(lengths: Integers, total: int) -> None:
    require(lengths, np.int64, lengths.size)
    listed = lengths.tolist()
    if not listed or min(listed) < 1 or sum(listed) != total:
        raise ValueError(f"expected lengths of at least 1 that add up to {total}, got {lengths}")


def _fits(actual: tuple[int, ...], shape: tuple[int | None, ...]) -> bool:
    pairs = zip(shape, actual, strict=False)
    return len(actual) == len(shape) and all(size in (None, other) for size, other in pairs)
