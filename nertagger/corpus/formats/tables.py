"""A whole sentence or text on each row: of a CSV or TSV file, or of a pair of files."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from nertagger.corpus.findings import Source
from nertagger.corpus.formats import inline
from nertagger.corpus.formats.fields import keys_for, unpacked
from nertagger.corpus.formats.json_stream import Item
from nertagger.corpus.formats.layout import TITLE
from nertagger.corpus.formats.shapes import is_one_span
from nertagger.corpus.tags import are_tags, split_tag
from nertagger.errors import UserError, count, quote
from nertagger.io.files import MAX_LINE, decoded, open_input, read_lines, read_text

_QUOTED_CELLS = re.compile(r'(?:(?:"(?:[^"]|"")*+"|(?!")[^\t\r\n]*+)(?:[\t\r\n]|\Z))*+')
_FILLED_LIST = re.compile(r"""\s*(?:\[\s*(?:[\[({'"]|np\.|-?\d+[, ])|\{\s*['"])""")
_PAIR = 2


class Table(NamedTuple):
    separator: str
    header: list[str] | None


def find_table(lines: Sequence[str], source: Source) -> Table | None:
    """None unless each row holds a text, and labels for it."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    for separator in "\t,;|":
        rows = [row for row in islice(csv.reader(lines, delimiter=separator), 500) if any(row)]
        header = next((row for row in rows[:20] if len(row) > 1 and _texts_in(row, source)), None)
        body = rows[rows.index(header) + 1 :] if header else rows
        body = [row for row in body if len(row) == (len(header) if header else _PAIR)]
        if 2 * len(body) < len(rows) - (rows.index(header) + 1 if header else 0):
            continue
        if (
            _is_labelled(header, body, source)
            if header
            else 2 * sum(map(_holds_labels, body)) > len(rows)
        ):
            return Table(separator, header)
    return None


def _texts_in(header: list[str], source: Source) -> list[int]:
    titles, named = tuple(cell.strip() for cell in header), source.options.columns
    keys = (key for role in ("text", "token") for key in keys_for(titles, role, named.get(role)))
    return list(map(titles.index, keys))


def _is_labelled(header: list[str], body: list[list[str]], source: Source) -> bool:
    """By cells of tags or spans, by marks in the text, or by one span on each row."""
    texts = _texts_in(header, source)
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
    text = read_text(source.path, source.options.encoding).removeprefix("\ufeff")
    # With tabs, quote marks are text unless they wrap whole cells.
    bare = table.separator == "\t" and not _QUOTED_CELLS.fullmatch(text)
    stream, mark = io.StringIO(text, newline=""), None if bare else '"'
    reader = csv.reader(stream, delimiter=table.separator, quotechar=mark, strict=True)
    location, above, titles = (
        source.at(1),
        bool(table.header),
        [t.strip() for t in table.header or ()],
    )
    try:
        for row in reader:
            if [cell.strip() for cell in row] == titles and titles:
                above = False
            elif above and any(row):
                source.findings.add(TITLE, location, quote(" ".join(row)))
            elif "".join(row).strip():
                with source.item(location):
                    if len(row) < (width := len(titles) or _PAIR) or any(row[width:]):
                        raise UserError(
                            f"{location}: expected {width} cells, but found "
                            f"{count(len(row), 'cell')}. A cell that holds the separator needs "
                            "quotes."
                        )
                    cells = dict(zip(titles, row, strict=False))
                    yield cells or [unpacked(cell) for cell in row[:2]], location
            location = source.at(reader.line_num + 1)
    except csv.Error as error:
        raise UserError(f"{location}: a quoted cell is broken ({error}).") from None
    if above:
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
