"""Keeping a user's text from acting on a terminal."""

import codecs
import io
import re
from typing import Any, BinaryIO

# Control characters, and those that reorder the text around them.
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_CONTROL_BUT_LAYOUT = re.compile(rf"(?!\t|\r?\n){_CONTROL.pattern}")


def printable(text: str, lines: bool = False) -> str:
    """Escape whatever a terminal would obey. With `lines`, tabs and line ends stay."""
    pattern = _CONTROL_BUT_LAYOUT if lines else _CONTROL
    return pattern.sub(lambda match: ascii(match[0])[1:-1], text)


class EscapingWriter(io.RawIOBase):
    """Passes UTF-8 on to a terminal in its `printable` form."""

    def __init__(self, terminal: BinaryIO) -> None:
        self._terminal = terminal
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        text = self._decoder.decode(bytes(content))
        self._terminal.write(printable(text, lines=True).encode())
        self._terminal.flush()
        return len(content)
