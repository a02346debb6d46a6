"""Reading records a block at a time, with all that is needed to write them back as they were."""

import csv
import io
import json
import logging
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from nertagger.errors import UserError, count, needs_extra, quote
from nertagger.io import compressed
from nertagger.io.fields import (
    MISSING,
    Keys,
    dotted,
    field_names,
    find,
    first_key,
    folded,
    is_null,
    matching_key,
)
from nertagger.io.files import (
    MAX_LINE,
    STANDARD_STREAM,
    decoded,
    exact_line_blocks,
    line_blocks,
    temporary_copy,
    to_json,
)

log = logging.getLogger(__name__)

Kind = Literal["jsonl", "csv", "parquet"]
KINDS: dict[str, Kind] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
_ROWS, _CHARACTERS = 2048, 2**18
_QUOTED = re.compile('"(?:[^"]|"")*+"')
# An array, or an object that goes on after its first line.
_NOT_JSON_LINES = re.compile(r"\s*+(?:\[|\{(?:[^\r\n]*[{\[,])?[ \t]*+[\r\n])")


@dataclass(frozen=True)
class TableOptions:
    fields: Sequence[str]
    """Where the texts are: names, or paths such as `message.body`."""
    encoding: str | None = None
    skip_bad: bool = False
    every_item: bool = False
    """Whether a path goes through every item of a list. If not, a field has one text."""
    quiet: bool = False
    """For a second reading, which would repeat the warnings of the first."""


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
        if not isinstance(self.rows, list):
            return self.rows.schema.names
        return self.titles or [*dict.fromkeys(chain.from_iterable(self.rows))]

    def records(self) -> list[dict[str, Any]]:
        return self.rows if isinstance(self.rows, list) else python_rows(self.rows)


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

    def block(self, records: Iterable[_Record]) -> Block:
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
        known = quote([*dict.fromkeys(names)], 200)
        return UserError(f"{self.path}: has no field {quote(field)}. It has {known}.")

    def finish(self) -> None:
        if self._skipped and not self._kept:
            raise UserError(f"{self.path}: none of its records can be read.")
        if self._skipped:
            self.warn(f"{self.path}: left out {count(self._skipped, 'record')}.")
        for field, number in self._missing.items():
            self.warn(f"{self.path}: {quote(field)} is missing from {count(number, 'record')}.")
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
                    raise UserError(f"{quote(dotted(keys))} holds {quote(value)}, not a text.")
                texts[keys] = value if isinstance(value, str) else ""
        return texts or {(): ""}


def kind_of(path: Path) -> Kind | None:
    packed = path.suffix.lower() in compressed.SUFFIXES
    return KINDS.get((Path(path.stem) if packed else path).suffix.lower())


def read_blocks(path: Path, options: TableOptions) -> Iterator[Block]:
    """A file of no known suffix, or a pipe, is taken for JSON."""
    read = {"jsonl": _json, "csv": _csv, "parquet": _parquet}[kind_of(path) or "jsonl"]
    reader = _Reader(path, options)
    yield from read(reader)
    reader.finish()


def _json(reader: _Reader) -> Iterator[Block]:
    with compressed.open_unpacked(reader.path) as stream:
        opening = decoded(stream.peek(), reader.options.encoding)
        array = bool(_NOT_JSON_LINES.match(opening))
        batches = _json_document(stream, reader) if array else _json_lines(stream, reader)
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


def _json_lines(stream: io.BufferedReader, reader: _Reader) -> Iterator[list[_Record]]:
    """As many records at a time as have arrived, so that a pipe is answered at once."""
    name = str(reader.path)
    number = 0
    for lines in line_blocks(stream, name, reader.options.encoding):
        records = []
        for line in lines:
            number += 1
            # Files that were joined each bring their byte-order mark.
            if not (line := line.removeprefix("\ufeff").strip()):
                continue
            location = f"{name}, line {number}"
            try:
                records.append(_Record(_json_object(line), location, line))
            except UserError as error:
                reader.reject(f"{location}: {error}")
        if records:
            yield records


def _json_object(line: str) -> dict[str, Any]:
    try:
        if isinstance(record := json.loads(line), dict):
            return record
        reason = "it is not in braces"
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "nested too deeply, or a number is too long")
    raise UserError(
        f"not a JSON record ({reason}). JSON lines have a whole one on each line. A CSV or "
        "Parquet file is known by its suffix."
    )


def _json_document(stream: io.BufferedReader, reader: _Reader) -> Iterator[list[_Record]]:
    from nertagger.config.schema import ReadingOptions
    from nertagger.corpus.findings import Findings, Source
    from nertagger.corpus.formats.json_stream import read_json

    options = ReadingOptions(encoding=reader.options.encoding, skip_bad=reader.options.skip_bad)
    findings = Findings()
    with _plain_file(stream, reader.path) as path:
        source = Source(path, options, findings, name=reader.path)
        yield from _in_batches(_records(read_json(source), reader))
    for _, cases in findings:
        for case in cases:
            reader.reject(str(case))


