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
from nertagger.corpus.formats.fields import Item, keys_for, parse_cell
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
        return next(
            (n for n in filled if len(rows[n]) > 1 and _text_columns(rows[n], source)), None
        )

    for dialect in sniff(lines[:_SAMPLE_ROWS], find_header):
        # The last of these lines may end inside a cell, so the reading is not strict.
        reader = csv.reader(
            lines[dialect.header_index :],
            delimiter=dialect.separator,
            skipinitialspace=dialect.spaced,
        )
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
            return Table(dialect, header)
    return None


def _text_columns(header: list[str], source: Source) -> list[int]:
    """Return the indexes of the columns whose titles say that they hold a text or tokens."""
    titles = tuple(cell.strip() for cell in header)
    named = source.options.columns
    keys = (key for role in ("text", "token") for key in keys_for(titles, role, named.get(role)))
    return list(map(titles.index, keys))


def _is_labelled(header: list[str], body: list[list[str]], source: Source) -> bool:
    """Return whether rows have cells of tags or spans, marks in the text, or one span each."""
    texts = _text_columns(header, source)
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
    """Return whether all are tags, and not the words of a sentence that has the word O."""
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
                    yield [parse_cell(cell) for cell in cells[:_PAIR]], location
    if above_header:
        raise UserError(f"{source.path}: the quotes in its header are broken.")


def pair_files(files: Sequence[Path], encoding: str | None) -> dict[Path, Path]:
    """Return, for each file of words, the file beside it that has their tags on the same lines."""
    words: defaultdict[Path, dict[Path, int]] = defaultdict(dict)
    tags: dict[Path, int] = {}
    for file in files:
        with open_input(file) as stream:
            rows = [line.split() for line in decoded(stream.read(2**13), encoding).splitlines()]
        items = [item for row in rows for item in row]
        opens_with_outside = any(row[:1] == ["O"] for row in rows)  # As no row of columns does.
        typed = opens_with_outside or all(split_tag(item, "prefix") for item in items[:-1])
        holds_tags = "O" in items and len(items) > len(rows) and typed and _are_all_tags(items[:-1])
        first_length = len(rows[0]) if rows else 0
        if holds_tags:
            tags[file] = first_length
        else:
            words[file.parent][file] = first_length
    pairs = {}
    for file, size in tags.items():
        word_files = words[file.parent]
        same_length = [path for path in word_files if word_files[path] == size]
        candidates = {str(path): path for path in same_length or word_files}
        for name in get_close_matches(str(file), candidates, n=1, cutoff=0):
            pairs[candidates[name]] = file
            del word_files[candidates[name]]
    return pairs


def read_pair(source: Source, tags: Path) -> Iterator[Item]:
    sides = (read_lines(path, source.options.encoding) for path in (source.path, tags))
    pairs = zip_longest(*sides, fillvalue=(0, ""))
    for number, ((_, token_line), (_, tag_line)) in enumerate(pairs, 1):
        yield {"tokens": token_line, "tags": tag_line}, source.at(number)
