"""Reading records a block at a time, with all that is needed to write them back as they were."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from nertagger.errors import UserError, count, excerpt, quote
from nertagger.io import compressed
from nertagger.io.delimited import HEADER_ROWS, Row, csv_lines, has_quoted_cells, read_rows, sniff
from nertagger.io.documents import Unread, is_document_source, read_documents
from nertagger.io.fields import (
    MISSING,
    Keys,
    check_distinct,
    dotted,
    field_names,
    find,
    first_key,
    folded,
    is_null,
    matching_key,
)
from nertagger.io.files import decoded, to_json
from nertagger.io.json_stream import JsonItem, describe_location, read_json
from nertagger.io.parquet import python_rows, read_parquet
from nertagger.io.workbook import first_sheet, is_workbook

log = logging.getLogger(__name__)

Kind = Literal["jsonl", "csv", "parquet"]
KINDS: dict[str, Kind] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
_BLOCK_CHARACTERS = 2**18
# An array, or an object that goes on after its first line.
_NOT_JSON_LINES = re.compile(r"\s*+(?:\[|\{(?:[^\r\n]*[{\[,])?[ \t]*+[\r\n])")


@dataclass(frozen=True)
class TableOptions:
    fields: Sequence[str]
    """Where the texts are: names, or paths such as `message.body`. There may be none."""
    encoding: str | None = None
    skip_bad: bool = False
    every_item: bool = False
    """Whether no text of a field may be passed over. A path then goes through every item of a
    list, and a record that repeats a key is bad."""
    quiet: bool = False
    """For a second reading, which would repeat the warnings of the first."""
    unread: Unread | None = None
    """Counts the files of a folder that cannot be read."""


class Block(NamedTuple):
    texts: list[str]
    """Record by record. A record that has none gives one that is empty."""
    locations: list[tuple[int, Keys]]
    """Of each text: its row in the block, and its keys in that row."""
    fields: set[str | int]
    """The records' keys that hold a text directly, as the file spells them."""
    rows: Any
    """A dictionary for each record, or Parquet's batch."""
    lines: Sequence[str] = ()
    """Of JSON: each record on one line."""
    array: bool = False
    """Whether the JSON is a document, not lines."""
    separator: str = ","
    titles: Sequence[str] = ()
    """Of a CSV file's columns."""
    mark: str = ""
    """Its byte-order mark, without which Excel does not read UTF-8."""

    def names(self) -> Sequence[str]:
        """Return the names of the records' fields, in order."""
        if not isinstance(self.rows, list):
            return self.rows.schema.names
        return self.titles or [*dict.fromkeys(chain.from_iterable(self.rows))]

    def records(self) -> list[dict[str, Any]]:
        return self.rows if isinstance(self.rows, list) else python_rows(self.rows)

    def text_records(self) -> list[dict[str, Any]]:
        """Return the records, but of Parquet only the columns that hold strings or lists."""
        if isinstance(self.rows, list):
            return self.rows
        names = [f.name for f in self.rows.schema if re.search("string|list|json", str(f.type))]
        return python_rows(self.rows.select(names)) if names else [{}] * len(self.rows)


class _Record(NamedTuple):
    values: dict[str, Any]
    location: object
    line: str = ""
    """As JSON."""


