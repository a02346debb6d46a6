"""From a file of records to another, with what a model makes of their texts."""

import csv
import io
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nertagger.corpus.serialising import plain
from nertagger.errors import UserError, count, needs_extra, quote
from nertagger.io.fields import Keys
from nertagger.io.files import STANDARD_STREAM, on_disk, safe_json, to_json
from nertagger.io.outputs import Output
from nertagger.io.parquet import python_rows
from nertagger.io.tables import KINDS, Block, TableOptions, kind_of, read_blocks
from nertagger.io.threads import parallel_map
from nertagger.tagging.found import RULES, Found
from nertagger.text.characters import normalize

log = logging.getLogger(__name__)

Values = Any
"""Each text's entities as JSON, or for Parquet one `Found`. Or each record's new values by keys."""
Results = Iterable[tuple[Block, Values]]
"""Without an `added` key, the values take the place of the old ones."""

Changes = dict[str | int, Any]
"""By key or list position: a new text, None, or the changes inside that value."""

_BEFORE_MEMBER, _BEFORE_VALUE = re.compile(r"[\s,]*"), re.compile(r"[\s:]*")

_FORMULA_START = re.compile(r"[\s\0\ufeff]*+([=+\-@＝＋－＠])")
_NAME = r"(?<![\w.])[\d.]*+[^\W\d][\w.]*+"
# A space may stand before a function's bracket, but so it does before a remark in plain words.
_CALL = re.compile(rf"{_NAME}\(|[^\w\s]\s*+{_NAME}\s++\((?![^\W\d]++(?: [^\W\d]++)*+\))")
_OTHER_SHEET = re.compile(r"\S![\w$']")
_NUMBER = r"[$€£]?(?:\d[\d.,]*+|\.\d++)(?:[eE][+-]?\d++)?"
_CELL = r"\$?[A-Za-z]{1,3}\$?\d++"
_OPERAND = rf'[\s(+\-@]*+(?:{_CELL}(?::{_CELL})?|{_NUMBER}|(?:"[^"]*+")++)[\s)%]*+'
_EXPRESSION = re.compile(rf"{_OPERAND}(?:(?:[+\-*/^&]|[<>=]++){_OPERAND})*+")
_PHONE_NUMBER = r"\+(?:[\s().\-/]*+\d){7,}+"
_DATA = re.compile(rf"\s*+(?:[+-]{_NUMBER}%?|{_PHONE_NUMBER}|@\w++)\s*+")


def rewrite(
    path: Path,
    out: Output,
    options: TableOptions,
    added: str | None,
    work: Callable[[Block], Values],
    threads: int,
) -> None:
    """Write the records with `work`'s results under the key `added`, or in place of old values."""
    input_kind = kind_of(path) or "jsonl"
    kind = KINDS.get(out.suffix) or (input_kind if input_kind == "csv" else "jsonl")
    if out.suffix not in KINDS and not out.is_stream:
        raise UserError(f"{out.path}: end its name in .jsonl, .json, .csv, .tsv or .parquet.")
    out.check(path)
    keeps_suffix = out.suffix not in KINDS or out.suffix in map(str.lower, path.suffixes)

    def process(block: Block) -> tuple[Block, Values]:
        if added in block.names():
            raise UserError(
                f"{path}: already has a field {quote(added)}. Name another for the result, as in "
                f"--columns text={options.fields[0]},entities=found."
            )
        return block, work(block)

    # Columns have to be known before the first row, so JSON is then read twice.
    with (
        on_disk(path) if kind != "jsonl" else nullcontext(path) as source,
        out.open() as stream,
    ):

        def read_again() -> Iterator[Block]:
            return read_blocks(source, replace(options, quiet=True))

        blocks = read_blocks(source, options)
        can_read_ahead = source != STANDARD_STREAM and (source.is_file() or source.is_dir())
        results = parallel_map(process, blocks, threads) if can_read_ahead else map(process, blocks)
        first = [*islice(results, 1)]
        results = chain(first, results)
        array = any(block.array for block, _ in first) or not keeps_suffix
        if kind == "jsonl" and array and out.suffix not in (".jsonl", ".ndjson"):
            write_json_array(results, added, stream)
        elif kind == "jsonl":
            write_json_lines(results, added, stream)
        elif kind == "parquet":
            write_parquet(results, added, stream, read_again)
        else:
            is_json = input_kind == "jsonl" and not any(block.titles for block, _ in first)
            every = read_again() if is_json else (block for block, _ in first)
            titles = [*dict.fromkeys(name for block in every for name in block.names())]
            separator = None
            if not keeps_suffix:
                separator = "\t" if out.suffix == ".tsv" else ","
            write_csv(results, added, stream, titles, separator)


