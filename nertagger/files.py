"""Reading text as lines, and writing JSON."""

import codecs
import io
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from nertagger.errors import UserError

MAX_LINE = 16 * 2**20
# In place of a path: standard input or output.
STANDARD_STREAM = Path("-")
_BLOCK = 2**18
# Valid in JSON, but a terminal obeys them, a line splitter breaks at them, or UTF-8 lacks them.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def decode_blocks(stream: io.BufferedIOBase, name: str, encoding: str | None) -> Iterator[str]:
    """Decode a stream piece by piece, without waiting for more than a pipe has ready.

    All that stands before a byte that cannot be decoded is yielded before the error is raised.
    """
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise UserError(f"unknown encoding {encoding!r}; try utf-8, latin-1 or gbk") from None
    decoder = codecs.getincrementaldecoder(encoding or "utf-8-sig")()
    line = 1
    while True:
        block, state = stream.read1(_BLOCK), decoder.getstate()
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError:
            decoder.setstate(state)
            yield (text := _before_the_fault(decoder, block))
            line += text.count("\n")
            raise UserError(
                f"{name}, line {line}: the file is not {encoding or 'UTF-8'} text. Name its "
                "encoding with --encoding, or data.encoding in a config: for instance latin-1, "
                "cp1252, gbk or utf-16."
            ) from None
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
        lines[0], mark = lines[0].removeprefix(mark), ""
        yield [line.removesuffix("\r") for line in lines] if ended else lines


def exact_line_blocks(
    stream: io.BufferedIOBase, name: str, encoding: str | None
) -> Iterator[list[str]]:
    """The same, but with their ends and any byte-order mark, so that joined they are the text."""
    for lines, ended in _split_lines(stream, name, encoding or "UTF-8", lone_cr=False):
        yield [line + "\n" for line in lines] if ended else lines


def _split_lines(
    stream: io.BufferedIOBase, name: str, encoding: str | None, lone_cr: bool
) -> Iterator[tuple[list[str], bool]]:
    """Lines without their LF, and whether they had one."""
    pending: list[str] = []
    size = done = 0
    after_cr = False
    for text in filter(None, decode_blocks(stream, name, encoding)):
        if lone_cr:
            text, after_cr = text.removeprefix("\n" if after_cr else ""), text.endswith("\r")
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        first, *rest = text.split("\n")
        pending.append(first)
        size += len(first.encode(errors="replace"))
        if size > MAX_LINE:
            raise UserError(
                f"{name}, line {done + 1}: the line is over the limit of 16 MB. Split it."
            )
        if rest:
            lines = ["".join(pending), *rest[:-1]]
            pending, size = [rest[-1]], len(rest[-1].encode(errors="replace"))
            done += len(lines)
            yield lines, True
    if size:
        yield ["".join(pending)], False


def read_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Yield each line of a file with its number."""
    with open_input(path) as stream:
        yield from enumerate(chain.from_iterable(line_blocks(stream, str(path), encoding)), 1)


def read_text(path: Path, encoding: str | None = None) -> str:
    """A whole file, with its line ends as they are."""
    with open_input(path) as stream:
        return "".join(decode_blocks(stream, str(path), encoding))


def decoded(opening: bytes, encoding: str | None) -> str:
    """A file's first bytes, to tell its format by. Its reader will name a wrong encoding."""
    try:
        return opening.decode(encoding or "utf-8", "replace").removeprefix("\ufeff")
    except (LookupError, ValueError):
        return ""


def open_input(path: Path) -> io.BufferedReader:
    try:
        return open(0, "rb", closefd=False) if path == STANDARD_STREAM else path.open("rb")
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None


@contextmanager
def on_disk(path: Path) -> Iterator[Path]:
    """The path, or a copy of what a pipe holds, since finding a format takes several readings."""
    if path != STANDARD_STREAM and (path.is_file() or path.is_dir() or not path.exists()):
        yield path
        return
    with TemporaryDirectory() as folder:
        copy = Path(folder, "standard input" if path == STANDARD_STREAM else path.name)
        with open_input(path) as pipe, copy.open("wb") as stream:
            shutil.copyfileobj(pipe, stream)
        try:
            yield copy
        except UserError as error:
            raise UserError(str(error).replace(str(copy), copy.name)) from None


def to_json(value: object, indent: int | None = None) -> str:
    """JSON that keeps every script readable, and is safe to print and to split into lines."""
    return safe_json(json.dumps(value, ensure_ascii=False, indent=indent))


def safe_json(text: str) -> str:
    if text.isascii() and "\x7f" not in text:
        return text
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