@contextmanager
def _plain_file(stream: io.BufferedReader, path: Path) -> Iterator[Path]:
    """The path, or a copy of the stream if it comes from a pipe or is compressed."""
    packed = path.suffix.lower() in compressed.SUFFIXES
    if path != STANDARD_STREAM and path.is_file() and not packed:
        yield path
        return
    with temporary_copy(stream, path) as copy:
        yield copy


def _records(items: Iterable[tuple[Any, object]], reader: _Reader) -> Iterator[_Record]:
    for item, location in items:
        if isinstance(item, dict):
            yield _Record(item, location, to_json(item))
        else:
            reader.reject(f"{location}: {quote(item)} is not a JSON record, which is in braces.")


def _wrapper_key(record: dict[str, Any], fields: Sequence[str]) -> str | None:
    """Return the key of the records, if the object is a wrapper such as `{"data": [...]}`."""
    if any(first_key(record, field) for field in fields):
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
    numbered = enumerate(wrapper.values[key], 1)
    return _records(((item, f"{reader.path}, record {n}") for n, item in numbered), reader)


def _in_batches(records: Iterable[_Record]) -> Iterator[list[_Record]]:
    batch: list[_Record] = []
    size = 0
    for record in records:
        batch.append(record)
        size += len(record.line) or 8 + sum(map(len, record.values.values()))
        if size >= _CHARACTERS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _csv(reader: _Reader) -> Iterator[Block]:
    path, options = reader.path, reader.options
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    with _lines(path, options.encoding) as lines:
        head = [*islice(lines, 20)] or [""]
        mark = "\ufeff" if head[0].startswith("\ufeff") else ""
        head[0] = head[0].removeprefix(mark)
        above, separator = _find_header(head, options.fields[0], path)
        if "".join(head[:above]).strip():
            reader.warn(f"{path}: {count(above, 'line')} above the header will be left out.")
        literal = (
            separator == "\t" and path.is_file() and _is_unquoted(path, options.encoding, above)
        )
        # As in `id, body`. The space is then part of the separator, and may precede a quote mark.
        spaced = 0 < head[above].count(f"{separator} ") == head[above].count(separator)
        rows = _rows(
            chain(head[above:], lines),
            above + 1,
            delimiter=separator,
            quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
            skipinitialspace=spaced,
        )
        titles = _titles(next(rows), reader)
        batches = _in_batches(_csv_records(rows, titles, reader))
        for batch in chain([next(batches, [])], batches):
            yield reader.block(batch)._replace(separator=separator, titles=titles, mark=mark)


@contextmanager
def _lines(path: Path, encoding: str | None) -> Iterator[Iterator[str]]:
    """With their ends, of which a lone CR is one."""
    with compressed.open_unpacked(path) as stream:
        blocks = exact_line_blocks(stream, str(path), encoding)
        yield chain.from_iterable(io.StringIO("".join(lines), newline="") for lines in blocks)


class _Row(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]
    fault: str = ""
    """What is wrong with its quote marks. It then has no cells."""

    def location(self, path: Path) -> str:
        if self.first_line == self.last_line:
            return f"{path}, line {self.first_line}"
        return f"{path}, lines {self.first_line} to {self.last_line}"


def _rows(lines: Iterator[str], number: int, **dialect: Any) -> Iterator[_Row]:
    """Yield the rows of lines whose first has that `number`.

    A quote that is not closed swallows the rows after it, so these are read again. No line is
    read more than twice, which keeps the time linear.
    """
    taken: list[str] = []
    again: deque[str] = deque()
    first_new_line = number

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield line

    while True:
        try:
            for cells in csv.reader(feed(), strict=True, **dialect):
                yield _Row(number, number + len(taken) - 1, cells)
                number += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            if number + 1 >= first_new_line:
                first_new_line = number + len(taken)
                again.extend(taken[1:])
                del taken[1:]
            yield _Row(number, number + len(taken) - 1, [], str(error))
            number += len(taken)
            taken.clear()


def _titles(header: _Row, reader: _Reader) -> list[str]:
    if header.fault:
        raise UserError(f"{header.location(reader.path)}: a broken header ({header.fault}).")
    titles = header.cells
    while titles[-2:] == ["", ""]:  # A spreadsheet saves columns that were only styled.
        titles.pop()
    _check_distinct(titles, reader.path)
    for field in reader.options.fields:
        if matching_key(titles, field) is None:
            raise reader.no_field(field, titles)
    return titles


def _check_distinct(titles: Sequence[str], path: Path) -> None:
    if repeated := [title for title, times in Counter(titles).items() if times > 1]:
        raise UserError(f"{path}: two columns have the name {quote(repeated[0])}. Rename one.")


