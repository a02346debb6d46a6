"""Writing records back in their order, with one field added, or some replaced."""

import csv
import io
import json
import logging
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle, islice
from operator import attrgetter, or_
from typing import Any, BinaryIO

from nertagger.errors import UserError, count, needs_extra
from nertagger.files import safe_json, to_json
from nertagger.inference.entity import Entity
from nertagger.inference.records import entities_json
from nertagger.tables.reading import Block

log = logging.getLogger(__name__)

Values = Sequence[str] | Sequence[Sequence[Entity]]
Results = Iterable[tuple[Block, Values]]
"""Without an `added` key, the values take the place of the texts."""

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"\s*[+-]?(?:\d[\d.,]*|\.\d+)(?:[eE][+-]?\d+)?%?\s*|[+-]")
_BEFORE_KEY, _BEFORE_VALUE = re.compile(r"[\s{,]*"), re.compile(r"[\s:]*")


def write_json_lines(results: Results, added: str | None, stream: BinaryIO) -> None:
    """A line of JSON keeps its own spelling of everything else."""
    key = to_json(added)
    for block, values in results:
        lines = block.lines or [_json(record) for record in block.records()]
        if added:
            ends = (f"{', ' if line[1:-1].strip() else ''}{key}: " for line in lines)
            parts = zip(lines, ends, map(entities_json, values), strict=True)  # type: ignore[arg-type]
            lines = [f"{line[:-1]}{end}{entities}}}" for line, end, entities in parts]
        else:
            lines = list(map(_with, lines, _changes(block, values)))
        stream.write(safe_json("".join([line + "\n" for line in lines])).encode())
        stream.flush()


def _changes(block: Block, values: Values) -> Iterator[dict[str, object]]:
    """For each record, the fields whose text is new."""
    pairs = zip(cycle(block.fields), block.texts, values)
    while record := [*islice(pairs, len(block.fields))]:
        yield {key: new for key, old, new in record if new != old}


def _with(line: str, changes: dict[str, object]) -> str:
    if not changes:
        return line
    decode, parts, done, at = json.JSONDecoder().raw_decode, list[str](), 0, 0
    while line[at := _BEFORE_KEY.match(line, at).end()] != "}":  # type: ignore[union-attr]
        key, at = decode(line, at)
        _, at = decode(line, start := _BEFORE_VALUE.match(line, at).end())  # type: ignore[union-attr]
        if key in changes:
            parts += line[done:start], to_json(changes[key])
            done = at
    return "".join(parts) + line[done:]


def plain(value: object) -> Any:
    """As JSON can hold it: NaN as null, bytes in Base64, and dates and decimals as text."""

    def text(other: object) -> str:
        return b64encode(other).decode() if isinstance(other, bytes) else str(other)

    return json.loads(json.dumps(value, default=text), parse_constant=lambda _: None)


def _json(value: object) -> str:
    return json.dumps(plain(value), ensure_ascii=False)


def write_csv(
    results: Results,
    added: str | None,
    stream: BinaryIO,
    titles: Sequence[str],
    separator: str | None,
) -> None:
    guarded, pending = 0, [[*titles, *([added] if added else [])]]
    for number, (block, values) in enumerate(results):
        if added:
            for record, entities in zip(block.records(), values, strict=True):
                cells = [_cell(record.get(title)) for title in titles]
                pending.append([*cells, entities_json(entities)])  # type: ignore[arg-type]
        else:
            records = map(or_, block.records(), _changes(block, values))
            pending += [[_cell(record.get(title)) for title in titles] for record in records]
        text = io.StringIO()
        text.write("" if number else block.mark)
        safe = [["'" + cell if _is_formula(cell) else cell for cell in row] for row in pending]
        guarded += sum(a != b for a, b in zip(pending, safe, strict=True))
        csv.writer(text, delimiter=separator or block.separator).writerows(safe)
        stream.write(text.getvalue().encode(errors="backslashreplace"))
        pending = []
    if guarded:
        log.warning(
            f"In {count(guarded, 'row')}, an apostrophe was put before a cell that a spreadsheet "
            "would run as a formula. Offsets do not count it."
        )


def _cell(value: object) -> str:
    if isinstance(value, list | dict | bool):
        return _json(value)
    return "" if value is None else str(plain(value) if isinstance(value, bytes) else value)


def _is_formula(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not _NUMBER.fullmatch(cell)


def write_parquet(
    results: Results, added: str | None, stream: BinaryIO, blocks: Callable[[], Iterator[Block]]
) -> None:
    """`blocks` reads the input anew, to find the types of fields that have none of their own."""
    with needs_extra("parquet"):
        import pyarrow as pa
        from pyarrow import parquet

    numbers, text = {"start": pa.int64(), "end": pa.int64()}, pa.string()
    fields = numbers | {"label": text, "text": text, "confidence": pa.float64(), "rule": text}
    writer = schema = None
    try:
        for block, values in results:
            if isinstance(block.rows, list):
                schema = schema or _schema(blocks(), pa)
                table = pa.Table.from_pylist(block.rows, schema)
            else:
                table = pa.Table.from_batches([block.rows])
            if added:
                own = [list(map(attrgetter(*fields), entities)) for entities in values]
                table = table.append_column(added, pa.array(own, pa.list_(pa.struct(fields))))
            for number, key in enumerate(() if added else block.fields):
                pairs = zip(
                    table[key].to_pylist(), values[number :: len(block.fields)], strict=True
                )
                column = pa.array([old and new for old, new in pairs], table.field(key).type)
                table = table.set_column(table.column_names.index(key), table.field(key), column)
            writer = writer or parquet.ParquetWriter(stream, table.schema)
            writer.write_table(table)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise UserError(f"Parquet cannot hold these records ({error}). Write JSON lines.") from None
    finally:
        if writer:
            writer.close()
    if writer is None:
        raise UserError("there is no record, so a Parquet file would have no columns.")


def _schema(blocks: Iterator[Block], pa: Any) -> Any:
    schema = pa.schema([])
    for block in blocks:
        own = pa.table({key: [row.get(key) for row in block.rows] for key in block.names()})
        schema = pa.unify_schemas([schema, own.schema], promote_options="permissive")
    return schema
