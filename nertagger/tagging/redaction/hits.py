"""What one source wants hidden, and the spans that all of them come to."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import regex

from nertagger.text.markup import MARKUP, Edit, PlainText, percent_decoded, plain_texts

# The certainty of a hit that is more than a likely token.
REPEAT, MODEL, RULE = 2.0, 3.0, 4.0

_LINE = re.compile(r"\S(?:[^\t\n\r\v\f\x85\u2028\u2029]*\S)?")
# What may stand inside a name: a hyphen at the end of a line, or a middle initial.
_INTERRUPTION = regex.compile(
    r"(?<=\p{Ll})(?:[-\u2010] ?\r?\n *+(?=\p{Ll})| \p{Lu}\.?(?= \p{Lu}\p{Ll}))"
)


class Hit(NamedTuple):
    start: int
    end: int
    label: str
    certainty: float
    """Of a likely token, its probability."""

    @property
    def is_weak(self) -> bool:
        return self.certainty < REPEAT


Hits = Iterable[tuple[int, Hit]]
"""Each with the index of its text."""


class Hidden(NamedTuple):
    """A span that gets one placeholder."""

    start: int
    end: int
    label: str
    name: str
    """The text of its longest hit, by which it is numbered."""


def merged(text: str, hits: Iterable[Hit], join_weak: bool = True) -> list[Hidden]:
    """Return the union of the hits, in order. It is cut so that lines and cells stay.

    Likely tokens join each other across spaces, and with `join_weak` a sure hit beside them too.
    """
    groups: list[tuple[int, int, Hit]] = []  # Each one's start, end and leading hit.
    for hit in sorted(hits, key=lambda hit: hit.start):
        if groups:
            start, end, leader = groups[-1]
            weak = leader.is_weak + hit.is_weak
            joins = weak + join_weak > 1 and not text[end : hit.start].strip(" \xa0")
            if hit.start < end or joins:
                groups[-1] = start, max(end, hit.end), max(leader, hit, key=_rank)
                continue
        groups.append((hit.start, hit.end, hit))
    hidden = []
    for start, end, leader in groups:
        name = text[start:end] if leader.is_weak else text[leader.start : leader.end]
        if not leader.is_weak or any(map(str.isalnum, name)):
            lines = _LINE.finditer(text, start, end)
            hidden += [Hidden(*line.span(), leader.label, name) for line in lines]
    return hidden


def _rank(hit: Hit) -> tuple[int, float]:
    return 0 if hit.is_weak else hit.end - hit.start, hit.certainty


class Views:
    """Texts as they stand, followed by their other readings: without markup or interruptions."""

    def __init__(self, texts: Sequence[str]) -> None:
        escaped = ((n, percent_decoded(text)) for n, text in enumerate(texts) if "%" in text)
        others = chain(escaped, enumerate(map(_uninterrupted, texts)))
        self._decoded = [*plain_texts(texts, MARKUP).items(), *(p for p in others if p[1].edits)]
        self._count = len(texts)
        self.strings = [*texts, *(plain.text for _, plain in self._decoded)]
        self.text_ids = [*range(len(texts)), *(text_id for text_id, _ in self._decoded)]

    def search(self, find: Callable[[Sequence[str]], Hits]) -> Iterator[tuple[int, Hit]]:
        """Yield what `find` finds in any view, with the text's own id and offsets."""
        for view, hit in find(self.strings):
            if view >= self._count:
                _, plain = self._decoded[view - self._count]
                starts, ends = plain.original_offsets(np.array([hit.start]), np.array([hit.end]))
                hit = hit._replace(start=int(starts[0]), end=int(ends[0]))
            yield self.text_ids[view], hit


def _uninterrupted(text: str) -> PlainText:
    edits = [Edit(*match.span(), "", "interruption") for match in _INTERRUPTION.finditer(text)]
    return PlainText(_INTERRUPTION.sub("", text) if edits else text, edits)
