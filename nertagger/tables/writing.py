"""Writing records back in their order, with one field added or replaced."""

import csv
import io
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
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
            rows = zip(lines, block.texts, values, strict=True)
            lines = [
                line if new == old else _with(line, block.field, new) for line, old, new in rows
            ]
        stream.write(safe_json("".join([line + "\n" for line in lines])).encode())
        stream.flush()


def _with(line: str, field: str, value: object) -> str:
    decode, parts, done, at = json.JSONDecoder().raw_decode, list[str](), 0, 0
    while line[at := _BEFORE_KEY.match(line, at).end()] != "}":  # type: ignore[union-attr]
        key, at = decode(line, at)
        _, at = decode(line, start := _BEFORE_VALUE.match(line, at).end())  # type: ignore[union-attr]
        if key == field:
            parts += line[done:start], to_json(value)
            done = at
    return "".join(parts) + line[done:]


def _json(value: object) -> str:
    """Parquet also has dates, decimals and bytes."""
    return json.dumps(value, ensure_ascii=False, default=str)


def write_csv(
    results: Results,
    added: str | None,
    stream: BinaryIO,
    titles: Sequence[str],
    separator: str | None,
) -> None:
    guarded, pending = 0, [[*titles, *([added] if added else [])]]
    for block, values in results:
        for record, old, new in zip(block.records(), block.texts, values, strict=True):
            if not added and new != old:
                record = record | {block.field: new}
            cells = [_cell(record.get(title)) for title in titles]
            pending.append([*cells, entities_json(new)] if added else cells)  # type: ignore[arg-type]
        text = io.StringIO()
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
    return "" if value is None else str(value)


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
            else:
                field, olds = table.field(block.field), table[block.field].to_pylist()
                news = [old and new for old, new in zip(olds, values, strict=True)]
                column = pa.array(news, field.type)
                table = table.set_column(table.column_names.index(block.field), field, column)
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
