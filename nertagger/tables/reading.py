"""Reading records a block at a time, with all that is needed to write them back as they were."""

import csv
import io
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, product
from pathlib import Path
from typing import Any, Literal, NamedTuple

from nertagger import compressed
from nertagger.errors import UserError, count, needs_extra, quote
from nertagger.files import MAX_LINE, exact_line_blocks, line_blocks

log = logging.getLogger(__name__)

Kind = Literal["jsonl", "csv", "parquet"]
KINDS: dict[str, Kind] = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
_ROWS, _CHARACTERS = 2048, 2**18
_QUOTED = re.compile('"(?:[^"]|"")*+"')


class Block(NamedTuple):
    fields: Sequence[str]
    """The keys of the texts, as the file spells them."""
    texts: list[str]
    """Record by record, one for each field. Empty where a record has none."""
    rows: Any
    """A dictionary for each record, or Parquet's batch."""
    lines: Sequence[str] = ()
    """Of JSON, as they were written."""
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
        return self.rows if isinstance(self.rows, list) else self.rows.to_pylist()


def kind_of(path: Path) -> Kind | None:
    packed = path.suffix.lower() in compressed.SUFFIXES
    return KINDS.get((Path(path.stem) if packed else path).suffix.lower())


def read_blocks(path: Path, fields: Sequence[str], encoding: str | None) -> Iterator[Block]:
    """A file of no known suffix, or a pipe, is taken for JSON lines."""
    kind = kind_of(path)
    if kind == "parquet":
        return _parquet(path, fields)
    return _csv(path, fields, encoding) if kind == "csv" else _json_lines(path, fields, encoding)


def _json_lines(path: Path, fields: Sequence[str], encoding: str | None) -> Iterator[Block]:
    done, lacking, keys = 0, Counter[str](), list[str]()
    with compressed.open_unpacked(path) as stream:
        for block in line_blocks(stream, str(path), encoding, lone_cr=False):
            numbers = [number for number, line in enumerate(block, done + 1) if line.strip()]
            lines, done = [line.strip() for line in block if line.strip()], done + len(block)
            rows = [
                _record(line, path, number) for line, number in zip(lines, numbers, strict=True)
            ]
            if not rows:
                continue
            keys = keys or _keys([*dict.fromkeys(chain.from_iterable(rows))], fields, path)
            for key, (row, number) in product(keys, zip(rows, numbers, strict=True)):
                if key not in row:
                    _check_spelling(row, key, f"{path}, line {number}")
                    lacking[key] += 1
            columns = {key: [row.get(key) for row in rows] for key in keys}
            yield Block(keys, _texts(columns, numbers, f"{path}, line"), rows, lines)
    for key, number in lacking.items():
        log.warning(f"{path}: {quote(key)} is missing from {count(number, 'record')}.")


def _check_spelling(row: dict[str, Any], key: str, where: str) -> None:
    if alike := [own for own in row if _plain(own) == _plain(key)]:
        raise UserError(f"{where}: has {quote(alike[0])} for {quote(key)}. Spell it one way.")


def _record(line: str, path: Path, number: int) -> dict[str, Any]:
    try:
        if isinstance(record := json.loads(line), dict):
            return record
        reason = "it is not in braces"
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "nested too deeply, or a number is too long")
    raise UserError(
        f"{path}, line {number}: not a JSON record ({reason}). JSON lines have a whole one on each "
        "line. A CSV or Parquet file is known by its suffix."
    )


def _csv(path: Path, fields: Sequence[str], encoding: str | None) -> Iterator[Block]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    with _lines(path, encoding) as lines:
        head = [*islice(lines, 20)] or [""]
        mark, head[0] = "\ufeff" * head[0].startswith("\ufeff"), head[0].removeprefix("\ufeff")
        above, separator = _find_header(head, fields[0], path)
        literal = separator == "\t" and path.is_file() and _is_unquoted(path, encoding, above)
        quoting: Any = csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL
        body = chain(head[above:], lines)
        reader = csv.reader(body, delimiter=separator, quoting=quoting, strict=True)
        try:
            titles, rows, size = next(reader), [], 0
            while titles[-2:] == ["", ""]:  # A spreadsheet saves columns that were only styled.
                titles.pop()
            if len({*titles}) < len(titles):
                raise UserError(f"{path}: two columns have the same name. Give each its own.")
            keys = _keys(titles, fields, path)

            def block(rows: list[dict[str, str]]) -> Block:
                texts = [row[key] for row in rows for key in keys]
                return Block(keys, texts, rows, (), separator, titles, mark)

            for cells in reader:
                if any(cells[len(titles) :]):
                    raise csv.Error(f"{len(cells)} cells under {len(titles)} titles")
                if cells or len(titles) == 1:
                    rows.append(dict(zip(titles, chain(cells, [""] * len(titles)), strict=False)))
                if (size := size + sum(map(len, cells)) + 8) >= _CHARACTERS:
                    yield block(rows)
                    rows, size = [], 0
        except csv.Error as error:
            raise UserError(
                f"{path}, line {above + reader.line_num}: a broken row ({error}). A cell with a "
                "separator, a quote mark or a line break needs quotes."
            ) from None
        yield block(rows)


