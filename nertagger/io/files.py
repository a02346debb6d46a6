"""Reading text as lines, and writing JSON."""

import codecs
import io
import json
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nertagger.errors import UserError

MAX_LINE = 16 * 2**20
# In place of a path: standard input or output.
STANDARD_STREAM = Path("-")
_BLOCK = 2**18
# Valid in JSON, but a terminal obeys them, a line splitter breaks at them, or UTF-8 lacks them.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_WIDE_CHARACTERS = re.compile("(?:[\0-\x10][^\0]){2}[\0-\x10]|\0\0[^\0]{1,2}\0\0")

FileId = tuple[int, int]
_outputs: ContextVar[frozenset[FileId]] = ContextVar("outputs", default=frozenset())


class OutputIsInput(UserError):
    """It ends even a command that goes on past the files that it cannot read."""


class WrongEncoding(UserError):
    """A file cannot be decoded at this `line`."""

    line = 0


def decode_blocks(stream: io.BufferedIOBase, name: str, encoding: str | None) -> Iterator[str]:
    """Yield a stream's text piece by piece, without waiting for more than a pipe has ready.

    All that stands before a byte that cannot be decoded is yielded before the error is raised.
    """
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise UserError(f"unknown encoding {encoding!r}; try utf-8, latin-1 or gbk") from None
    decoder = codecs.getincrementaldecoder(encoding or "utf-8-sig")()
    line = 1
    while True:
        block = stream.read1(_BLOCK)
        state = decoder.getstate()
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError:
            decoder.setstate(state)
            text = _before_the_fault(decoder, block)
            yield text
            line += text.count("\n")
            error = WrongEncoding(
                f"{name}, line {line}: the file is not {encoding or 'UTF-8'} text. Name its "
                "encoding with --encoding, or data.encoding in a config: for instance latin-1, "
                "cp1252, gbk or utf-16."
            )
            error.line = line
            raise error from None
        yield text
        if not block:
            return
        line += text.count("\n")


def _before_the_fault(decoder: codecs.IncrementalDecoder, block: bytes) -> str:
    parts = []
    with suppress(UnicodeError):
        for index in range(len(block)):
            parts.append(decoder.decode(block[index : index + 1]))
    return "".join(parts)


def line_blocks(
    stream: io.BufferedIOBase, name: str, encoding: str | None, lone_cr: bool = True
) -> Iterator[list[str]]:
    """Yield the lines of a stream, without their ends, as many at a time as have arrived.

    LF and CRLF end a line, and with `lone_cr` so does CR. U+2028 and its like are text.
    """
    mark = "\ufeff"
    for lines, ended in _split_lines(stream, name, encoding, lone_cr):
        lines[0] = lines[0].removeprefix(mark)
        mark = ""
        yield [line.removesuffix("\r") for line in lines] if ended else lines


def exact_line_blocks(
    stream: io.BufferedIOBase, name: str, encoding: str | None
) -> Iterator[list[str]]:
    """Yield lines with their ends and any byte-order mark, so that joined they are the text."""
    for lines, ended in _split_lines(stream, name, encoding or "UTF-8", lone_cr=False):
        yield [line + "\n" for line in lines] if ended else lines


def _split_lines(
    stream: io.BufferedIOBase, name: str, encoding: str | None, lone_cr: bool
) -> Iterator[tuple[list[str], bool]]:
    """Yield batches of lines without their LF, and whether they had one."""
    pending: list[str] = []
    size = lines_read = 0
    after_cr = False
    for text in filter(None, decode_blocks(stream, name, encoding)):
        if lone_cr:
            if after_cr:  # The block ended between CR and LF.
                text = text.removeprefix("\n")
            after_cr = text.endswith("\r")
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        first, *rest = text.split("\n")
        pending.append(first)
        size += len(first.encode(errors="replace"))
        if size > MAX_LINE:
            raise UserError(
                f"{name}, line {lines_read + 1}: the line is over the limit of 16 MB. Split it."
            )
        if rest:
            lines = ["".join(pending), *rest[:-1]]
            pending = [rest[-1]]
            size = len(rest[-1].encode(errors="replace"))
            lines_read += len(lines)
            yield lines, True
    if size:
        yield ["".join(pending)], False


def read_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Yield each line of a file with its number."""
    with open_input(path) as stream:
        yield from enumerate(chain.from_iterable(line_blocks(stream, str(path), encoding)), 1)


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return a whole file, with its line ends as they are."""
    with open_input(path) as stream:
        return "".join(decode_blocks(stream, str(path), encoding))