class _Reader:
    """One reading of a file. It finds the records' texts, and reports what it leaves out."""

    def __init__(self, path: Path, options: TableOptions) -> None:
        self.path = path
        self.options = options
        self._found: set[str] = set()
        self._missing = Counter[str]()
        self._kept = 0
        self._skipped = 0

    def warn(self, message: str) -> None:
        if not self.options.quiet:
            log.warning(message)

    def reject(self, message: str) -> None:
        """Stop at a bad record, unless the user has asked to go on without it."""
        if kind_of(self.path) == "parquet":  # A wrong type is that of a whole column.
            raise UserError(message) from None
        if not self.options.skip_bad:
            raise UserError(f"{message} To leave such records out, give --skip-bad.") from None
        self._skipped += 1
        self.warn(f"Left out: {message}")

    def reject_value(self, value: object, location: str) -> None:
        self.reject(
            f"{location}: {excerpt(value, 'this')} is not a JSON record, which is in braces."
        )

    def block(self, records: Iterable[_Record]) -> Block:
        """Return a block of the records whose texts can be read."""
        texts: list[str] = []
        locations: list[tuple[int, Keys]] = []
        kept: list[_Record] = []
        for record in records:
            try:
                found = self._texts(record.values)
            except UserError as error:
                self.reject(f"{record.location}: {error}")
                continue
            for keys, text in found.items():
                texts.append(text)
                locations.append((len(kept), keys))
            kept.append(record)
        self._kept += len(kept)
        rows = [record.values for record in kept]
        if unknown := [field for field in self._missing if field not in self._found]:
            raise self.no_field(unknown[0], chain.from_iterable(map(field_names, rows)))
        fields = {keys[0] for _, keys in locations if len(keys) == 1}
        return Block(texts, locations, fields, rows, [r.line for r in kept if r.line])

    def no_field(self, field: str, names: Iterable[str]) -> UserError:
        known = excerpt([*dict.fromkeys(names)], "others, whose names could be the text's", 200)
        return UserError(f"{self.path}: has no field {quote(field)}. It has {known}.")

    def finish(self) -> None:
        """Warn of what was left out or never found, once the file has been read."""
        if self._skipped and not self._kept:
            raise UserError(f"{self.path}: none of its records can be read.")
        if self._skipped:
            self.warn(f"{self.path}: left out {count(self._skipped, 'record')}.")
        unchanged = ", whose other fields are not redacted" if self.options.every_item else ""
        for field, number in self._missing.items():
            self.warn(
                f"{self.path}: {quote(field)} is missing from {count(number, 'record')}{unchanged}."
            )
        for field in self.options.fields:
            if self._kept and field not in self._found:
                self.warn(f"{self.path}: no record has a text at {quote(field)}.")

    def _texts(self, record: dict[str, Any]) -> dict[Keys, str]:
        texts: dict[Keys, str] = {}
        for field in self.options.fields:
            if isinstance(value := record.get(field), str):  # The usual case needs no search.
                self._found.add(field)
                texts[field,] = value
                continue
            found = list(find(record, field, self.options.every_item))
            if any(value is MISSING for _, value in found):
                self._missing[field] += 1
            for keys, value in found:
                if value is MISSING:
                    continue
                self._found.add(field)
                if not (isinstance(value, str) or is_null(value)):
                    held = excerpt(value, "a number, an object or the like")
                    raise UserError(f"{quote(dotted(keys))} holds {held}, not a text.")
                texts[keys] = value if isinstance(value, str) else ""
        return texts or {(): ""}


def kind_of(path: Path) -> Kind | None:
    """Return the kind of records that a file's suffix stands for, also before `.gz` and such."""
    if is_workbook(path):
        return "csv"
    packed = path.suffix.lower() in compressed.SUFFIXES
    return KINDS.get((Path(path.stem) if packed else path).suffix.lower())


def read_blocks(path: Path, options: TableOptions) -> Iterator[Block]:
    """Yield a file's records in blocks. A pipe, or a file of no known suffix, is read as JSON.

    A folder, or a document, has a record with `file` and `text` for each file.
    """
    if is_document_source(path):
        yield from _document_blocks(_Reader(path, options))
        return
    by_kind = {"jsonl": _json_blocks, "csv": _csv_blocks, "parquet": _parquet_blocks}
    read = _workbook_blocks if is_workbook(path) else by_kind[kind_of(path) or "jsonl"]
    reader = _Reader(path, options)
    yield from read(reader)
    reader.finish()


def _document_blocks(reader: _Reader) -> Iterator[Block]:
    documents = read_documents(reader.path, reader.options.encoding, reader.options.unread)
    batches = _in_batches(_Record({"file": name, "text": text}, name) for name, text in documents)
    for batch in chain([next(batches, [])], batches):
        yield reader.block(batch)._replace(titles=("file", "text"))


def _json_blocks(reader: _Reader) -> Iterator[Block]:
    with compressed.open_unpacked(reader.path) as stream:
        opening = decoded(stream.peek(), reader.options.encoding)
        array = bool(_NOT_JSON_LINES.match(opening))
        items = read_json(stream, str(reader.path), reader.options.encoding, object_lines=not array)
        records = (list(_json_records(batch, reader, array)) for batch in items)
        batches: Iterator[list[_Record]] = filter(None, records)
        if array:  # Nobody waits for each record's answer, so blocks can be full.
            batches = _in_batches(chain.from_iterable(batches))
        first = next(batches, [])
        if len(first) == 1 and (key := _wrapper_key(first[0].values, reader.options.fields)):
            # Only a file's one object is a wrapper. Among others, it is a record.
            if following := next(batches, None):
                first += following
            else:
                array = True
                batches = _in_batches(_unwrapped(first.pop(), key, reader))
        for batch in chain([first], batches):
            yield reader.block(batch)._replace(array=array)


