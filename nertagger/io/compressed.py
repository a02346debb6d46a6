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
from tempfile import TemporaryDirectory
from typing import Any

from nertagger.errors import UserError, quote
from nertagger.io.files import open_input

_DAMAGED = OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile
MAX_UNPACKED = 256 * 2**20
"""Of labelled data, which is held in memory."""
MAX_RATIO = 100
"""No real text is packed so much smaller."""


def too_large(path: Path) -> UserError:
    return UserError(
        f"{path}: unpacks to over the limit of {MAX_UNPACKED >> 20} MB. Unpack it, or split it."
    )


@contextmanager
def unpacked_copy(path: Path) -> Iterator[Path]:
    """Yield a temporary folder with all that a zip holds, or the one file of any other packing."""
    with TemporaryDirectory() as name:
        copy = Path(name, path.stem)
        if path.suffix.lower() == ".zip":
            _extract(path, copy)
        else:
            with open_unpacked(path) as stream, copy.open("wb") as file:
                while block := stream.read(2**20):
                    file.write(block)
                    if file.tell() > MAX_UNPACKED:
                        raise too_large(path)
        try:
            yield copy
        except UserError as error:
            raise UserError(str(error).replace(str(copy), str(path))) from None


def _extract(path: Path, folder: Path) -> None:
    # zipfile keeps each member inside the folder, and to the size that it declares.
    try:
        with open_input(path) as file, zipfile.ZipFile(file) as archive:
            if sum(max(member.file_size, 4096) for member in archive.infolist()) > MAX_UNPACKED:
                raise too_large(path)
            folder.mkdir()
            archive.extractall(folder)
    except (*_DAMAGED, RuntimeError, ValueError) as error:
        raise UserError(f"{path}: cannot be unpacked ({error}). Is it cut short?") from None


@contextmanager
def open_unpacked(path: Path) -> Iterator[BufferedReader]:
    """Yield a file's bytes as a stream, unpacked if its suffix says that it is compressed."""
    with open_input(path) as file:
        if (unpack := _UNPACKERS.get(path.suffix.lower())) is None:
            yield file
            return
        try:
            with unpack(file) as unpacked:
                yield BufferedReader(unpacked, 2**20)
        except BrokenPipeError:  # It is the output's.
            raise
        except _DAMAGED as error:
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