def write_rows(
    rows: list[dict[str, Any]], titles: Sequence[str], out: Output, as_json: bool
) -> None:
    """Write a table in the kind that the suffix says. A stream gets CSV, unless `as_json`."""
    block = Block([], [], set(), rows)
    results: Results = [(block, [{}] * len(rows))]
    kind = KINDS.get(out.suffix) or ("jsonl" if as_json else "csv")
    with out.open() as stream:
        if kind == "csv":
            write_csv(results, None, stream, titles, "\t" if out.suffix == ".tsv" else ",")
        elif kind == "parquet":
            write_parquet(results, None, stream, lambda: iter([block]))
        else:
            (write_json_array if out.suffix == ".json" else write_json_lines)(results, None, stream)


def write_json_lines(results: Results, added: str | None, stream: BinaryIO) -> None:
    for block, values in results:
        lines = _json_records(block, values, added)
        stream.write(safe_json("".join([line + "\n" for line in lines])).encode())
        stream.flush()


def write_json_array(results: Results, added: str | None, stream: BinaryIO) -> None:
    """Write one array, with a record on each line."""
    stream.write(b"[")
    separator = "\n"
    for block, values in results:
        if lines := _json_records(block, values, added):
            stream.write(safe_json(separator + ",\n".join(lines)).encode())
            separator = ",\n"
    stream.write(b"\n]\n")


def _json_records(block: Block, values: Values, added: str | None) -> list[str]:
    """Return each record as a line of JSON, which keeps the input's spelling of all the rest."""
    lines = block.lines or [_json(record) for record in block.records()]
    if not added:
        return list(map(_changed_json, lines, map(_nested, values)))
    key = to_json(added)
    ends = (f"{', ' if line[1:-1].strip() else ''}{key}: " for line in lines)
    parts = zip(lines, ends, values, strict=True)
    return [f"{line[:-1]}{end}{entities}}}" for line, end, entities in parts]


def _nested(values: dict[Keys, str | None]) -> Changes:
    nested: Changes = {}
    for keys, value in values.items():
        changes = nested
        for key in keys[:-1]:
            changes = changes.setdefault(key, {})
        changes[keys[-1]] = value
    return nested


def _changed(value: Any, changes: Changes | str | None) -> Any:
    """Return a copy of a value, with the changes made."""
    if not isinstance(changes, dict):
        return changes
    copy: Any = dict(value) if isinstance(value, dict) else list(value)
    for key, change in changes.items():
        copy[key] = _changed(value[key], change)
    return tuple(copy) if isinstance(value, tuple) else copy  # Parquet's maps are lists of pairs.


def _changed_json(text: str, changes: Changes | str | None) -> str:
    """Return a value's JSON with the changes made."""
    if not isinstance(changes, dict):
        return to_json(changes)
    if not changes or text[0] not in "{[":
        return text
    parts: list[str] = []
    done = 0
    for key, start, end in _members(text):
        if key in changes:
            parts += text[done:start], _changed_json(text[start:end], changes[key])
            done = end
    return "".join(parts) + text[done:]


def _members(text: str) -> Iterator[tuple[str | int, int, int]]:
    """Yield each key of a JSON object, or position in an array, with its value's start and end."""
    decode = json.JSONDecoder().raw_decode
    position = 0
    end = 1
    while text[start := _BEFORE_MEMBER.match(text, end).end()] not in "}]":  # type: ignore[union-attr]
        key = position
        if text[0] == "{":
            key, end = decode(text, start)
            start = _BEFORE_VALUE.match(text, end).end()  # type: ignore[union-attr]
        _, end = decode(text, start)
        yield key, start, end
        position += 1