def _json_records(items: Iterable[JsonItem], reader: _Reader, array: bool) -> Iterator[_Record]:
    """Yield the items that are objects. A line of JSON lines keeps its spelling."""
    name = str(reader.path)
    for value, text, line, record, fault in items:
        location = describe_location(name, line, record)
        if isinstance(value, dict) and reader.options.every_item and _repeats_key(text):
            reader.reject(f"{location}: an object has the same key twice. Keep one.")
        elif isinstance(value, dict):
            yield _Record(value, location, to_json(value) if array or "\n" in text else text)
        elif fault is None:
            reader.reject_value(value, location)
        elif array and not reader.options.skip_bad:
            reader.reject(fault.message)  # It names the line of the fault, not of the record.
        else:
            reader.reject(
                f"{location}: not a JSON record ({fault.reason}). JSON lines have a whole one on "
                "each line. A CSV or Parquet file is known by its suffix."
            )


def _repeats_key(text: str) -> bool:
    objects: list[list[tuple[str, Any]]] = []
    json.loads(text, object_pairs_hook=objects.append)
    return any(len(dict(pairs)) < len(pairs) for pairs in objects)


def _wrapper_key(record: dict[str, Any], fields: Sequence[str]) -> str | None:
    """Return the key of the records, if the object is a wrapper such as `{"data": [...]}`."""
    if not fields or any(first_key(record, field) for field in fields):
        return None
    keys = [
        key
        for key, items in record.items()
        if isinstance(items, list)
        and any(isinstance(item, dict) and first_key(item, fields[0]) for item in items)
    ]
    return keys[0] if len(keys) == 1 else None


def _unwrapped(wrapper: _Record, key: str, reader: _Reader) -> Iterator[_Record]:
    if others := [name for name in wrapper.values if name != key]:
        reader.warn(f"{reader.path}: only {quote(key)} is read. {quote(others)} will be left out.")
    for number, value in enumerate(wrapper.values[key], 1):
        location = f"{reader.path}, record {number}"
        if isinstance(value, dict):
            yield _Record(value, location, to_json(value))
        else:
            reader.reject_value(value, location)


def _in_batches(records: Iterable[_Record]) -> Iterator[list[_Record]]:
    batch: list[_Record] = []
    size = 0
    for record in records:
        batch.append(record)
        size += len(record.line) or 8 + sum(map(len, record.values.values()))
        if size >= _BLOCK_CHARACTERS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _csv_blocks(reader: _Reader) -> Iterator[Block]:
    path = reader.path
    read_lines = partial(csv_lines, path, reader.options.encoding)
    with closing(read_lines()) as lines:
        head = [*islice(lines, HEADER_ROWS)] or [""]
        mark = "\ufeff" if head[0].startswith("\ufeff") else ""
        head[0] = head[0].removeprefix(mark)
        separators = "\t,;|" if ".tsv" in map(str.lower, path.suffixes) else ",;\t|"
        dialect = sniff(head, partial(_find_header, reader.options.fields), separators)[0]
        above = _checked_header(dialect.header_index, head, reader)
        if path.is_file():  # A pipe can be read only once.
            dialect = dialect._replace(quoted=has_quoted_cells(read_lines, dialect))
        rows = read_rows(chain(head[above:], lines), dialect, first_line=above + 1)
        for block in _row_blocks(rows, reader):
            yield block._replace(separator=dialect.separator, mark=mark)


def _workbook_blocks(reader: _Reader) -> Iterator[Block]:
    path = reader.path
    cells, formatted_cells, other_sheets = first_sheet(path)
    if other_sheets:
        reader.warn(f"{path}: only its first sheet is read, and not {quote(other_sheets)}.")
    if formatted_cells:
        _, first = formatted_cells[0]
        example = excerpt(first, "some may look otherwise", 200).strip("'")
        reader.warn(f"{path}: dates and numbers are read without their format, so {example}.")
    head = cells[:HEADER_ROWS] or [[]]
    header_index = _find_header(reader.options.fields, head)
    above = _checked_header(header_index, list(map(" ".join, head)), reader)
    titles = head[above]
    width = max(map(len, cells[above:]))
    titles += [f"column {number}" for number in range(len(titles) + 1, width + 1)]
    rows = (
        Row(number, number, row + [""] * (width - len(row)))
        for number, row in enumerate(cells[above:], above + 1)
        if row or width == 1
    )
    for block in _row_blocks(rows, reader):
        yield block._replace(mark="\ufeff")


