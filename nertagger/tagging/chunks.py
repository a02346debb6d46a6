"""Cutting any amount of text into chunks of bounded size, a document at a time."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nertagger.text.batch import TokenBatch, concatenate
from nertagger.text.entity import Entity
from nertagger.text.splitting import Content, Newlines, tokenize_batches
from nertagger.text.tokenizer import Tokenizer


class Texts(NamedTuple):
    """The input of the engine. A text's id is its index in `contents`."""

    contents: Sequence[Content]
    columns: Sequence[Sequence[Sequence[str]]] = ()
    """[text, column, token], or empty if no text has any."""
    documents: Sequence[Hashable] | None = None
    """A key for each text. Without one, or with None, a text is a document of its own."""
    rule_entities: Mapping[int, Sequence[Entity]] | None = None
    """The entities that rules make, by text id, or None until the rules are matched."""


class Chunk(NamedTuple):
    batch: TokenBatch
    sections: list[int]
    """The first sentence of each section: a document, or a part of a long one."""


def chunks(
    texts: Texts, tokenizer: Tokenizer, newlines: Newlines, tokens: int, section_tokens: int
) -> Iterator[Chunk]:
    """Yield chunks of whole sections, each with about `tokens` tokens.

    A section has one sentence, or at most `section_tokens`. How a document is cut into sections
    does not depend on the other documents.
    """
    order: Sequence[int] = range(len(texts.contents))
    document_ids = order
    if texts.documents is not None:
        document_ids = _document_ids(texts.documents)
        order = sorted(order, key=document_ids.__getitem__)

    pending: list[TokenBatch] = []
    sections: list[int] = []
    sentence_count = 0
    token_count = 0
    section_room = 0
    current_document = None
    for batch in tokenize_batches(tokenizer, texts.contents, order, newlines):
        first = 0
        documents = map(document_ids.__getitem__, batch.text_ids.tolist())
        lengths = batch.lengths.tolist()
        for index, (document, length) in enumerate(zip(documents, lengths, strict=True)):
            if document != current_document or length > section_room:
                if token_count >= tokens:
                    yield Chunk(concatenate([*pending, batch.part(first, index)]), sections)
                    pending = []
                    sections = []
                    first = index
                    sentence_count = token_count = 0
                sections.append(sentence_count)
                current_document = document
                section_room = section_tokens
            sentence_count += 1
            token_count += length
            section_room -= length
        pending.append(batch.part(first, len(lengths)))
    if pending:
        yield Chunk(concatenate(pending), sections)


def _document_ids(keys: Sequence[Hashable]) -> list[int]:
    """Return, for each text, the id of the first text of its document."""
    first_ids: dict[Hashable, int] = {}
    return [
        text_id if key is None else first_ids.setdefault(key, text_id)
        for text_id, key in enumerate(keys)
    ]


def columns_in(batch: TokenBatch, texts: Texts, count: int) -> list[list[str]]:
    """Return [column, token]: the values of the `count` extra columns for the batch's tokens."""
    if not count:
        return []
    text_ids = batch.text_ids.repeat(batch.lengths).tolist()
    positions = list(zip(text_ids, batch.starts.tolist(), strict=True))
    return [
        [texts.columns[text_id][column][start] for text_id, start in positions]
        for column in range(count)
    ]
