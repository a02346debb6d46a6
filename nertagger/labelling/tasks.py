"""Texts on their way to an annotation tool."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from nertagger.corpus.sentence import Example, Passage
from nertagger.inference.chunks import Texts
from nertagger.inference.engine import Engine
from nertagger.inference.entity import Entity, confident
from nertagger.tables.reading import Block
from nertagger.tables.writing import plain
from nertagger.text.joining import join_tokens, token_offsets


class Task(NamedTuple):
    text: str
    fields: dict[str, Any] | None = None
    """The rest of the record that it came from."""
    entities: Sequence[Entity] = ()
    edges: Sequence[int] = ()
    """Where its tokens start and end, if it came as tokens."""
    unknown: Sequence[int] = ()
    """Where each token of unknown label starts."""

    @property
    def meta(self) -> dict[str, Any]:
        """Its fields under a key that no tool reads labels from."""
        return {"meta": plain(self.fields)} if self.fields else {}


def from_lines(lines: Iterable[str]) -> list[Task]:
    return list(map(Task, lines))


def from_records(block: Block) -> list[Task]:
    return [
        Task(text, {key: value for key, value in record.items() if key not in block.fields})
        for text, record in zip(block.texts, block.records(), strict=True)
    ]


def from_example(example: Example) -> Task:
    if isinstance(example, Passage):
        text = example.content
        return Task(text, None, [Entity(*s, text[s.start : s.end], 1.0) for s in example.spans])
    text, (starts, ends) = join_tokens(example.tokens), token_offsets(example.tokens)
    spans = [(starts[start], ends[end - 1], label) for start, end, label in example.spans]
    entities = [Entity(start, end, label, text[start:end], 1.0) for start, end, label in spans]
    return Task(text, None, entities, starts + ends, [starts[token] for token in example.unknown])


def prelabelled(engine: Engine, blocks: Iterable[list[Task]], least: float = 0) -> Iterator[Task]:
    """With the model's entities of at `least` that confidence."""
    for tasks in blocks:
        found = confident(engine.tag(Texts([task.text for task in tasks]))[0], least)
        yield from (task._replace(entities=own) for task, own in zip(tasks, found, strict=True))
