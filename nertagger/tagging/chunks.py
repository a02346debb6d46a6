"""Cutting any amount of text into chunks of bounded size, a document at a time."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nertagger.text.batch import TokenBatch, concatenate
from nertagger.text.entity import Entity
from nertagger.text.splitting import Content, Newlines, tokenize_batches
from nertagger.text.tokenizer import Tokenizer


class Texts(NamedTuple):
    contents: Sequence[Content]
    columns: Sequence[Sequence[Sequence[str]]] = ()
    """[text, column, token], or empty if no text has any."""
    documents: Sequence[Hashable] | None = None
    """A key for each text. Without one, or with None, a text is a document of its own."""
    rule_entities: Mapping[int, Sequence[Entity]] | None = None
    """The entities that rules make, once they are found, by the number of their text."""


class Chunk(NamedTuple):
    batch: TokenBatch
    sections: list[int]
    """The first sentence of each section: a document, or a part of a long one."""


def chunks(
    texts: Texts, tokenizer: Tokenizer, newlines: Newlines, tokens: int, section_tokens: int
) -> Iterator[Chunk]:
    """Whole sections, about `tokens` at a time. A document's sections depend on it alone.

    A section has one sentence, or at most `section_tokens`.
    """
    order: Sequence[int] = range(len(texts.contents))
    documents = order if texts.documents is None else _numbered(texts.documents)
    if texts.documents is not None:
        order = sorted(order, key=documents.__getitem__)

    waiting: list[TokenBatch] = []
    sections: list[int] = []
    count = size = room = 0
    current = None
    for split in tokenize_batches(tokenizer, texts.contents, order, newlines):
        first, text_ids = 0, map(documents.__getitem__, split.text_ids.tolist())
        for number, (document, length) in enumerate(
            zip(text_ids, split.lengths.tolist(), strict=True)
        ):
            if document != current or length > room:
                if size >= tokens:
                    yield Chunk(concatenate([*waiting, split.part(first, number)]), sections)
                    waiting, sections, first, count, size = [], [], number, 0, 0
                sections.append(count)
                current, room = document, section_tokens
            count, size, room = count + 1, size + length, room - length
        waiting.append(split.part(first, len(split.lengths)))
    if waiting:
        yield Chunk(concatenate(waiting), sections)


def columns_in(split: TokenBatch, texts: Texts, count: int) -> list[list[str]]:
    """[column, token]"""
    if not count:
        return []
    places = list(
        zip(split.text_ids.repeat(split.lengths).tolist(), split.starts.tolist(), strict=True)
    )
    return [[texts.columns[owner][n][start] for owner, start in places] for n in range(count)]


def _numbered(keys: Sequence[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [n if key is None else numbers.setdefault(key, n) for n, key in enumerate(keys)]
