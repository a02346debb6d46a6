"""What `predict` and `redact` make of raw text."""

import codecs
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import BufferedReader
from itertools import chain, zip_longest
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from nertagger.corpus.example import Example, Location
from nertagger.corpus.serialising import record_json
from nertagger.io.compressed import open_unpacked
from nertagger.io.files import STANDARD_STREAM, exact_line_blocks, line_blocks, safe_json
from nertagger.io.tables import TableOptions, kind_of, read_blocks
from nertagger.io.terminal import printable
from nertagger.io.threads import parallel_map
from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine
from nertagger.tagging.readings import best_readings
from nertagger.text.entity import Entity, Reading, confident
from nertagger.text.paragraphs import WRAPPED, looks_wrapped, paragraph_blocks

log = logging.getLogger(__name__)

T = TypeVar("T")

_JUDGED_LINES = 200
# Cyan, yellow, magenta, green, blue and red, which types take in turn.
_COLOURS = 36, 33, 35, 32, 34, 31


class Tagged(NamedTuple):
    texts: Sequence[str]
    found: Sequence[Sequence[Entity]]
    readings: Sequence[Sequence[Reading]] | None
    types: Sequence[str]


def raw_documents(
    source: BufferedReader,
    path: Path,
    encoding: str | None,
    newlines: Literal["break", "space"] | None,
    exact: bool = False,
) -> Iterator[list[str]]:
    """A block at a time. With `exact` they keep their line ends, so joined they are the file."""
    name = "standard input" if path == STANDARD_STREAM else str(path)
    read = exact_line_blocks if exact else partial(line_blocks, lone_cr=False)
    blocks = _unless_structured(read(source, name, encoding), path, name)
    if newlines == "space":
        return paragraph_blocks(blocks, name, exact=exact)
    return blocks if newlines else _unless_wrapped(blocks)


def _unless_structured(blocks: Iterator[list[str]], path: Path, name: str) -> Iterator[list[str]]:
    """The same blocks, after a warning if they look like records."""

    def warn() -> None:
        log.warning(
            f"{name} looks like a file of records, but is read as raw text, a document a line. "
            "To take one field of each, give --columns text=FIELD."
        )

    unsaid = kind_of(path) is None
    if not unsaid:
        warn()
    for lines in blocks:
        with suppress(ValueError, RecursionError):
            if unsaid and isinstance(json.loads(lines[0].removeprefix("\ufeff")), dict):
                warn()
        unsaid = False
        yield lines


def _unless_wrapped(blocks: Iterator[list[str]]) -> Iterator[list[str]]:
    opening: list[str] = []  # A pipe may bring its lines one at a time.
    unsaid = True
    for lines in blocks:
        if unsaid:
            opening += lines[:_JUDGED_LINES]
            if wrapped := looks_wrapped(opening):
                log.warning(WRAPPED)
            unsaid = not wrapped and len(opening) < _JUDGED_LINES
        yield lines


def encoded(texts: Iterable[str], encoding: str | None) -> Iterator[bytes]:
    """In the encoding that they were read in. Only a type's name can be foreign to it."""
    texts = iter(texts)
    for first in texts:  # Reading it has shown that the encoding exists.
        yield from codecs.iterencode(chain([first], texts), encoding or "utf-8", "backslashreplace")


def for_each_block(
    work: Callable[[Engine, list[str]], T], engine: Engine, blocks: Iterator[list[str]], ahead: bool
) -> Iterator[T]:
    """With `ahead`, the threads each take a whole block."""
    if not ahead or engine.threads == 1:
        return map(partial(work, engine), blocks)
    return parallel_map(partial(work, replace(engine, threads=1)), blocks, engine.threads)


def tagged(least: float, n_best: int | None, engine: Engine, texts: list[str]) -> Tagged:
    ruled = engine.match_rules(Texts(texts))
    found = confident(engine.tag(ruled)[0], least)
    readings = best_readings(engine, ruled, n_best) if n_best else None
    return Tagged(texts, found, readings, engine.spec.types)


def records(block: Tagged) -> str:
    rows = zip_longest(block.texts, block.found, block.readings or ())
    return safe_json("".join([record_json(*row) + "\n" for row in rows]))


def marked(block: Tagged) -> str:
    """Each text with its entities as `[Ada|PER]`, in colour unless NO_COLOR is set."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"

    def paint(entity: Entity | None) -> str:
        if plain or entity is None:
            return "" if plain else "\x1b[0m"
        return f"\x1b[1;{_COLOURS[block.types.index(entity.label) % len(_COLOURS)]}m"

    def shown(text: str, entities: Sequence[Entity]) -> str:
        parts, done = [], 0
        around: list[Entity] = []  # The entities that are open, the outermost first.
        for entity in (*entities, None):
            start = len(text) if entity is None else entity.start
            while around and around[-1].end <= start:
                closed = around.pop()
                parts.append(printable(f"{text[done : closed.end]}|{closed.label}]", lines=True))
                parts.append(paint(around[-1] if around else None))
                done = closed.end
            parts.append(printable(text[done:start], lines=True))
            done = start
            if entity is not None:
                parts.append(paint(entity) + "[")
                around.append(entity)
        return "".join(parts) + "\n"

    lines = []
    for number, (text, entities) in enumerate(zip(block.texts, block.found, strict=True)):
        lines.append(shown(text, entities))
        for reading, probability in block.readings[number] if block.readings else ():
            lines.append(f"{probability:8.1%}  {shown(text, reading)}")
    return "".join(lines)


def example_blocks(
    path: Path,
    field: str | None,
    encoding: str | None,
    newlines: Literal["break", "space"] | None,
    skip_bad: bool,
) -> Iterator[list[Example]]:
    """Yield unlabelled examples a block at a time, from a table's `field` or else from raw text."""
    location = Location(str(path), 0)
    if not field:
        with open_unpacked(path) as stream:
            for texts in raw_documents(stream, path, encoding, newlines):
                yield [Example.unchecked(text, (), location) for text in texts]
        return
    for block in read_blocks(path, TableOptions([field], encoding, skip_bad)):
        examples = []
        for text, record in zip(block.texts, block.records(), strict=True):
            meta = {key: value for key, value in record.items() if key not in block.fields}
            examples.append(Example.unchecked(text, (), location).replace(meta=meta))
        yield examples


def prelabelled(
    engine: Engine, blocks: Iterable[list[Example]], min_confidence: float = 0
) -> Iterator[Example]:
    """Yield the examples with the model's entities."""
    for examples in blocks:
        found, _ = engine.tag(Texts([example.text for example in examples]))
        yield from map(Example.with_predictions, examples, confident(found, min_confidence))
