"""From the lines of a column file to rows of cells, whatever separates them."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from nertagger.corpus.findings import Kind, Severity
from nertagger.errors import UserError

TITLE = Kind("title", Severity.NOTE, "Lines above the header", "They are skipped.")
# How many lines are looked at to find a file's separator and layout.
SAMPLE = 5000
SEPARATORS = {"\t": "tabs", " ": "spaces", ",": "commas", ";": "semicolons", "|": "bars"}

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_JSON = re.compile(r'[\s\[]*\{\s*"\w+"\s*:')
_REMARK = re.compile(r"#(?:\s|#|[\w.-]+\s*[=:])")


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Without the spaces around them, and without empty ones at the end. None on a blank line."""


def split_rows(lines: Iterable[tuple[int, str]], file: str) -> tuple[Iterator[Row], str]:
    """The rows, and the separator."""
    lines = iter(lines)
    head = list(islice(lines, SAMPLE))
    if _JSON.match("".join(text[:200] for _, text in head[:5])):
        raise UserError(
            f"{file}: this is JSON, not columns. If it comes through a pipe, name its format with "
            "--format, or data.format in a config."
        )
    sample = [text for _, text in head if text.strip() and not looks_like_comment(text)]
    separator = _separator(sample or [text for _, text in head if text.strip()])
    lines = chain(head, lines)
    if separator == " ":
        return (Row(number, _split_spaces(text)) for number, text in lines), separator
    if separator == "\t" and not _spreadsheet_quotes(sample):
        return (Row(number, _split_tabs(text)) for number, text in lines), separator
    return _split_quoted(lines, separator, file), separator


def looks_like_comment(text: str) -> bool:
    """`# text = ...` does, and `#hashtag` does not."""
    return bool(_REMARK.match(text))


def _separator(sample: list[str]) -> str:
    for separator in "\t;,|":
        if 2 * sum(separator in text.strip(" ") for text in sample) > len(sample):
            # Features such as `Case=Nom|Number=Sing` can put one on most rows of a spaced file.
            widths = [len(_split_spaces(text)) for text in sample]
            spaced = min(widths) == max(widths) > 1 and not any(
                f"{separator} " in text for text in sample if not text.startswith(separator)
            )
            if separator == "\t" or not spaced:
                return separator
    return " "


def _spreadsheet_quotes(sample: list[str]) -> bool:
    """Whether a tabbed file's quote marks wrap its cells. In most corpora they are tokens."""
    cells = [cell for text in sample for cell in text.split("\t") if '"' in cell]
    return all(map(_QUOTED.fullmatch, cells)) and any(
        cell == '"O"' or '""' in cell[1:-1] or "," in cell for cell in cells
    )


def _split_spaces(text: str) -> list[str]:
    """Only ASCII spaces and tabs separate: U+3000 and U+00A0 can be tokens."""
    cells = [cell for cell in text.replace("\t", " ").split(" ") if cell]
    return cells if text.strip() else []


def _split_tabs(text: str) -> list[str]:
    return _tidy(text.split("\t")) if "\t" in text else _split_spaces(text)


def _split_quoted(lines: Iterable[tuple[int, str]], separator: str, file: str) -> Iterator[Row]:
    for number, text in lines:
        if '"' not in text or looks_like_comment(text):
            yield Row(number, _tidy(text.split(separator)))
            continue
        reader = csv.reader(
            [text.rstrip()], delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            yield Row(number, _tidy(next(reader)))
        except csv.Error as error:
            raise UserError(
                f"{file}, line {number}: a quoted cell is broken ({error}). A cell cannot hold a "
                'line break, and a quote mark as a token is written """".'
            ) from None


def _tidy(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip(" ") or cell[:1] for cell in cells]
