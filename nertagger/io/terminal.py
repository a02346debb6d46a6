"""What a user is shown: text that cannot act on a terminal, and the cells of a table of scores."""

import codecs
import io
import re
from typing import Any, BinaryIO

SCORE_TITLES = "precision", "recall", "F1", "support"
# Control characters, and those that reorder the text around them.
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_CONTROL_BUT_LAYOUT = re.compile(rf"(?!\t|\r?\n){_CONTROL.pattern}")


def printable(text: str, lines: bool = False) -> str:
    """Escape whatever a terminal would obey. With `lines`, tabs and line ends stay."""
    pattern = _CONTROL_BUT_LAYOUT if lines else _CONTROL
    return pattern.sub(lambda match: ascii(match[0])[1:-1], text)


def score_row(name: str, figures: dict[str, Any]) -> list[str]:
    """Return the cells under `SCORE_TITLES`, after a name."""
    percentages = (f"{100 * figures[key]:.2f}" for key in ("precision", "recall", "f1"))
    return [name, *percentages, str(figures["support"])]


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
