"""Compiling a loop on first use, and keeping the result on disk."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from numba import njit

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def compiled(function: F) -> F:
    # Numba names its cache after the function, and watches only that function's own file.
    function.__qualname__ += f"_{_checksum_of_sources()}"
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Numba found no folder that it may write to.
        _say_that_nothing_is_kept()
        return njit(**_OPTIONS)(function)


def helper(function: F) -> F:
    """For a function that only compiled ones call. Their cached code holds it."""
    return njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)(
        function
    )


@cache
def _checksum_of_sources() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:8]


@cache
def _say_that_nothing_is_kept() -> None:
    log.warning(
        "No folder is writable for compiled code, so every start compiles it again. To keep it, "
        "set NUMBA_CACHE_DIR to a writable folder."
    )
