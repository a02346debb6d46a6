"""CSV and TSV: finding a file's separator, header and quoting, and reading its rows."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from nertagger.io.compressed import open_unpacked
from nertagger.io.files import MAX_LINE, exact_line_blocks

HEADER_ROWS = 20
"""A header is looked for among so many rows."""

_QUOTED_CELL = re.compile('"(?:[^"]|"")*+"')


class Dialect(NamedTuple):
    separator: str
    header_index: int | None = None
    """How many lines stand above the header, if there is one."""
    spaced: bool = False
    """Whether a space follows each separator, as in `id, body`. It may precede a quote mark."""
    on_most_lines: bool = True
    """Whether most lines have the separator."""
    quoted: bool = True
    """Whether quote marks wrap cells. If not, they are text. `has_quoted_cells` tells."""


class Row(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]
    fault: str = ""
    """What is wrong with its quote marks. It then has no cells."""


def sniff(
    lines: Sequence[str],
    find_header: Callable[[list[list[str]]], int | None] | None = None,
    separators: str = "\t,;|",
) -> list[Dialect]:
    """Return the dialect that each separator gives to a file's first lines, the likeliest first.

    `find_header` is given the cells of each line, and returns the index of the header, if any.
    The highest header wins, but one of a single cell comes after the others, since it may be a
    title. Ties keep the order of `separators`.
    """
    _raise_field_limit()
    ranks = {}
    for separator in separators:
        with_separator = sum(separator in line.strip(" ") for line in lines)
        dialect = Dialect(separator, on_most_lines=2 * with_separator > len(lines))
        rows = [_loose_cells(line, separator) for line in lines] if find_header else []
        if find_header and (index := find_header(rows)) is not None:
            spaced = 0 < lines[index].count(f"{separator} ") == lines[index].count(separator)
            is_single = sum(map(bool, rows[index])) == 1
            ranks[dialect._replace(header_index=index, spaced=spaced)] = (int(is_single), index)
        else:
            ranks[dialect] = (2, 0)
    return sorted(ranks, key=ranks.__getitem__)


def _loose_cells(line: str, separator: str) -> list[str]:
    return next(csv.reader(line.splitlines()[:1], delimiter=separator, skipinitialspace=True), [])


def _raise_field_limit() -> None:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


def has_quoted_cells(
    read_lines: Callable[[], Iterable[str]], dialect: Dialect, *, tokens: bool = False
) -> bool:
    """Return whether quote marks wrap cells. In many files with tabs they are only text.

    `read_lines` starts the file anew at each call. Where the cells are `tokens`, a quote mark is
    one too, unless some cell shows a spreadsheet's quoting. Where they are texts, quote marks are
    text if one is not closed in its cell, and no more rows then have the wrong width.
    """
    if dialect.separator != "\t":
        return True
    if tokens:
        cells = [cell for line in read_lines() for cell in line.split("\t") if '"' in cell]
        by_spreadsheet = any(cell == '"O"' or '""' in cell[1:-1] or "," in cell for cell in cells)
        return by_spreadsheet and all(map(_QUOTED_CELL.fullmatch, cells))

    def rows(quoted: bool) -> Iterator[Row]:
        lines = islice(read_lines(), dialect.header_index, None)
        return read_rows(lines, Dialect("\t", quoted=quoted))

    def misfits(quoted: bool) -> int:
        widths = (len(row.cells) for row in rows(quoted) if row.cells or row.fault)
        header_width = next(widths)
        return sum(width != header_width for width in widths)

    if any(len(row.cells) == 1 for row in islice(rows(quoted=False), 1)):
        return True
    every_cell = chain.from_iterable(row.cells for row in rows(quoted=False))
    unclosed = any(cell.startswith('"') and not _QUOTED_CELL.fullmatch(cell) for cell in every_cell)
    return not unclosed or misfits(quoted=True) < misfits(quoted=False)


def csv_lines(path: Path, encoding: str | None) -> Generator[str, None, None]:
    """Yield a file's lines with their ends, of which a lone CR is one, and any byte-order mark."""
    with open_unpacked(path) as stream:
        for lines in exact_line_blocks(stream, str(path), encoding):
            yield from io.StringIO("".join(lines), newline="")


def read_rows(lines: Iterator[str], dialect: Dialect, first_line: int = 1) -> Iterator[Row]:
    """Yield the rows of some lines. A row with broken quotes has a fault, and reading goes on.

    A quote that is not closed swallows the rows after it, so these are read again. No line is
    read more than twice, which keeps the time linear.
    """
    _raise_field_limit()
    taken: list[str] = []
    to_read_again: deque[str] = deque()
    number = first_new_line = first_line

    def feed() -> Iterator[str]:
        while line := to_read_again.popleft() if to_read_again else next(lines, ""):
            taken.append(line)
            yield line

    while True:
        reader = csv.reader(
            feed(),
            delimiter=dialect.separator,
            quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
            skipinitialspace=dialect.spaced,
            strict=True,
        )
        try:
            for cells in reader:
                yield Row(number, number + len(taken) - 1, cells)
                number += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            if number + 1 >= first_new_line:
                first_new_line = number + len(taken)
                to_read_again.extend(taken[1:])
                del taken[1:]
            yield Row(number, number + len(taken) - 1, [], str(error))
            number += len(taken)
            taken.clear()
