"""Array types, and the checks that must pass before an array enters a compiled loop."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
Integers = NDArray[np.int64]
Codes = NDArray[np.uint32]
Keys = NDArray[np.uint64]

# On so few items, as one sentence has, Python is quicker than NumPy.
_FEW = 64


def require(array: np.ndarray, dtype: DTypeLike, *shape: int | None) -> None:
    """Raise unless the array is contiguous, of this type and shape. None matches any size."""
    if array.dtype != dtype:
        raise TypeError(f"expected an array of {np.dtype(dtype)}, got {array.dtype}")
    if array.shape != shape and not _fits(array.shape, shape):
        raise ValueError(f"expected an array of shape {shape}, got {array.shape}")
    if not array.flags.c_contiguous:
        raise ValueError(f"expected a contiguous array, got strides {array.strides}")


def require_indices(indices: Integers, size: int, *shape: int | None) -> None:
    """Raise unless these are int64 indices from 0 to `size - 1`, in an array of this shape."""
    require(indices, np.int64, *shape)
    if not indices.size:
        return
    if indices.ndim == 1 and len(indices) <= _FEW:
        listed = indices.tolist()
        fits = min(listed) >= 0 and max(listed) < size
    else:
        fits = indices.view(np.uint64).max() < size  # As unsigned, negative ones are the largest.
    if not fits:
        raise IndexError(f"expected indices below {size}, got {indices.min()} to {indices.max()}")


def require_lengths(lengths: Integers, total: int) -> None:
    """Raise unless these are positive int64 lengths that add up to `total`."""
    require(lengths, np.int64, lengths.size)
    listed = lengths.tolist()
    if not listed or min(listed) < 1 or sum(listed) != total:
        raise ValueError(f"expected lengths of at least 1 that add up to {total}, got {lengths}")


def longest_first(lengths: Integers) -> Integers:
    """Return the order of sentences from the longest down."""
    return np.zeros(1, np.int64) if len(lengths) == 1 else (-lengths).argsort(kind="stable")


def require_slices(codes: Codes, starts: Integers, ends: Integers) -> None:
    """Raise unless these are code points and int64 bounds, for `strings.check_slices`."""
    require(codes, np.uint32, codes.size)
    require(starts, np.int64, starts.size)
    require(ends, np.int64, starts.size)


def _fits(actual: tuple[int, ...], shape: tuple[int | None, ...]) -> bool:
    if len(actual) != len(shape):
        return False
    for expected, size in zip(shape, actual, strict=True):
        if expected is not None and expected != size:
            return False
    return True