def exact_encoding(encoding: str | None, opening: bytes) -> str | None:
    """Return the codec under which a byte-order mark is text, and so is written back as it was."""
    with suppress(LookupError, ValueError):  # Reading reports it.
        name = codecs.lookup(encoding or "utf-8").name
        if name in ("utf-16", "utf-32"):
            return name + ("-be" if opening.lstrip(b"\0").startswith(b"\xfe\xff") else "-le")
        if name == "utf-8-sig":
            return None
    return encoding


def check_is_text(text: str, name: object) -> None:
    """Refuse UTF-16 or UTF-32 that was read as another encoding. It would show a model no word."""
    if "\0" in text and _WIDE_CHARACTERS.search(text):
        raise UserError(
            f"{name}: holds NUL characters, as UTF-16 does. Give --encoding utf-16-le or "
            "utf-16-be, or save it as UTF-8."
        )


def decoded(opening: bytes, encoding: str | None) -> str:
    """Return a file's first bytes as text, to tell its format by. Bad bytes are replaced."""
    try:
        return opening.decode(encoding or "utf-8", "replace").removeprefix("\ufeff")
    except (LookupError, ValueError):
        return ""


def open_input(path: Path) -> io.BufferedReader:
    """Return a file opened to read. Every input comes this way, so none can be the output too."""
    check_not_output(path)
    return io.BufferedReader(_InputFile(path))


class _InputFile(io.FileIO):
    """Names itself in its errors, which would otherwise pass for the output's."""

    def __init__(self, path: Path) -> None:
        self._path = path
        is_standard = path == STANDARD_STREAM
        with self._naming_errors():
            super().__init__(0 if is_standard else path, closefd=not is_standard)

    def readinto(self, buffer: Any) -> int | None:
        with self._naming_errors():
            return super().readinto(buffer)

    def readall(self) -> bytes:
        with self._naming_errors():
            return super().readall()

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"{self._path}: cannot be read: {error.strerror}. Check the path."
            raise UserError(message) from None


def file_id(file: Path | int) -> FileId | None:
    """Return what a regular file's names, links and descriptors have in common."""
    try:
        status = os.fstat(file) if isinstance(file, int) else file.stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def refusing_to_read(*outputs: FileId | None) -> Iterator[None]:
    token = _outputs.set(_outputs.get().union(filter(None, outputs)))
    try:
        yield
    finally:
        _outputs.reset(token)


def check_not_output(path: Path) -> None:
    """Refuse a path that is also an output. Call it for a file that a library opens by name."""
    if _outputs.get() and file_id(0 if path == STANDARD_STREAM else path) in _outputs.get():
        name = "standard input" if path == STANDARD_STREAM else path
        raise OutputIsInput(
            f"{name} is part of the input, so it cannot be the output. Choose another."
        )


@contextmanager
def on_disk(path: Path) -> Iterator[Path]:
    """Yield the path, or a copy of what a pipe holds, for a caller that reads it several times."""
    if path != STANDARD_STREAM and (path.is_file() or path.is_dir() or not path.exists()):
        yield path
        return
    with open_input(path) as pipe, temporary_copy(pipe, path) as copy:
        yield copy


@contextmanager
def temporary_copy(stream: io.BufferedIOBase, path: Path) -> Iterator[Path]:
    """Yield a file that holds the stream of `path`. Messages name the latter in its place."""
    name = "standard input" if path == STANDARD_STREAM else str(path)
    with TemporaryDirectory() as folder:
        copy = Path(folder, Path(name).name)
        try:
            with copy.open("wb") as file:
                shutil.copyfileobj(stream, file)
        except OSError as error:
            raise UserError(
                f"{name}: cannot be copied to a temporary file: {error.strerror or error}."
            ) from None
        try:
            yield copy
        except UserError as error:
            raise UserError(str(error).replace(str(copy), name)) from None


def to_json(value: object, indent: int | None = None) -> str:
    """Return JSON that keeps every script readable, and is safe to print and split into lines."""
    return safe_json(json.dumps(value, ensure_ascii=False, indent=indent))


def safe_json(text: str) -> str:
    """Return JSON text with the characters escaped that are unsafe to print or to encode."""
    if text.isascii() and "\x7f" not in text:
        return text
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
