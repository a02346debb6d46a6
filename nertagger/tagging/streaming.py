"""Tagging files of any size, in flat memory."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from io import BufferedReader
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

from nertagger.corpus.example import Example
from nertagger.corpus.serialising import record_json
from nertagger.errors import UserError
from nertagger.io.compressed import open_unpacked
from nertagger.io.documents import Unread, is_document_source
from nertagger.io.files import STANDARD_STREAM, line_blocks, safe_json
from nertagger.io.outputs import Output
from nertagger.io.tables import KINDS, Block, TableOptions, kind_of, read_blocks
from nertagger.io.terminal import printable
from nertagger.io.threads import parallel_map
from nertagger.io.workbook import is_workbook
from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine
from nertagger.tagging.found import by_text
from nertagger.tagging.mentions import mentions
from nertagger.tagging.readings import best_readings
from nertagger.tagging.records import entity_lists, record_lines
from nertagger.tagging.tables import Values, rewrite, write_rows
from nertagger.text.entity import Entity, Reading, confident
from nertagger.text.paragraphs import WRAPPED, looks_wrapped, paragraph_blocks
from nertagger.text.splitting import Newlines

log = logging.getLogger(__name__)

T = TypeVar("T")

_JUDGED_LINES = 200
# Cyan, yellow, magenta, green, blue and red, which types take in turn.
_COLOURS = 36, 33, 35, 32, 34, 31


@dataclass(frozen=True)
class TextFile:
    """Raw text, records or documents to read. `-` is standard input."""

    path: Path
    encoding: str | None = None
    newlines: Newlines | None = None
    """None is `break`, with a warning if the text looks wrapped."""
    fields: Sequence[str] = ()
    """Where records hold their texts. Without any, the file is raw text."""
    skip_bad: bool = False
    unread: Unread = field(default_factory=Unread)

    @property
    def options(self) -> TableOptions:
        return TableOptions(self.fields, self.encoding, self.skip_bad, unread=self.unread)


def text_file(
    path: Path, encoding: str | None, newlines: Newlines | None, field: str | None, skip_bad: bool
) -> TextFile:
    """Return what a command's flags describe. Documents are read as records with a `text`."""
    if is_document_source(path):
        if field not in (None, "text"):
            raise UserError(f"{path} is a folder or a document, not a table. Leave out --columns.")
        field = "text"
    return TextFile(path, encoding, newlines, [field] if field else [], skip_bad)


def pool_file(
    path: Path, encoding: str | None, newlines: Newlines | None, field: str | None, skip_bad: bool
) -> TextFile:
    """Return a file of texts to label. A table's are in its field `text`, unless one is named."""
    field = field or ("text" if kind_of(path) else None)
    check_skips_records(skip_bad, bool(field))
    return text_file(path, encoding, newlines, field, skip_bad)


def check_skips_records(skip_bad: bool, has_fields: bool) -> None:
    if skip_bad and not has_fields:
        raise UserError(
            "raw text has no use for --skip-bad. Leave it out, or give --columns text=FIELD."
        )


def tag_text(
    engine: Engine,
    file: TextFile,
    output: Output,
    min_confidence: float,
    n_best: int | None,
    marked: bool,
) -> None:
    """Write a record for each document, or if `marked` each with its entities as `[Ada|PER]`."""

    def work(engine: Engine, texts: list[str]) -> bytes | memoryview:
        with_rules = engine.match_rules(Texts(texts))
        found = engine.find(with_rules).confident(min_confidence)
        if not (marked or n_best):
            return record_lines(texts, found, engine.backend.compiled)
        readings = best_readings(engine, with_rules, n_best) if n_best else ()
        rows = zip_longest(texts, by_text([found], texts), readings)
        if marked:
            lines = "".join(_marked(*row, engine.spec.types) for row in rows)
        else:
            lines = safe_json("".join([record_json(*row) + "\n" for row in rows]))
        return lines.encode(errors="backslashreplace")

    output.check_suffix("JSON lines", ".jsonl", ".ndjson")
    with open_unpacked(file.path) as source, output.open(escape=not marked) as stream:
        # A pipe's lines are answered as they come, without waiting for the next.
        read_ahead = source.seekable() and not n_best
        for lines in _for_each_block(work, engine, _documents(source, file), read_ahead):
            stream.write(lines)
            stream.flush()


def tag_table(
    engine: Engine, file: TextFile, output: Output, min_confidence: float, key: str
) -> None:
    """Write each record with its text's entities under `key`."""
    one_thread = replace(engine, threads=1)
    is_parquet = KINDS.get(output.suffix) == "parquet"

    def work(block: Block) -> Values:
        found = one_thread.find(Texts(block.texts)).confident(min_confidence)
        return found if is_parquet else entity_lists(block.texts, found, engine.backend.compiled)

    rewrite(file.path, output, file.options, key, work, engine.threads)


