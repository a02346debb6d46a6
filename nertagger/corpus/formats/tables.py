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

from nertagger.corpus.formats import inline
from nertagger.corpus.formats.fields import keys_for, unpacked
from nertagger.corpus.formats.json_stream import Item
from nertagger.corpus.formats.rows import TITLE, looks_like_comment
from nertagger.corpus.source import Source
from nertagger.corpus.spelling import split_tag
from nertagger.errors import UserError, count, quote
from nertagger.files import MAX_LINE, decoded, read_lines, read_text

_QUOTED_CELLS = re.compile(r'(?:(?:"(?:[^"]|"")*+"|(?!")[^\t\r\n]*+)(?:[\t\r\n]|\Z))*+')
_TAG = re.compile(r"O|[BIES][-_][^\s,]+")


class Table(NamedTuple):
    separator: str
    header: list[str] | None


def holds_columns(lines: Sequence[str], separators: str = "\t ,;") -> bool:
    """Whether most rows have a cell that is one tag."""
    rows = [re.split(f"[{separators}]", line) for line in lines[:500] if line.strip()]
    rows = [row for row in rows if not looks_like_comment(" ".join(row))]
    return 2 * sum(any(_TAG.fullmatch(c.strip(' "')) for c in row) for row in rows) > len(rows)


def find_table(lines: Sequence[str], source: Source) -> Table | None:
    """None unless some cells hold all the labels of a text."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    named = source.options.columns
    for separator in "\t,;|":
        rows = [row for row in islice(csv.reader(lines, delimiter=separator), 500) if any(row)]
        header, texts = None, set()
        for row in rows[:20]:
            titles = tuple(cell.strip() for cell in row)
            own = {
                key for role in ("text", "token") for key in keys_for(titles, role, named.get(role))
            }
            if own and (header is None or len(header) == 1 < len(row)):
                header, texts = row, {titles.index(key) for key in own}
        body = rows[rows.index(header) + 1 :] if header else rows
        labelled = [row for row in body if _holds_labels(row, texts)]
        lone = sum(any(_TAG.fullmatch(cell.strip()) for cell in row) for row in body)
        marked = header and inline.notation_of([c for row in body for c in row[min(texts) :][:1]])
        enough = len(labelled) > (0 if header else len(body) / 2)
        if (
            (enough or (marked and len(header or ()) > 1))
            and (lone <= len(body) / 2 or 2 * len(labelled) > len(body))
            and _parted(body, header)
        ):
            return Table(separator, header)
    return None


def _parted(rows: list[list[str]], header: list[str] | None) -> bool:
    """Whether most rows have as many cells as they should: two, where no header says."""
    return 2 * sum(len(row) == len(header or "..") for row in rows) > len(rows)


def _holds_labels(row: list[str], texts: set[int]) -> bool:
    sizes = {size for cell in row for size in (len(cell.split()), len(cell))}
    for number, cell in enumerate(row if len(row) > 1 else ()):
        if number in texts and not cell.startswith("[{"):
            continue
        tags = inline.split_tags(cell)
        if isinstance(value := unpacked(cell), list | dict) and len(value) and len(cell) > 4:
            return True
        if len(tags) > 1 and _are_tags(tags) and len(tags) in sizes and len({*row}) > 1:
            return True
    return False


def _are_tags(items: Sequence[str]) -> bool:
    typed = "O" in items and all(item.isupper() for item in items)
    return typed or all(item.isdecimal() or split_tag(item, "prefix") for item in items)


def read_table(table: Table, source: Source) -> Iterator[Item]:
    text = read_text(source.path, source.options.encoding).removeprefix("\ufeff")
    # With tabs, quote marks are text unless they wrap whole cells.
    bare = table.separator == "\t" and not _QUOTED_CELLS.fullmatch(text)
    stream, mark = io.StringIO(text, newline=""), None if bare else '"'
    reader = csv.reader(stream, delimiter=table.separator, quotechar=mark, strict=True)
    place, above, titles = source.at(1), bool(table.header), [t.strip() for t in table.header or ()]
    try:
        for row in reader:
            if [cell.strip() for cell in row] == titles and titles:
                above = False
            elif above and any(row):
                source.findings.add(TITLE, place, quote(" ".join(row)))
            elif "".join(row).strip():
                with source.item(place):
                    if len(row) != (width := len(titles) or 2) and any(row[width:] or ["short"]):
                        raise UserError(
                            f"{place}: expected {width} cells, but found {count(len(row), 'cell')}."
                            " A cell that holds the separator needs quotes."
                        )
                    cells = dict(zip(titles, row, strict=False))
                    yield cells or [unpacked(cell) for cell in row[:2]], place
            place = source.at(reader.line_num + 1)
    except csv.Error as error:
        raise UserError(f"{place}: a quoted cell is broken ({error}).") from None
    if above:
        raise UserError(f"{source.path}: the quotes in its header are broken.")


def pair_files(files: Sequence[Path], encoding: str | None) -> dict[Path, Path]:
    """For each file of words, the file beside it that has their tags on the same lines."""
    words: defaultdict[Path, dict[Path, int]] = defaultdict(dict)
    tags: dict[Path, int] = {}
    for file in files:
        with file.open("rb") as stream:
            rows = [line.split() for line in decoded(stream.read(2**13), encoding).splitlines()]
        items = [item for row in rows for item in row]
        of_tags = "O" in items and all(map(_TAG.fullmatch, items[:-1])) and len(rows[0]) > 0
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