def _csv_records(rows: Iterable[_Row], titles: list[str], reader: _Reader) -> Iterator[_Record]:
    width = len(titles)
    short_rows = 0
    first_short_line = 0
    after_bad_quote = False
    for row in rows:
        cells, fault = row.cells, row.fault
        if width > 1 and not fault and len(cells) <= 1 and not "".join(cells).strip():
            continue
        # The rest of a broken cell would otherwise pass, untagged, as rows with few cells.
        after_bad_quote = bool(fault) or (after_bad_quote and len(cells) < width)
        if after_bad_quote or any(cells[width:]):
            fault = fault or f"{count(len(cells), 'cell')} under {count(width, 'title')}"
            reader.reject(
                f"{row.location(reader.path)}: a broken row ({fault}). A cell with a separator, a "
                "quote mark or a line break needs quotes."
            )
            continue
        if len(cells) < width and any(cells):
            short_rows += 1
            first_short_line = first_short_line or row.first_line
        padded = chain(cells, [""] * (width - len(cells)))
        yield _Record(dict(zip(titles, padded, strict=False)), row.location(reader.path))
    if short_rows:
        reader.warn(
            f"{reader.path}, line {first_short_line}: fewer cells than titles, in "
            f"{count(short_rows, 'row')} in all. The last cells are taken to be empty. If a text "
            "goes on from the line above, it needs quotes."
        )


def _is_unquoted(path: Path, encoding: str | None, above: int) -> bool:
    """Whether some cell's quote mark is only part of its text, and no more lines then misfit."""

    def rows(quoting: int) -> Iterator[_Row]:
        with _lines(path, encoding) as lines:
            yield from _rows(islice(lines, above, None), 1, delimiter="\t", quoting=quoting)

    def misfits(quoting: int) -> int:
        widths = (len(row.cells) for row in rows(quoting) if row.cells or row.fault)
        header = next(widths)
        return sum(width != header for width in widths)

    if len(next(rows(csv.QUOTE_NONE)).cells) == 1:
        return False
    cells = chain.from_iterable(row.cells for row in rows(csv.QUOTE_NONE))
    stray = any(cell.startswith('"') and not _QUOTED.fullmatch(cell) for cell in cells)
    return stray and misfits(csv.QUOTE_NONE) <= misfits(csv.QUOTE_MINIMAL)


def _find_header(head: list[str], field: str, path: Path) -> tuple[int, str]:
    """How many lines stand above the header, and its separator.

    Under a line that is as wide and as full, a cell that reads as the field's name is data.
    """
    found = []
    for separator in "\t,;|" if ".tsv" in map(str.lower, path.suffixes) else ",;\t|":
        read = partial(csv.reader, delimiter=separator, skipinitialspace=True)
        rows = [next(read(line.splitlines()[:1]), []) for line in head]
        sizes = [(len(cells), sum(map(bool, cells))) for cells in rows]
        for number, (cells, (width, filled)) in enumerate(zip(rows, sizes, strict=True)):
            data = any(other == width and full >= filled for other, full in sizes[:number])
            if folded(field) in map(folded, cells) and not data:
                found.append((filled, number, separator))
    if not found:
        first = quote(head[0].strip(), 200) if head[0] else "nothing"
        raise UserError(f"{path}: has no column {quote(field)}. Its first line holds {first}.")
    # A title may be the field's name alone.
    _, number, separator = min(found, key=lambda header: (header[0] == 1, header[1]))
    return number, separator


def _parquet(reader: _Reader) -> Iterator[Block]:
    with needs_extra("parquet"):
        import pyarrow as pa
        from pyarrow import parquet

    path = reader.path
    with compressed.open_unpacked(path) as stream:
        try:
            file = parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            columns = _text_columns(file.schema_arrow.names, reader)
            empty = pa.RecordBatch.from_pylist([], file.schema_arrow)
            done = 0
            for parts in _parquet_parts(file, path):
                table = pa.Table.from_batches(parts, file.schema_arrow).combine_chunks()
                (batch,) = table.to_batches() or [empty]
                numbered = enumerate(python_rows(batch.select(columns)), done + 1)
                records = (_Record(row, f"{path}, row {number}") for number, row in numbered)
                yield reader.block(records)._replace(rows=batch)
                done += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{path}: not a whole Parquet file ({error}).") from None


def _parquet_parts(file: Any, path: Path) -> Iterator[list[Any]]:
    """Yield the Arrow batches of each block. A file without rows has one block, without any."""
    limit = max(compressed.MAX_UNPACKED, compressed.MAX_RATIO * path.stat().st_size)
    parts: list[Any] = []
    rows = size = 0
    for part in compressed.parquet_batches(file, path, limit):
        if rows >= _ROWS or size > compressed.MAX_UNPACKED:
            yield parts
            parts = []
            rows = size = 0
        parts.append(part)
        rows += len(part)
        size += part.nbytes
        if size > limit:
            raise compressed.too_large(path)
    yield parts


def _text_columns(names: Sequence[str], reader: _Reader) -> list[str]:
    _check_distinct(names, reader.path)
    columns = []
    for field in reader.options.fields:
        if not (step := first_key(names, field)):
            raise reader.no_field(field, names)
        columns.append(step[0])
    return [*dict.fromkeys(columns)]


def python_rows(batch: Any) -> list[dict[str, Any]]:
    """Return a dictionary for each row of an Arrow batch or table."""
    try:
        return batch.to_pylist()
    except (ValueError, OverflowError) as error:
        raise UserError(
            f"a Parquet column has a value that Python cannot hold ({error}). A column that has "
            "no text to tag is copied unread if the output is Parquet too."
        ) from None
