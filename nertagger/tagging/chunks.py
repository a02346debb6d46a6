"""Cutting any amount of text into chunks of bounded size, a document at a time."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nertagger.io.limits import MAX_TOKENS
from nertagger.kernels.arrays import Integers
from nertagger.tagging.found import Found
from nertagger.text.batch import TokenBatch, concatenate
from nertagger.text.splitting import Content, Newlines, Splitter


class Texts(NamedTuple):
    """The input of the engine. A text's id is its index in `contents`."""

    contents: Sequence[Content]
    columns: Sequence[Sequence[Sequence[str]]] = ()
    """[text, column, token], or empty if no text has any."""
    documents: Sequence[Hashable] | None = None
    """A key for each text. Without one, or with None, a text is a document of its own."""
    rule_entities: Found | None = None
    """The entities that rules make, in order, or None until the rules are matched."""


class Chunk(NamedTuple):
    batch: TokenBatch
    sections: Integers
    """The first sentence of each section: a document, or a part of a long one."""


def chunks(
    texts: Texts, splitter: Splitter, newlines: Newlines, tokens: int, section_tokens: int
) -> Iterator[Chunk]:
    """Yield chunks of whole sections, each with about `tokens` tokens.

    A section has one sentence, or at most `section_tokens`. How a document is cut into sections
    does not depend on the other documents.
    """
    document_ids = order = None
    if texts.documents is not None:
        document_ids = _document_ids(texts.documents)
        order = document_ids.argsort(kind="stable")

    pending: list[TokenBatch] = []
    size = 0
    enough = tokens
    # A little more than a chunk, so that the first batch is enough for one.
    for batch in splitter.tokenize_batches(texts.contents, order, newlines, tokens * 9 // 8):
        pending.append(batch)
        size += len(batch.form_ids)
        if size > enough:
            # The last section may go on in the next batch.
            *whole, rest = _cut(
                concatenate(pending, splitter.number), document_ids, tokens, section_tokens
            )
            yield from whole
            pending = [rest.batch]
            size = len(rest.batch.form_ids)
            enough = max(tokens, 2 * size)
    if pending:
        yield from _cut(concatenate(pending, splitter.number), document_ids, tokens, section_tokens)


def whole_text(
    content: Content, splitter: Splitter, newlines: Newlines, section_tokens: int
) -> list[Chunk]:
    """Return the one chunk of a short text, or none if it has no token."""
    batches = splitter.tokenize_batches([content], None, newlines)
    return [chunk for batch in batches for chunk in _cut(batch, None, MAX_TOKENS, section_tokens)]


def _cut(
    batch: TokenBatch, document_ids: Integers | None, tokens: int, section_tokens: int
) -> list[Chunk]:
    count = len(batch.lengths)
    if count == 1:
        return [Chunk(batch, np.zeros(1, np.int64))]
    edges = np.append(0, batch.lengths.cumsum())
    documents = batch.text_ids if document_ids is None else document_ids[batch.text_ids]
    sections = np.append(_sections(documents, edges, section_tokens), count)
    section_edges = edges[sections]
    cut = []
    first = 0
    while first < len(sections) - 1:
        stop = min(section_edges.searchsorted(section_edges[first] + tokens), len(sections) - 1)
        part = batch.part(sections[first], sections[stop])
        cut.append(Chunk(part, sections[first:stop] - sections[first]))
        first = stop
    return cut


def _sections(documents: Integers, edges: Integers, limit: int) -> Integers:
    """Return each section's first sentence, from the sentences' documents and first tokens."""
    if not limit:
        return np.arange(len(documents))
    opens = np.ones(len(documents) + 1, bool)
    opens[1:-1] = documents[1:] != documents[:-1]
    bounds = np.flatnonzero(opens)
    for document in np.flatnonzero(np.diff(edges[bounds]) > limit).tolist():
        first = bounds[document]
        while first < bounds[document + 1]:
            opens[first] = True
            first = max(edges.searchsorted(edges[first] + limit, "right") - 1, first + 1)
    return np.flatnonzero(opens[:-1])


def _document_ids(keys: Sequence[Hashable]) -> Integers:
    """Return, for each text, the id of the first text of its document."""
    first_ids: dict[Hashable, int] = {}
    ids = [
        text_id if key is None else first_ids.setdefault(key, text_id)
        for text_id, key in enumerate(keys)
    ]
    return np.array(ids, np.int64)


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
