"""Reading records a block at a time, with all that is needed to write them back as they were."""

import csv
import json
import logging
from collections.abc import Iterator, Sequence
from itertools import chain, islice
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


class Block(NamedTuple):
    field: str
    """The key of the text, as the file spells it."""
    texts: list[str]
    """Empty where a record has none."""
    rows: Any
    """A dictionary for each record, or Parquet's batch."""
    lines: Sequence[str] = ()
    """Of JSON, as they were written."""
    separator: str = ","
    titles: Sequence[str] = ()
    """Of a CSV file's columns."""

    def names(self) -> Sequence[str]:
        if not isinstance(self.rows, list):
            return self.rows.schema.names
        return self.titles or [*dict.fromkeys(chain.from_iterable(self.rows))]

    def records(self) -> list[dict[str, Any]]:
        return self.rows if isinstance(self.rows, list) else self.rows.to_pylist()


def kind_of(path: Path) -> Kind | None:
    packed = path.suffix.lower() in compressed.SUFFIXES
    return KINDS.get((Path(path.stem) if packed else path).suffix.lower())


def read_blocks(path: Path, field: str, encoding: str | None) -> Iterator[Block]:
    """A file of no known suffix, or a pipe, is taken for JSON lines."""
    kind = kind_of(path)
    if kind == "parquet":
        return _parquet(path, field)
    return _csv(path, field, encoding) if kind == "csv" else _json_lines(path, field, encoding)


def _json_lines(path: Path, field: str, encoding: str | None) -> Iterator[Block]:
    done, lacking, key = 0, 0, None
    with compressed.open_unpacked(path) as stream:
        for block in line_blocks(stream, str(path), encoding, lone_cr=False):
            numbers = [number for number, line in enumerate(block, done + 1) if line.strip()]
            lines, done = [line.strip() for line in block if line.strip()], done + len(block)
            rows = [
                _record(line, path, number) for line, number in zip(lines, numbers, strict=True)
            ]
            if rows:
                key = key or _key([*dict.fromkeys(chain.from_iterable(rows))], field, path)
                lacking += sum(key not in row for row in rows)
                texts = _texts([row.get(key) for row in rows], numbers, f"{path}, line", key)
                yield Block(key, texts, rows, lines)
    if lacking:
        log.warning(f"{path}: {quote(key)} is missing from {count(lacking, 'record')}.")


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


def _csv(path: Path, field: str, encoding: str | None) -> Iterator[Block]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    with compressed.open_unpacked(path) as stream:
        lines = chain.from_iterable(exact_line_blocks(stream, str(path), encoding))
        head = [line.removeprefix("\ufeff") for line in islice(lines, 1)] + [*islice(lines, 19)]
        above, separator = _find_header(head, field, path)
        reader = csv.reader(chain(head[above:], lines), delimiter=separator, strict=True)
        try:
            titles, rows, size = next(reader), [], 0
            if len({*titles}) < len(titles):
                raise UserError(f"{path}: two columns have the same name. Give each its own.")
            key = _key(titles, field, path)
            for cells in reader:
                if any(cells[len(titles) :]):
                    raise csv.Error(f"{len(cells)} cells under {len(titles)} titles")
                if cells or len(titles) == 1:
                    rows.append(dict(zip(titles, chain(cells, [""] * len(titles)), strict=False)))
                if (size := size + sum(map(len, cells)) + 8) >= _CHARACTERS:
                    yield Block(key, [row[key] for row in rows], rows, (), separator, titles)
                    rows, size = [], 0
        except csv.Error as error:
            raise UserError(
                f"{path}, line {above + reader.line_num}: a broken row ({error}). A cell with a "
                "separator, a quote mark or a line break needs quotes."
            ) from None
        yield Block(key, [row[key] for row in rows], rows, (), separator, titles)


def _find_header(head: list[str], field: str, path: Path) -> tuple[int, str]:
    """How many lines stand above the header, and its separator."""
    for number, line in enumerate(head):
        splits = {s: next(csv.reader(line.splitlines()[:1], delimiter=s), []) for s in ",;\t|"}
        found = [s for s, cells in splits.items() if _plain(field) in map(_plain, cells)]
        if found:
            if "".join(head[:number]).strip():
                log.warning(f"{path}: {count(number, 'line')} above the header will be left out.")
            tabbed = ".tsv" in map(str.lower, path.suffixes)
            return number, "\t" if tabbed and "\t" in found else found[0]
    first = quote(head[0].strip(), 200) if head else "nothing"
    raise UserError(f"{path}: has no column {quote(field)}. Its first line holds {first}.")


def _parquet(path: Path, field: str) -> Iterator[Block]:
    with needs_extra("parquet"):
        import pyarrow as pa
        from pyarrow import parquet

    with compressed.open_unpacked(path) as stream:
        try:
            file, done = parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False), 0
            key = _key(file.schema_arrow.names, field, path)
            empty = pa.RecordBatch.from_pylist([], file.schema_arrow)
            for batch in (
                file.iter_batches(_ROWS, use_threads=False) if file.metadata.num_rows else [empty]
            ):
                numbers = range(done + 1, (done := done + len(batch)) + 1)
                yield Block(
                    key, _texts(batch[key].to_pylist(), numbers, f"{path}, row", key), batch
                )
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{path}: not a whole Parquet file ({error}).") from None


def _key(keys: Sequence[str], field: str, path: Path) -> str:
    alike = [key for key in keys if _plain(key) == _plain(field)]
    if field not in keys and len(alike) != 1:
        raise UserError(f"{path}: has no field {quote(field)}. It has {quote([*keys], 200)}.")
    return field if field in keys else alike[0]


def _plain(key: str) -> str:
    return key.strip().casefold()


def _texts(values: list[Any], numbers: Sequence[int], where: str, key: str) -> list[str]:
    """pandas writes NaN for null."""
    for value, number in zip(values, numbers, strict=True) if {*map(type, values)} != {str} else ():
        if not isinstance(value, str | None) and value == value:
            raise UserError(f"{where} {number}: {quote(key)} holds {quote(value)}, and no text.")
    return [value if isinstance(value, str) else "" for value in values]
