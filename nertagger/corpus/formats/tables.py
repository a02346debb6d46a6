"""A whole sentence or text on each row: of a CSV or TSV file, or of a pair of files."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from nertagger.corpus.findings import Source
from nertagger.corpus.formats import inline
from nertagger.corpus.formats.fields import Item, keys_for, unpacked
from nertagger.corpus.formats.layout import TITLE
from nertagger.corpus.formats.shapes import is_one_span
from nertagger.corpus.tags import are_tags, split_tag
from nertagger.errors import UserError, count, quote
from nertagger.io.delimited import (
    HEADER_ROWS,
    Dialect,
    csv_lines,
    has_quoted_cells,
    read_rows,
    sniff,
)
from nertagger.io.files import decoded, open_input, read_lines

_FILLED_LIST = re.compile(r"""\s*(?:\[\s*(?:[\[({'"]|np\.|-?\d+[, ])|\{\s*['"])""")
_PAIR = 2
_SAMPLE_ROWS = 500


class Table(NamedTuple):
    dialect: Dialect
    header: list[str] | None


def find_table(lines: Sequence[str], source: Source) -> Table | None:
    """Return how to read a file by its first lines, if each row holds a text and its labels."""

    def find_header(rows: list[list[str]]) -> int | None:
        filled = islice((index for index, row in enumerate(rows) if any(row)), HEADER_ROWS)
        return next((n for n in filled if len(rows[n]) > 1 and _texts_in(rows[n], source)), None)

    for dialect in sniff(lines[:_SAMPLE_ROWS], find_header):
        # The last of these lines may end inside a cell, so the reading is not strict.
        reader = csv.reader(lines[dialect.header_index :], delimiter=dialect.separator)
        rows = [row for row in islice(reader, _SAMPLE_ROWS) if any(row)]
        header = None if dialect.header_index is None else rows.pop(0)
        body = [row for row in rows if len(row) == (len(header) if header else _PAIR)]
        if 2 * len(body) < len(rows):
            continue
        if header:
            is_labelled = _is_labelled(header, body, source)
        else:
            is_labelled = 2 * sum(map(_holds_labels, body)) > len(rows)
        if is_labelled:
            # A space at the start of a text is kept, since offsets count it.
            return Table(dialect._replace(spaced=False), header)
    return None


def _texts_in(header: list[str], source: Source) -> list[int]:
    titles, named = tuple(cell.strip() for cell in header), source.options.columns
    keys = (key for role in ("text", "token") for key in keys_for(titles, role, named.get(role)))
    return list(map(titles.index, keys))


def _is_labelled(header: list[str], body: list[list[str]], source: Source) -> bool:
    """By cells of tags or spans, by marks in the text, or by one span on each row."""
    texts = _texts_in(header, source)
    if not texts:
        return False
    return bool(
        any(_holds_labels(row, texts) for row in body)
        or inline.notation_of([row[texts[0]] for row in body])
        or is_one_span(dict.fromkeys(header, ""), source.options.columns)
    )


def _holds_labels(row: list[str], texts: Sequence[int] = ()) -> bool:
    sizes = {size for cell in row for size in (len(cell.split()), len(cell))}
    for number, cell in enumerate(row):
        if _FILLED_LIST.match(cell) and (number not in texts or cell.startswith("[{")):
            return True
        tags = inline.split_tags(cell)
        if number not in texts and len(tags) > 1 and len(tags) in sizes and _are_all_tags(tags):
            return True
    return False


def _are_all_tags(items: Sequence[str]) -> bool:
    """A sentence can have the word O too."""
    bare = (item for item in items if not (item.isdecimal() or split_tag(item, "prefix")))
    return are_tags(items) and all(map(str.isupper, bare))


def read_table(table: Table, source: Source) -> Iterator[Item]:
    """Yield each row: a dictionary under a header, and a pair of cells without one."""

    def lines() -> Iterator[str]:
        every = csv_lines(source.path, source.options.encoding)
        return chain([next(every, "").lstrip("\ufeff")], every)

    dialect = table.dialect._replace(quoted=has_quoted_cells(lines, table.dialect))
    titles = [title.strip() for title in table.header or ()]
    width = len(titles) or _PAIR
    above_header = bool(titles)
    for line, _, cells, fault in read_rows(lines(), dialect):
        location = source.at(line)
        if fault:
            raise UserError(f"{location}: a quoted cell is broken ({fault}).")
        if titles and [cell.strip() for cell in cells] == titles:
            above_header = False
        elif above_header and any(cells):
            source.findings.add(TITLE, location, quote(" ".join(cells)))
        elif "".join(cells).strip():
            with source.item(location):
                if len(cells) < width or any(cells[width:]):
                    raise UserError(
                        f"{location}: expected {width} cells, but found "
                        f"{count(len(cells), 'cell')}. A cell that holds the separator needs "
                        "quotes."
                    )
                if titles:
                    yield dict(zip(titles, cells, strict=False)), location
                else:
                    yield [unpacked(cell) for cell in cells[:_PAIR]], location
    if above_header:
        raise UserError(f"{source.path}: the quotes in its header are broken.")


def pair_files(files: Sequence[Path], encoding: str | None) -> dict[Path, Path]:
    """For each file of words, the file beside it that has their tags on the same lines."""
    words: defaultdict[Path, dict[Path, int]] = defaultdict(dict)
    tags: dict[Path, int] = {}
    for file in files:
        with open_input(file) as stream:
            rows = [line.split() for line in decoded(stream.read(2**13), encoding).splitlines()]
        items = [item for row in rows for item in row]
        opens_with_outside = any(row[:1] == ["O"] for row in rows)  # As no row of columns does.
        typed = opens_with_outside or all(split_tag(item, "prefix") for item in items[:-1])
        of_tags = "O" in items and len(items) > len(rows) and typed and _are_all_tags(items[:-1])
        (tags if of_tags else words[file.parent])[file] = len(rows[0]) if rows else 0
    pairs = {}
    for file, size in tags.items():
        beside = words[file.parent]
        alike = {str(own): own for own in [w for w in beside if beside[w] == size] or beside}
        for name in get_close_matches(str(file), alike, n=1, cutoff=0):
            pairs[alike[name]] = file
            del beside[alike[name]]
    return pairs


def read_pair(source: Source, tags: Path) -> Iterator[Item]:
    sides = (read_lines(path, source.options.encoding) for path in (source.path, tags))
    for number, (ours, theirs) in enumerate(zip_longest(*sides, fillvalue=(0, "")), 1):
        yield {"tokens": ours[1], "tags": theirs[1]}, source.at(number)
