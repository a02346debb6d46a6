"""Reading JSON as a stream: JSON lines, or an array laid out in any way."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from nertagger.errors import UserError
from nertagger.io.files import MAX_LINE, decode_blocks

# What stands between two items. The group is a bracket that opens or closes the array.
# Outside an array, a bracket opens one, unless it opens a pair such as ["text", {...}].
_GAP_OUTSIDE = re.compile(r'[\s,\ufeff]*+(\[(?=\s*+[^\s"]))?\s*+')
_GAP_INSIDE = re.compile(r"[\s,]*+(\])?")
_GAP_IN_LINES = re.compile(r"[\s,\ufeff]*+()")


class Fault(NamedTuple):
    reason: str
    message: str
    """The reason, after the place where it showed."""


class JsonItem(NamedTuple):
    value: Any
    text: str
    """As the file spells it."""
    line: int
    record: int = 0
    """Its number from 1, if it is in an array."""
    fault: Fault | None = None
    """What is wrong, if this is a line that cannot be read. Reading can go on after it."""


def read_json(
    stream: io.BufferedIOBase, name: str, encoding: str | None, *, object_lines: bool = False
) -> Iterator[Iterator[JsonItem]]:
    """Yield the items in batches of as many as have arrived, so that a pipe is answered at once.

    Use up each batch before taking the next. An array may be of any size, even on one line.
    With `object_lines`, the stream is known to be JSON lines of objects. Any other line is then
    one bad item, and opens no array.
    """
    reader = _JsonReader(decode_blocks(stream, name, encoding), name, object_lines)
    while not reader.ended:
        reader.read_more()
        yield reader.items()
    if reader.in_array:
        raise UserError(
            f"{name}, line {reader.line}: the JSON array is never closed. Is the file cut short?"
        )


def describe_location(name: object, line: int, record: int = 0) -> str:
    """Return an item's place in its file, for a message."""
    return f"{name}, line {line}, record {record}" if record else f"{name}, line {line}"


class _JsonReader:
    """A buffer of text, and the position in it up to which items have been taken."""

    def __init__(self, blocks: Iterator[str], name: str, object_lines: bool) -> None:
        self.blocks = map(io.IncrementalNewlineDecoder(None, translate=True).decode, blocks)
        self.name = name
        self.object_lines = object_lines
        self.buffer = ""
        self.position = 0
        self.line = 1
        self.items_read = 0
        self.in_array = False
        self.ended = False

    def read_more(self) -> None:
        """Read as much again as is left over, which keeps repeated attempts at an item linear."""
        self.buffer = self.buffer[self.position :]
        self.position = 0
        self._check_size(self.buffer)
        wanted = 2 * len(self.buffer)
        in_first_line = "\n" not in self.buffer
        for block in self.blocks:
            self.buffer += block
            # The writer of a pipe may be waiting for the answer to this line.
            if len(self.buffer) > wanted or (in_first_line and "\n" in block):
                return
        self.ended = True

    def items(self) -> Iterator[JsonItem]:
        """Yield the items that are whole in the buffer."""
        decode = json.JSONDecoder().raw_decode
        buffer = self.buffer
        while (start := self._skip_gap()) < len(buffer):
            if self.object_lines and buffer[start] != "{":
                item = self._skip_line("it is not in braces")
            else:
                try:
                    value, end = decode(buffer, start)
                except json.JSONDecodeError as error:
                    cut_off = error.msg.startswith("Unterminated") or error.pos > len(buffer) - 10
                    if cut_off and not self.ended:
                        return
                    line = self.line + buffer.count("\n", start, error.pos)
                    location = describe_location(self.name, line)
                    item = self._skip_line(error.msg, f"{location}: not valid JSON: {error.msg}.")
                except (RecursionError, ValueError):
                    item = self._skip_line("nested too deeply, or a number is too long")
                else:
                    item = self._take(value, end)
            if item is None:
                return
            yield item

    def _skip_gap(self) -> int:
        """Return the position of the next item, after moving there."""
        outside = _GAP_IN_LINES if self.object_lines else _GAP_OUTSIDE
        while True:
            gap = (_GAP_INSIDE if self.in_array else outside).match(self.buffer, self.position)
            assert gap
            self.position = gap.end()
            self.line += gap[0].count("\n")
            if not gap[1]:
                return self.position
            self.in_array = not self.in_array

    def _take(self, value: Any, end: int) -> JsonItem:
        text = self.buffer[self.position : end]
        self._check_size(text)
        self.items_read += 1
        item = JsonItem(value, text, self.line, self.items_read if self.in_array else 0)
        self.position = end
        self.line += text.count("\n")
        return item

    def _skip_line(self, reason: str, message: str = "") -> JsonItem | None:
        """Return the rest of the line as a bad item, or None if it has not all arrived."""
        end = self.buffer.find("\n", self.position)
        if end < 0:
            if not (self.ended or self.in_array):
                return None
            end = len(self.buffer)
        text = self.buffer[self.position : end]
        message = message or f"{self._location()}: {reason}."
        # Only in JSON lines is it plain where the next item begins.
        if self.in_array or not (self.object_lines or text[1:].strip()):
            raise UserError(message) from None
        self.position = end
        return JsonItem(None, text, self.line, fault=Fault(reason, message))

    def _location(self) -> str:
        return describe_location(self.name, self.line, self.items_read + 1 if self.in_array else 0)

    def _check_size(self, text: str) -> None:
        if 4 * len(text) > MAX_LINE and len(text.encode(errors="replace")) > MAX_LINE:
            raise UserError(
                f"{self._location()}: the record is over the limit of 16 MB. Split its text."
            )
