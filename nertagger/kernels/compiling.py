"""Compiling a loop on first use, and keeping the result on disk."""

import hashlib
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, TypeVar

from numba import config, njit
from numba.core import event
from numba.core.caching import IndexDataCacheFile, NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
_INLINED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}

NOT_SAVED = (
    "Compiled code cannot be saved, so every start compiles it again. To keep it, set "
    "NUMBA_CACHE_DIR to a writable folder that has room."
)
unsaved: list[str] = []
"""The functions that this process has compiled, and could not save."""


def compiled(function: F) -> F:
    """Return the function under `njit`, cached until any module of this package changes."""
    # Numba names its cache after the function, and watches only that function's own file.
    function.__qualname__ += f"_{_checksum_of_sources()}"
    dispatcher = njit(**_OPTIONS)(function)
    dispatcher._cache = _Cache(function)
    return dispatcher


def helper(function: F) -> F:
    """Return the function under `njit`, to be inlined. Only compiled code may call it.

    It counts no references, which would take longer than a small helper's work, so it can neither
    make nor return an array.
    """
    return njit(_nrt=False, **_INLINED, **_OPTIONS)(function)


def allocating_helper(function: F) -> F:
    """Return a `helper` that may make arrays."""
    return njit(_nrt=True, **_INLINED, **_OPTIONS)(function)


def _cache_folders() -> list[Path]:
    """Return where compiled code is looked for. It is saved in the first that can be written to."""
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR, "nertagger")]
    of_user = Path(AppDirs("numba", appauthor=False).user_cache_dir, "nertagger")
    return [Path(__file__).parent / "__pycache__", of_user]


class _Cache(NullCache):  # type: ignore[misc]
    """Numba's cache files, for an install that may be read-only or copied.

    Numba's own cache reads no folder that it cannot write to, and distrusts a source file whose
    time has changed. It also imports the compiler and SciPy, which is a third of start-up time.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        module = function.__module__.rpartition(".")[2]
        self._name = f"{module}.{function.__qualname__}.{sys.implementation.cache_tag}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        for file in map(self._file_in, _cache_folders()):
            try:
                if saved := file.load((signature, context.codegen().magic_tuple())):
                    return CompileResult._rebuild(context, *saved)
            except Exception:  # Unpickling a file that was cut off can raise anything.
                with suppress(OSError):
                    file.flush()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        key = signature, result.codegen.magic_tuple()
        for folder in _cache_folders():
            with suppress(OSError, EOFError, UnpicklingError):
                folder.mkdir(parents=True, exist_ok=True)
                self._file_in(folder).save(key, result._reduce())
                return
        if not unsaved:
            log.warning(NOT_SAVED)
        unsaved.append(self._name)

    def _file_in(self, folder: Path) -> Any:
        return IndexDataCacheFile(str(folder), self._name, source_stamp=None)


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
    log.info(
        "Compiling for this processor. That takes up to half a minute, and only the first time."
    )
