"""Reading text as lines, and writing files so that they are whole or absent."""

import codecs
import io
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from nertagger.errors import UserError

MAX_LINE = 16 * 2**20
_BLOCK = 2**18
# Valid in JSON, but a terminal obeys them, a line splitter breaks at them, or UTF-8 lacks them.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def decode_blocks(stream: io.BufferedIOBase, name: str, encoding: str | None) -> Iterator[str]:
    """Decode a stream piece by piece, without waiting for more than a pipe has ready."""
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise UserError(f"unknown encoding {encoding!r}; try utf-8, latin-1 or gbk") from None
    decoder = codecs.getincrementaldecoder(encoding or "utf-8-sig")()
    line = 1
    while True:
        block = stream.read1(_BLOCK)
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            line += block.count(b"\n", 0, getattr(error, "start", 0))
            raise UserError(
                f"{name}, line {line}: the file is not {encoding or 'UTF-8'} text. Name its "
                "encoding with --encoding, or data.encoding in a config: for instance latin-1, "
                "cp1252, gbk or utf-16."
            ) from None
        yield text
        if not block:
            return
        line += text.count("\n")


def line_blocks(stream: io.BufferedIOBase, name: str, encoding: str | None) -> Iterator[list[str]]:
    """Yield the lines of a stream, without their ends, as many at a time as have arrived.

    Only LF, CRLF and CR end a line: U+2028 and its like are text.
    """
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    pending: list[str] = []
    size = done = 0
    for text in decode_blocks(stream, name, encoding):
        first, *rest = newlines.decode(text, final=not text).split("\n")
        pending.append(first)
        size += len(first.encode(errors="replace"))
        if size > MAX_LINE:
            raise UserError(
                f"{name}, line {done + 1}: the line is over the limit of 16 MB. Split it."
            )
        if rest:
            lines = ["".join(pending).removeprefix("" if done else "\ufeff"), *rest[:-1]]
            pending, size = [rest[-1]], len(rest[-1].encode(errors="replace"))
            done += len(lines)
            yield lines
    if size:
        yield ["".join(pending).removeprefix("" if done else "\ufeff")]


def read_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Yield each line of a file with its number."""
    with open_input(path) as stream:
        yield from enumerate(chain.from_iterable(line_blocks(stream, str(path), encoding)), 1)


def read_text(path: Path, encoding: str | None = None) -> str:
    """A whole file, with its line ends as they are."""
    with open_input(path) as stream:
        return "".join(decode_blocks(stream, str(path), encoding))


def open_input(path: Path) -> io.BufferedReader:
    try:
        return path.open("rb")
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None


def to_json(value: object, indent: int | None = None) -> str:
    """JSON that keeps every script readable, and is safe to print and to split into lines."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it becomes `path` only if the block succeeds."""
    partial = path.with_name(f".{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    remove(partial)
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        raise UserError(f"{path}: cannot be written: {error.strerror}.") from None
    finally:
        remove(partial)


def write_file(path: Path, content: bytes | str) -> None:
    """Replace a file in one step, once its content is on the disk."""
    with replacing(path) as partial, partial.open("wb") as stream:
        stream.write(content.encode() if isinstance(content, str) else content)
        stream.flush()
        os.fsync(stream.fileno())


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
