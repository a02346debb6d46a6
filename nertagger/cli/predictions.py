"""What `predict` prints for raw text: records, or on a terminal the marked text."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from json.encoder import encode_basestring as _string
from typing import TYPE_CHECKING, Literal, NamedTuple

from nertagger.cli.output import printable
from nertagger.files import safe_json

if TYPE_CHECKING:
    from nertagger.inference.engine import Engine
    from nertagger.inference.entity import Entity
    from nertagger.inference.readings import Reading

log = logging.getLogger(__name__)

WRAPPED = (
    "The text looks wrapped, and each line break ends a sentence. Give --newlines space to read "
    "across them, or --newlines break if they are meant."
)
_JUDGED_LINES = 200
# Cyan, yellow, magenta, green, blue and red, which types take in turn.
_COLOURS = 36, 33, 35, 32, 34, 31


class Block(NamedTuple):
    texts: Sequence[str]
    found: Sequence[Sequence["Entity"]]
    readings: Sequence[Sequence["Reading"]] | None
    types: Sequence[str]


def documents_in(
    blocks: Iterator[list[str]], name: str, newlines: Literal["break", "space"] | None
) -> Iterator[list[str]]:
    from nertagger.text.wrapping import looks_wrapped, paragraph_blocks

    if newlines == "space":
        yield from paragraph_blocks(blocks, name)
        return
    opening: list[str] = []  # A pipe may bring its lines one at a time.
    unsaid = newlines is None
    for lines in blocks:
        if unsaid:
            opening += lines[:_JUDGED_LINES]
            if wrapped := looks_wrapped(opening):
                log.warning(WRAPPED)
            unsaid = not wrapped and len(opening) < _JUDGED_LINES
        yield lines


def tagged(
    engine: "Engine",
    blocks: Iterator[list[str]],
    form: Callable[[Block], str],
    least: float,
    n_best: int | None,
    ahead: bool,
) -> Iterator[str]:
    """The output for each block. With `ahead`, the threads each take a whole block."""
    from nertagger.inference.tagger import Tagger
    from nertagger.inference.threads import in_threads

    ahead = ahead and engine.threads > 1 and not n_best
    tagger = Tagger(replace(engine, threads=1) if ahead else engine)

    def work(texts: list[str]) -> str:
        found = tagger.predict(texts, min_confidence=least, newlines=engine.newlines)
        readings = tagger.n_best(texts, n_best, newlines=engine.newlines) if n_best else None
        return form(Block(texts, found, readings, tagger.labels))

    return in_threads(work, blocks, engine.threads) if ahead else map(work, blocks)


def records(block: Block) -> str:
    """JSON lines, spelt out: building dictionaries for `json` takes as long as tagging does."""
    more = [""] * len(block.texts) if block.readings is None else map(_n_best, block.readings)
    lines = [
        f'{{"text": {_string(text)}, "entities": [{_entities(found)}]{rest}}}\n'
        for text, found, rest in zip(block.texts, block.found, more, strict=True)
    ]
    return safe_json("".join(lines))


def _entities(entities: Sequence["Entity"]) -> str:
    return ", ".join(
        [
            f'{{"start": {e.start}, "end": {e.end}, "label": {_string(e.label)}, '
            f'"text": {_string(e.text)}, "confidence": {int(e.confidence * 1e6 + 0.5) / 1e6}}}'
            for e in entities
        ]
    )


def _n_best(readings: Sequence["Reading"]) -> str:
    listed = (
        f'{{"probability": {float(f"{probability:.6g}")}, "entities": [{_entities(entities)}]}}'
        for entities, probability in readings
    )
    return f', "n_best": [{", ".join(listed)}]'


def marked(block: Block) -> str:
    """Each text with its entities as `[Ada|PER]`, in colour unless NO_COLOR is set."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"

    def paint(entity: "Entity | None") -> str:
        if plain or entity is None:
            return "" if plain else "\x1b[0m"
        return f"\x1b[1;{_COLOURS[block.types.index(entity.label) % len(_COLOURS)]}m"

    def shown(text: str, entities: Sequence["Entity"]) -> str:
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
