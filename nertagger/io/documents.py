"""Folders of documents. A file that cannot be read is named, and the others go on."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nertagger.errors import UserError, count
from nertagger.io import extraction
from nertagger.io.compressed import MAX_UNPACKED, open_unpacked
from nertagger.io.files import MAX_LINE, OutputIsInput, check_not_output, decoded

log = logging.getLogger(__name__)

_PLAIN_SUFFIXES = ".txt", ".text", ".log"
_BINARY_SUFFIXES = ".docx", ".eml", ".pdf"
# Files that programs keep beside documents: brat's labels, Word's locks, and Windows' own.
_BESIDE_SUFFIXES = ".ann", "thumbs.db", "desktop.ini", "annotation.conf", "visual.conf"
_BESIDE_PREFIXES = ".", "~$", "__MACOSX"


class Unread:
    """Counts the files of a folder that were left out."""

    def __init__(self) -> None:
        self.files = 0

    def add(self, message: str) -> None:
        self.files += 1
        log.warning(f"Left out: {message}")

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except OutputIsInput:
            raise
        except UserError as error:
            self.add(error.message)

    def check(self) -> None:
        """Raise if there are any. Call it once the result of the others is safe."""
        if self.files:
            raise UserError(
                f"{count(self.files, 'file')} could not be read, as the warnings say. Any others "
                "were done."
            )


def format_suffix(path: Path) -> str:
    """Return the suffix that names a file's format, as `.txt` does in `note.TXT.gz`."""
    is_packed = path.suffix.lower() in (".gz", ".bz2", ".xz")
    return (Path(path.stem) if is_packed else path).suffix.lower()


def is_document(path: Path) -> bool:
    """Whether its text has to be extracted."""
    return format_suffix(path) in extraction.SUFFIXES


def is_document_source(path: Path) -> bool:
    return is_document(path) or path.is_dir()


def read_documents(
    source: Path, encoding: str | None, unread: Unread | None = None
) -> Iterator[tuple[str, str]]:
    """Yield the path and the text of each file of a folder, or of one document."""
    if not source.is_dir():
        yield str(source), read_document(source, encoding)
        return
    unread = unread or Unread()
    for path in document_paths(source, encoding, unread):
        text = None
        with unread.catching():
            text = read_document(path, encoding)
        if text is not None:
            yield path_in(source, path), text


def path_in(folder: Path, path: Path) -> str:
    """Return how records name a file of the folder."""
    return path.relative_to(folder).as_posix()


def read_document(path: Path, encoding: str | None) -> str:
    """Return the text of a document, or all of a plain text file."""
    suffix = format_suffix(path)
    limit = MAX_UNPACKED if suffix in _BINARY_SUFFIXES else MAX_LINE
    content = bytearray()
    with open_unpacked(path) as stream:
        while block := stream.read1(2**16):
            content += block
            extraction.check_size(len(content), limit, str(path))
    if suffix in extraction.SUFFIXES:
        return extraction.extracted(bytes(content), suffix, str(path), encoding)
    return extraction.plain(bytes(content), str(path), encoding)


def document_paths(folder: Path, encoding: str | None, unread: Unread) -> Iterator[Path]:
    """Yield the files of a tree that have a known format, in order."""
    for path in file_paths(folder, unread):
        check_not_output(path)
        is_readable = False
        with unread.catching():
            if not is_document(path) and format_suffix(path) not in _PLAIN_SUFFIXES:
                raise UserError(f"{path}: is not .txt, .md, .html, .eml, .docx or .pdf.")
            if encoding and format_suffix(path) not in _BINARY_SUFFIXES:
                _check_encoding(path, encoding)
            is_readable = True
        if is_readable:
            yield path


def _check_encoding(path: Path, encoding: str) -> None:
    """Refuse UTF-8 in a folder of another encoding. Misread, its names would not be found."""
    with open_unpacked(path) as stream:
        opening = stream.read(2**16)
    text = decoded(opening, None)
    is_utf8 = "\0" not in text and "\ufffd" not in text[:-1]
    # ISO-2022 is made of ASCII, and reads otherwise all the same.
    if is_utf8 and "\x1b" not in text and decoded(opening, encoding)[:-1] not in ("", text[:-1]):
        raise UserError(f"{path}: is UTF-8, not {encoding}. Give each encoding its own folder.")


def file_paths(folder: Path, unread: Unread) -> Iterator[Path]:
    """Yield the files of a tree in order, but for hidden ones and the like."""
    passed_over: list[str] = []
    is_empty = True
    for path in _walk(folder, unread, passed_over):
        is_empty = False
        yield path
    if is_empty and not unread.files:
        raise UserError(f"{folder}: holds no document.")
    if passed_over:
        others = count(len(passed_over) - 1, "other")
        log.info(f"Hidden files and brat's labels are not read: {passed_over[0]}, and {others}.")


def _walk(folder: Path, unread: Unread, passed_over: list[str]) -> Iterator[Path]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        unread.add(f"{folder}: cannot be read: {error.strerror}.")
        return
    for entry in entries:
        if entry.name.startswith(_BESIDE_PREFIXES) or entry.name.lower().endswith(_BESIDE_SUFFIXES):
            check_not_output(folder / entry.name)
            passed_over.append(entry.path)
        elif entry.is_dir(follow_symlinks=False):
            yield from _walk(folder / entry.name, unread, passed_over)
        elif os.path.isfile(entry):  # noqa: PTH113
            yield folder / entry.name
        else:
            unread.add(f"{entry.path}: is a pipe, a device, or a link to a folder or to nothing.")