def write_mentions(
    engine: Engine, file: TextFile, output: Output, min_confidence: float, as_json: bool
) -> None:
    output.check_suffix("a table", ".csv", *KINDS)
    rows = mentions(engine, example_blocks(file), min_confidence)
    where = "files" if is_document_source(file.path) else "records"
    write_rows(rows, list(rows[0]) if rows else ["text", "label", "count", where], output, as_json)


def example_blocks(file: TextFile) -> Iterator[list[Example]]:
    """Yield unlabelled examples a block at a time. A record's other fields are their `meta`."""
    for texts, others in text_blocks(file):
        if others:
            yield [Example(t).replace(meta=meta) for t, meta in zip(texts, others, strict=True)]
        else:
            yield list(map(Example, texts))


def text_blocks(file: TextFile) -> Iterator[tuple[list[str], list[dict[str, Any]]]]:
    """Yield texts a block at a time, with the other fields of each one's record if it has one."""
    if not file.fields:
        with open_unpacked(file.path) as stream:
            yield from ((texts, []) for texts in _documents(stream, file))
        return
    for block in read_blocks(file.path, file.options):
        others = [
            {key: value for key, value in record.items() if key not in block.fields}
            for record in block.records()
        ]
        yield block.texts, others


def prelabelled(engine: Engine, file: TextFile, min_confidence: float) -> Iterator[Example]:
    """Yield the file's texts with the model's entities."""
    for examples in example_blocks(file):
        found = engine.tag(Texts([example.text for example in examples]))
        yield from map(Example.with_predictions, examples, confident(found, min_confidence))


def _documents(source: BufferedReader, file: TextFile) -> Iterator[list[str]]:
    """Yield them a block at a time."""
    name = "standard input" if file.path == STANDARD_STREAM else str(file.path)
    lines = line_blocks(source, name, file.encoding, lone_cr=False)
    blocks = _unless_structured(lines, file.path, name)
    if file.newlines == "space":
        return paragraph_blocks(blocks, name)
    return blocks if file.newlines else _unless_wrapped(blocks)


def _unless_structured(blocks: Iterator[list[str]], path: Path, name: str) -> Iterator[list[str]]:
    """Yield the same blocks, after a warning if they look like records."""

    def warn() -> None:
        log.warning(
            f"{name} looks like a file of records, but is read as raw text, a document a line. "
            "To take one field of each, give --columns text=FIELD."
        )

    if is_workbook(path) or kind_of(path) == "parquet":
        raise UserError(f"{name} is a table. Name the field to read with --columns text=FIELD.")
    may_warn = kind_of(path) is None
    if not may_warn:
        warn()
    for lines in blocks:
        with suppress(ValueError, RecursionError):
            if may_warn and isinstance(json.loads(lines[0].removeprefix("\ufeff")), dict):
                warn()
        may_warn = False
        yield lines


def _unless_wrapped(blocks: Iterator[list[str]]) -> Iterator[list[str]]:
    opening: list[str] = []  # A pipe may bring its lines one at a time.
    may_warn = True
    for lines in blocks:
        if may_warn:
            opening += lines[:_JUDGED_LINES]
            if wrapped := looks_wrapped(opening):
                log.warning(WRAPPED)
            may_warn = not wrapped and len(opening) < _JUDGED_LINES
        yield lines


def _for_each_block(
    work: Callable[[Engine, list[str]], T],
    engine: Engine,
    blocks: Iterator[list[str]],
    read_ahead: bool,
) -> Iterator[T]:
    """Return the results in order. With `read_ahead`, the threads each take a whole block."""
    if not read_ahead or engine.threads == 1:
        return map(partial(work, engine), blocks)
    return parallel_map(partial(work, replace(engine, threads=1)), blocks, engine.threads)


def _marked(
    text: str, entities: Sequence[Entity], readings: Sequence[Reading] | None, types: Sequence[str]
) -> str:
    lines = [_marked_line(text, entities, types)]
    for reading, probability in readings or ():
        lines.append(f"{probability:8.1%}  {_marked_line(text, reading, types)}")
    return "".join(lines)


def _marked_line(text: str, entities: Sequence[Entity], types: Sequence[str]) -> str:
    parts = []
    done = 0
    open_entities: list[Entity] = []  # The outermost first.
    for entity in (*entities, None):
        start = len(text) if entity is None else entity.start
        while open_entities and open_entities[-1].end <= start:
            closed = open_entities.pop()
            parts.append(printable(f"{text[done : closed.end]}|{closed.label}]", lines=True))
            parts.append(_colour(open_entities[-1] if open_entities else None, types))
            done = closed.end
        parts.append(printable(text[done:start], lines=True))
        done = start
        if entity is not None:
            parts.append(_colour(entity, types) + "[")
            open_entities.append(entity)
    return "".join(parts) + "\n"


def _colour(entity: Entity | None, types: Sequence[str]) -> str:
    """Return the code that starts an entity's colour, or that ends any."""
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return ""
    if entity is None:
        return "\x1b[0m"
    return f"\x1b[1;{_COLOURS[types.index(entity.label) % len(_COLOURS)]}m"