def _json(value: object) -> str:
    return json.dumps(plain(value), ensure_ascii=False)


def write_csv(
    results: Results,
    added: str | None,
    stream: BinaryIO,
    titles: Sequence[str],
    separator: str | None,
) -> None:
    guarded = 0
    pending = [[*titles, added] if added else [*titles]]
    for number, (block, values) in enumerate(results):
        if added:
            for record, entities in zip(block.records(), values, strict=True):
                cells = [_cell(record.get(title)) for title in titles]
                pending.append([*cells, entities])
        else:
            records = map(_changed, block.records(), map(_nested, values))
            pending += [[_cell(record.get(title)) for title in titles] for record in records]
        text = io.StringIO()
        if number == 0:
            text.write(block.mark)
        safe = [["'" + cell if is_formula(cell) else cell for cell in row] for row in pending]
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


def is_formula(cell: str) -> bool:
    """Return whether a spreadsheet could run the cell.

    After `+`, `-` or `@`, that takes a function, a link to another sheet or program, or a whole
    expression. A signed number, a phone number, a handle and a line of prose are none of these.
    """
    if not (start := _FORMULA_START.match(cell)):
        return False
    formula = normalize("NFKC", cell[start.start(1) :])
    if formula[0] == "=":
        return bool(formula.strip("="))
    calls_program = "!" in formula.partition("|")[2]  # DDE, as in program|topic!item.
    if calls_program or _CALL.search(formula) or _OTHER_SHEET.search(formula):
        return True
    return bool(_EXPRESSION.fullmatch(formula)) and not _DATA.fullmatch(formula)


def write_parquet(
    results: Results, added: str | None, stream: BinaryIO, blocks: Callable[[], Iterator[Block]]
) -> None:
    """Write one Parquet file. `blocks` reads the input anew, to find types for untyped fields."""
    with needs_extra("parquet"):
        import pyarrow as pa
        from pyarrow import parquet

    writer = schema = None
    try:
        for block, values in results:
            if not block.names():
                continue
            if isinstance(block.rows, list):
                if block.titles:
                    schema = pa.schema([(title, pa.string()) for title in block.titles])
                schema = schema or _schema(blocks(), pa)
                table = pa.Table.from_pylist(block.rows, schema)
            else:
                table = pa.Table.from_batches([block.rows])
            if added:
                table = table.append_column(added, _entity_column(values, block.texts, pa))
            else:
                table = _changed_table(table, list(map(_nested, values)), pa)
            writer = writer or parquet.ParquetWriter(stream, table.schema)
            writer.write_table(table)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise UserError(f"Parquet cannot hold these records ({error}). Write JSON lines.") from None
    finally:
        if writer:
            writer.close()
    if writer is None:
        raise UserError("there is no record, so a Parquet file would have no columns.")


def _entity_column(found: Found, texts: Sequence[str], pa: Any) -> Any:
    """Return an Arrow array with a list of entities for each text."""
    fields = {
        "start": pa.array(found.starts),
        "end": pa.array(found.ends),
        "label": pa.array(found.labels, pa.string()).take(found.label_ids),
        "text": pa.array(found.covered(texts), pa.string()),
        "confidence": pa.array(found.confidences),
        "rule": pa.array(RULES, pa.string()).take(found.rule_ids),
    }
    entities = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    edges = found.text_ids.searchsorted(np.arange(len(texts) + 1))
    return pa.ListArray.from_arrays(pa.array(edges, pa.int32()), entities)


def _changed_table(table: Any, by_row: list[Changes], pa: Any) -> Any:
    names = [*{str(name) for changes in by_row for name in changes}]
    if not names:
        return table
    rows = list(map(_changed, python_rows(table.select(names)), by_row))
    for name in names:
        field = table.field(name)
        column = pa.array([row[name] for row in rows], field.type)
        table = table.set_column(table.column_names.index(name), field, column)
    return table


def _schema(blocks: Iterator[Block], pa: Any) -> Any:
    schema = pa.schema([])
    for block in blocks:
        table = pa.table({key: [row.get(key) for row in block.rows] for key in block.names()})
        schema = pa.unify_schemas([schema, table.schema], promote_options="permissive")
    return schema