@contextmanager
def _lines(path: Path, encoding: str | None) -> Iterator[Iterator[str]]:
    """With their ends, of which a lone CR is one."""
    with compressed.open_unpacked(path) as stream:
        blocks = exact_line_blocks(stream, str(path), encoding)
        yield chain.from_iterable(io.StringIO("".join(lines), newline="") for lines in blocks)


def _is_unquoted(path: Path, encoding: str | None, above: int) -> bool:
    """Whether each line is a whole row, and some cell's quote mark is only part of its text."""
    widths, stray = set[int](), False
    with _lines(path, encoding) as lines:
        for line in filter(str.strip, islice(lines, above, None)):
            widths.add(len(cells := line.rstrip("\r\n").split("\t")))
            stray = stray or any(c.startswith('"') and not _QUOTED.fullmatch(c) for c in cells)
    return stray and len(widths) == 1 and widths != {1}


def _find_header(head: list[str], field: str, path: Path) -> tuple[int, str]:
    """How many lines stand above the header, and its separator.

    Under a line that is as wide and as full, a cell that reads as the field's name is data.
    """
    found = []
    for separator in "\t,;|" if ".tsv" in map(str.lower, path.suffixes) else ",;\t|":
        rows = [next(csv.reader(line.splitlines()[:1], delimiter=separator), []) for line in head]
        sizes = [(len(cells), sum(map(bool, cells))) for cells in rows]
        for number, (cells, (width, filled)) in enumerate(zip(rows, sizes, strict=True)):
            data = any(own == width and full >= filled for own, full in sizes[:number])
            if _plain(field) in map(_plain, cells) and not data:
                found.append((filled, number, separator))
    if not found:
        first = quote(head[0].strip(), 200) if head[0] else "nothing"
        raise UserError(f"{path}: has no column {quote(field)}. Its first line holds {first}.")
    # A title may be the field's name alone.
    _, number, separator = min(found, key=lambda own: (own[0] == 1, own[1]))
    if "".join(head[:number]).strip():
        log.warning(f"{path}: {count(number, 'line')} above the header will be left out.")
    return number, separator


def _parquet(path: Path, fields: Sequence[str]) -> Iterator[Block]:
    with needs_extra("parquet"):
        import pyarrow as pa
        from pyarrow import parquet

    with compressed.open_unpacked(path) as stream:
        try:
            file, done = parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False), 0
            keys = _keys(file.schema_arrow.names, fields, path)
            empty = pa.RecordBatch.from_pylist([], file.schema_arrow)
            for batch in (
                file.iter_batches(_ROWS, use_threads=False) if file.metadata.num_rows else [empty]
            ):
                numbers = range(done + 1, (done := done + len(batch)) + 1)
                columns = {key: batch[key].to_pylist() for key in keys}
                yield Block(keys, _texts(columns, numbers, f"{path}, row"), batch)
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{path}: not a whole Parquet file ({error}).") from None


def _keys(keys: Sequence[str], fields: Sequence[str], path: Path) -> list[str]:
    return [*dict.fromkeys(_key(keys, field, path) for field in fields)]


def _key(keys: Sequence[str], field: str, path: Path) -> str:
    alike = [key for key in keys if _plain(key) == _plain(field)]
    if field not in keys and len(alike) != 1:
        raise UserError(f"{path}: has no field {quote(field)}. It has {quote([*keys], 200)}.")
    return field if field in keys else alike[0]


def _plain(key: str) -> str:
    return key.strip().casefold()


def _texts(columns: dict[str, list[Any]], numbers: Sequence[int], where: str) -> list[str]:
    """pandas writes NaN for null."""
    for key, values in columns.items():
        if {*map(type, values)} == {str}:
            continue
        for value, number in zip(values, numbers, strict=True):
            if not isinstance(value, str | None) and value == value:
                raise UserError(f"{where} {number}: {quote(key)} holds {quote(value)}, not a text.")
    by_record = chain.from_iterable(zip(*columns.values(), strict=True))
    return [value if isinstance(value, str) else "" for value in by_record]
