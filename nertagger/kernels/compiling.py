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
    # Numba names its cache after the function, and watches only that function's own file.
    function.__qualname__ += f"_{_checksum_of_sources()}"
    dispatcher = njit(**_OPTIONS)(function)
    try:
        dispatcher._cache = _QuickCache(function)
    except RuntimeError:  # Numba found no folder that it may write to.
        _say_that_nothing_is_kept()
    return dispatcher


def helper(function: F) -> F:
    """For a function that only compiled ones call. Their cached code holds it."""
    return njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)(
        function
    )


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba's own first imports all that compiling needs, SciPy too: a third of start-up."""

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
            _say_that_nothing_is_kept()


class _Announcer(event.Listener):  # type: ignore[misc]
    """Numba tells it of each function that is not in the cache."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(f"{__package__}."):
            _say_that_it_compiles()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


@cache
def _say_that_it_compiles() -> None:
    log.info("Compiling for this processor. That takes some seconds, and only the first time.")


@cache
def _checksum_of_sources() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:8]


@cache
def _say_that_nothing_is_kept() -> None:
    log.warning(
        "Compiled code cannot be saved, so every start compiles it again. To keep it, set "
        "NUMBA_CACHE_DIR to a writable folder that has room."
    )
