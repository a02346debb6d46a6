"""Replacing entities by placeholders. All else in a text stays as it is."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from nertagger.errors import UserError, quote
from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine
from nertagger.text.batch import TokenBatch
from nertagger.text.markup import is_html_element
from nertagger.text.spans import Span, outer_first

_TAG = re.compile(r"<(/?)(\w++)[^<>]*+>")

Names = defaultdict[str, dict[str, int]]
"""The number of each name that a document has had so far, by its type."""


def check_types(engine: Engine, types: Collection[str]) -> None:
    if unknown := [label for label in types if label not in engine.spec.types]:
        known = quote(list(engine.spec.types), 400)
        raise UserError(f"the model has no type {quote(unknown[0])}. It has {known}.")


def redacted(
    engine: Engine, texts: Texts, types: Collection[str], number: bool, threshold: float | None
) -> list[str]:
    check_types(engine, types)
    texts = engine.match_rules(texts)
    found, _ = engine.tag(texts)
    spans = [[Span(e.start, e.end, e.label) for e in own if e.label in types] for own in found]
    if threshold is not None:
        for owner, span in _likely(engine, texts, types, threshold):
            spans[owner].append(span)
    contents: Any = texts.contents
    names: defaultdict[Hashable, Names] = defaultdict(lambda: defaultdict(dict))
    rows = zip(contents, spans, texts.documents or range(len(spans)), strict=True)
    return [_replaced(text, own, names[key] if number else None) for text, own, key in rows]


def _likely(
    engine: Engine, texts: Texts, types: Collection[str], threshold: float
) -> Iterator[tuple[int, Span]]:
    """Runs of tokens that are at least so likely to have one of the types, with their texts."""
    tagset = engine.spec.tagset
    labels = [label for label in tagset.types if label in types]
    members = tagset.labels[:, None] == np.array(labels, object)  # [tag, type]

    def runs(split: TokenBatch, emissions: np.ndarray) -> list[tuple[int, Span]]:
        marginals = engine.backend.decoder.marginals(emissions, split.lengths)
        by_type = marginals @ members
        kinds = np.where(by_type.sum(1) >= threshold, by_type.argmax(1), -1)
        # A token that likely opens an entity starts a run of its own.
        apart = marginals[:, [tag.role in "BS" for tag in tagset.tags]].sum(1) > 0.5
        apart[split.lengths.cumsum() - split.lengths] = True
        firsts = np.flatnonzero(apart | (kinds != np.roll(kinds, 1)))
        lasts, text_ids = (
            np.append(firsts[1:], len(kinds)) - 1,
            split.text_ids.repeat(split.lengths),
        )
        columns = text_ids[firsts], split.starts[firsts], split.ends[lasts], kinds[firsts]
        rows = np.stack(columns, 1)[kinds[firsts] >= 0].tolist()
        return [(owner, Span(start, end, labels[kind])) for owner, start, end, kind in rows]

    for found in engine.run(texts, runs) if labels else ():
        yield from found


def _replaced(text: str, spans: Sequence[Span], names: Names | None) -> str:
    """Spans that overlap get one placeholder, with the type of the first."""
    merged: list[Span] = []
    for span in sorted(spans, key=outer_first):
        if merged and span.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, span.end))
        else:
            merged.append(span)
    parts: list[str] = []
    done = 0
    for start, end, label in merged:
        name = " ".join(text[start:end].casefold().split())
        number = "" if names is None else f"_{names[label].setdefault(name, len(names[label]) + 1)}"
        parts += text[done:start], f"[{label}{number}]", *_tags_in(text[start:end])
        done = end
    return "".join(parts) + text[done:]


def _tags_in(covered: str) -> list[str]:
    """Return an entity's HTML tags, without attributes, so that a page stays well formed."""
    tags = _TAG.findall(covered)
    return [f"<{slash}{name}>" for slash, name in tags if is_html_element(name)]
