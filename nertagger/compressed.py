"""Reading a file that may be compressed, as a stream."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any

from nertagger.errors import UserError, quote
from nertagger.files import open_input


@contextmanager
def open_unpacked(path: Path) -> Iterator[BufferedReader]:
    """The file's name says how it is compressed."""
    with open_input(path) as file:
        if (unpack := _UNPACKERS.get(path.suffix.lower())) is None:
            yield file
            return
        try:
            with unpack(file) as unpacked:
                yield BufferedReader(unpacked, 2**20)
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise UserError(f"{path}: cannot be unpacked ({error}). Is it cut short?") from None


def _only_member(file: BufferedReader) -> Any:
    archive = zipfile.ZipFile(file)
    # macOS adds a folder of its own to every archive.
    names = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX/"))]
    if len(names) != 1:
        raise UserError(f"{file.name}: holds {quote(names)}. Unpack it, and name one file.")
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # It is encrypted, or packed by a method that Python lacks.
        raise UserError(f"{file.name}: cannot be unpacked ({error}). Unpack it first.") from None


_UNPACKERS: dict[str, Callable[[BufferedReader], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}
SUFFIXES = frozenset(_UNPACKERS)
