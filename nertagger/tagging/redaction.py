"""Replacing entities by placeholders. All else in a text stays as it is."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import cast

import numpy as np

from nertagger.errors import UserError, quote
from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine
from nertagger.text.batch import TokenBatch
from nertagger.text.markup import is_html_element
from nertagger.text.spans import Span, outer_first

_TAG = re.compile(r"<(/?)(\w++)[^<>]*+>")

_NameNumbers = defaultdict[str, dict[str, int]]
"""The number of each name that a document has had so far, by its type."""


def check_types(engine: Engine, types: Collection[str]) -> None:
    if unknown := [label for label in types if label not in engine.spec.types]:
        known = quote(list(engine.spec.types), 400)
        raise UserError(f"the model has no type {quote(unknown[0])}. It has {known}.")


def redacted(
    engine: Engine, texts: Texts, types: Collection[str], number: bool, threshold: float | None
) -> list[str]:
    """Return the texts with their entities of those types replaced, as by `[PER]`.

    With `number`, each name of a document has its own placeholder, as `[PER_2]`. With `threshold`,
    tokens that are at least so likely to have one of the types are replaced too.
    """
    check_types(engine, types)
    texts = engine.match_rules(texts)
    found = engine.tag(texts)
    spans = [
        [
            Span(entity.start, entity.end, entity.label)
            for entity in entities
            if entity.label in types
        ]
        for entities in found
    ]
    if threshold is not None:
        for text_id, span in _likely_spans(engine, texts, types, threshold):
            spans[text_id].append(span)
    contents = cast(Sequence[str], texts.contents)
    documents = texts.documents or range(len(spans))
    names: defaultdict[Hashable, _NameNumbers] = defaultdict(lambda: defaultdict(dict))
    return [
        _with_placeholders(text, text_spans, names[document] if number else None)
        for text, text_spans, document in zip(contents, spans, documents, strict=True)
    ]


def _likely_spans(
    engine: Engine, texts: Texts, types: Collection[str], threshold: float
) -> Iterator[tuple[int, Span]]:
    """Yield, with its text id, each run of tokens that is likely to have one of the types."""
    tagset = engine.spec.tagset
    labels = [label for label in tagset.types if label in types]
    if not labels:
        return
    has_type = tagset.labels[:, None] == np.array(labels, object)  # [tag, type]

    def likely_runs(batch: TokenBatch, emissions: np.ndarray) -> list[tuple[int, Span]]:
        marginals = engine.backend.decoder.marginals(emissions, batch.lengths)
        by_type = marginals @ has_type
        label_ids = np.where(by_type.sum(1) >= threshold, by_type.argmax(1), -1)
        # A token that likely opens an entity starts a run of its own.
        opens = marginals[:, [tag.role in "BS" for tag in tagset.tags]].sum(1) > 0.5
        opens[batch.lengths.cumsum() - batch.lengths] = True
        firsts = np.flatnonzero(opens | (label_ids != np.roll(label_ids, 1)))
        lasts = np.append(firsts[1:], len(label_ids)) - 1
        text_ids = batch.text_ids.repeat(batch.lengths)
        columns = text_ids[firsts], batch.starts[firsts], batch.ends[lasts], label_ids[firsts]
        rows = np.stack(columns, 1)[label_ids[firsts] >= 0].tolist()
        return [
            (text_id, Span(start, end, labels[label_id])) for text_id, start, end, label_id in rows
        ]

    for found in engine.run(texts, likely_runs):
        yield from found


def _with_placeholders(text: str, spans: Sequence[Span], names: _NameNumbers | None) -> str:
    """Return the text with its spans replaced. Overlapping ones share the first's placeholder."""
    merged: list[Span] = []
    for span in sorted(spans, key=outer_first):
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, span.end))
        else:
            merged.append(span)
    parts: list[str] = []
    done = 0
    for start, end, label in merged:
        covered = text[start:end]
        placeholder = f"[{label}]"
        if names is not None:
            name = " ".join(covered.casefold().split())
            number = names[label].setdefault(name, len(names[label]) + 1)
            placeholder = f"[{label}_{number}]"
        parts += [text[done:start], placeholder, *_tags_in(covered)]
        done = end
    return "".join(parts) + text[done:]


def _tags_in(covered: str) -> list[str]:
    """Return an entity's HTML tags, without attributes, so that a page stays well formed."""
    tags = _TAG.findall(covered)
    return [f"<{slash}{name}>" for slash, name in tags if is_html_element(name)]
