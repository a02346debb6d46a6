"""Compiling a loop on first use, and keeping the result on disk."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar

from numba import njit
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def compiled(function: F) -> F:
    """Return the function under `njit`, cached until any module of this package changes."""
    # Numba names its cache after the function, and watches only that function's own file.
    function.__qualname__ += f"_{_checksum_of_sources()}"
    dispatcher = njit(**_OPTIONS)(function)
    try:
        dispatcher._cache = _FastCache(function)
    except RuntimeError:  # Numba found no folder that it may write to.
        _warn_not_cached()
    return dispatcher


def helper(function: F) -> F:
    """Return the function under `njit`, to be inlined. Only compiled code may call it."""
    jit = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)
    return jit(function)


class _FastCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, without its import of the compiler and SciPy: a third of start-up time."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # Unpickling a file that was cut off can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            self._save_overload(signature, result)
        except (OSError, EOFError, UnpicklingError):
            _warn_not_cached()


class _CompileListener(event.Listener):  # type: ignore[misc]
    """Tells the user about the wait when one of our functions is not in the cache."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(f"{__package__}."):
            _log_compiling()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())


@cache
def _checksum_of_sources() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:8]


@cache
def _log_compiling() -> None:
    log.info("Compiling for this processor. That takes some seconds, and only the first time.")


@cache
def _warn_not_cached() -> None:
    log.warning(
        "Compiled code cannot be saved, so every start compiles it again. To keep it, set "
        "NUMBA_CACHE_DIR to a writable folder that has room."
    )