def _checked_header(index: int | None, lines: Sequence[str], reader: _Reader) -> int:
    """Return the header's index among the first lines, after a warning of any text above it."""
    if index is None:
        field = quote(reader.options.fields[0])
        first = excerpt(lines[0].strip(), "no such title", 200) if lines[0] else "nothing"
        raise UserError(f"{reader.path}: has no column {field}. Its first line holds {first}.")
    if "".join(lines[:index]).strip():
        reader.warn(f"{reader.path}: {count(index, 'line')} above the header will be left out.")
    return index


def _row_blocks(rows: Iterator[Row], reader: _Reader) -> Iterator[Block]:
    """Yield the records under the first row, which is the header. There is always a block."""
    titles = _titles(next(rows), reader)
    batches = _in_batches(_csv_records(rows, titles, reader))
    for batch in chain([next(batches, [])], batches):
        yield reader.block(batch)._replace(titles=titles)


def _find_header(fields: Sequence[str], rows: list[list[str]]) -> int | None:
    """Return the index of the row that names the first field. One of several cells is preferred.

    Under a row that is as wide and as full, a cell that reads as the field's name is data.
    """
    if not fields:
        return 0
    sizes = [(len(cells), sum(map(bool, cells))) for cells in rows]
    headers = []
    for index, (width, filled) in enumerate(sizes):
        is_data = any(other == width and full >= filled for other, full in sizes[:index])
        if not is_data and folded(fields[0]) in map(folded, rows[index]):
            headers.append(index)
    return min(headers, key=lambda index: sizes[index][1] == 1, default=None)


def _row_location(row: Row, path: Path) -> str:
    if row.first_line == row.last_line:
        return f"{path}, line {row.first_line}"
    return f"{path}, lines {row.first_line} to {row.last_line}"


def _titles(header: Row, reader: _Reader) -> list[str]:
    if header.fault:
        raise UserError(f"{_row_location(header, reader.path)}: a broken header ({header.fault}).")
    titles = header.cells
    while titles[-2:] == ["", ""]:  # A spreadsheet saves columns that were only styled.
        titles.pop()
    check_distinct(titles, reader.path)
    for field in reader.options.fields:
        if matching_key(titles, field) is None:
            raise reader.no_field(field, titles)
    return titles


def _csv_records(rows: Iterable[Row], titles: list[str], reader: _Reader) -> Iterator[_Record]:
    width = len(titles)
    short_rows = 0
    first_short_line = 0
    after_bad_quote = False
    for row in rows:
        _, _, cells, fault = row
        if width > 1 and not fault and len(cells) <= 1 and not "".join(cells).strip():
            continue
        # The rest of a broken cell would otherwise pass, untagged, as rows with few cells.
        after_bad_quote = bool(fault) or (after_bad_quote and len(cells) < width)
        if after_bad_quote or any(cells[width:]):
            fault = fault or f"{count(len(cells), 'cell')} under {count(width, 'title')}"
            reader.reject(
                f"{_row_location(row, reader.path)}: a broken row ({fault}). A cell with a "
                "separator, a quote mark or a line break needs quotes."
            )
            continue
        if len(cells) < width and any(cells):
            short_rows += 1
            first_short_line = first_short_line or row.first_line
        padded = chain(cells, [""] * (width - len(cells)))
        yield _Record(dict(zip(titles, padded, strict=False)), _row_location(row, reader.path))
    if short_rows:
        reader.warn(
            f"{reader.path}, line {first_short_line}: fewer cells than titles, in "
            f"{count(short_rows, 'row')} in all. The last cells are taken to be empty. If a text "
            "goes on from the line above, it needs quotes."
        )


def _parquet_blocks(reader: _Reader) -> Iterator[Block]:
    rows_read = 0
    for batch in read_parquet(reader.path):
        columns = _text_columns(batch.schema.names, reader)
        numbered = enumerate(python_rows(batch.select(columns)), rows_read + 1)
        records = (_Record(row, f"{reader.path}, row {number}") for number, row in numbered)
        yield reader.block(records)._replace(rows=batch)
        rows_read += len(batch)


def _text_columns(names: Sequence[str], reader: _Reader) -> list[str]:
    columns = []
    for field in reader.options.fields:
        if not (step := first_key(names, field)):
            raise reader.no_field(field, names)
        columns.append(step[0])
    return [*dict.fromkeys(columns)]
