"""What a user of the Python API sees: messages with keywords for flags, progress, and HTML."""

import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path

from nertagger.errors import UserError
from nertagger.io.terminal import printable

_SWITCHES = "best|curve|nested|overwrite|quantize|resume|skip-bad|strip-positions"
_CHOICES = "encoding|ends|format|newlines|offsets|scheme"
_OTHERS = "cache|columns|examples|folds|label-names|llm-model|llm|minutes|parallel|rules|text"
_OTHERS += "|host|model|port|timeout|train|types"
# What stands in quotes is the user's own, and is passed over.
_FLAG = re.compile(
    rf"""(?<!\w)'[^'\n]*'|(?<![\w-])--(?:(?P<switch>{_SWITCHES})\b"""
    r"|label-names (?P<names>O,B-PER,\.\.\.)|columns (?P<columns>\w+=\w+(?:,\w+=\w+)*)"
    rf"|(?P<choice>{_CHOICES})(?: (?P<value>space|break|onnx|inclusive|exclusive|tokens|bytes"
    rf"|utf-16|code-points))?\b|(?P<other>{_OTHERS})\b|(?P<to>to)\b)"
)


def with_keywords(message: str) -> str:
    """Return a message with Python's keywords in place of the command line's flags."""

    def keyword(match: re.Match[str]) -> str:
        if match["switch"]:
            return f"{match['switch'].replace('-', '_')}=True"
        if match["columns"]:
            return f"columns={dict(pair.split('=') for pair in match['columns'].split(','))}"
        if match["names"]:
            return "label_names=['O', 'B-PER', ...]"
        if match["value"]:
            return f"{match['choice']}={match['value']!r}"
        name = "format" if match["to"] else match["choice"] or match["other"]
        return f"{name.replace('-', '_')}=" if name else match[0]

    return _FLAG.sub(keyword, message)


@contextmanager
def naming_keywords() -> Iterator[None]:
    """Around a public function. The command line still prints an error's own `message`."""
    try:
        yield
    except UserError as error:
        error.args = (with_keywords(error.message),)
        raise


@contextmanager
def showing_progress() -> Iterator[None]:
    """Let the library's progress through, unless the program has set a level for its log."""
    logger = logging.getLogger("nertagger")
    level = logger.level
    logger.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(level)


class KeywordHandler(logging.Handler):
    """Puts keywords into the library's messages, and prints them if no other handler will."""

    def emit(self, record: logging.LogRecord) -> None:
        is_command = record.getMessage().startswith("  nertagger ")  # It is for a shell.
        record.msg = record.getMessage() if is_command else with_keywords(record.getMessage())
        record.args = ()
        if not logging.root.handlers and logging.getLogger("nertagger").handlers == [self]:
            prefix = "warning: " if record.levelno >= logging.WARNING else ""
            print(prefix + printable(record.msg), file=sys.stderr, flush=True)


def as_path(path: str | os.PathLike[str]) -> Path:
    """Return a path in which a string's `~` is the home folder, as a shell would have made it."""
    return Path(os.path.expanduser(path) if isinstance(path, str) else path)  # noqa: PTH111


def html_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table whose cells are text."""

    def row(cells: Sequence[object], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(row(cells, "td") for cells in rows)
    return inert(f"<table><thead>{row(header, 'th')}</thead><tbody>{body}</tbody></table>")


def inert(html: str) -> str:
    """Return HTML in which a notebook does not take dollar signs for mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
