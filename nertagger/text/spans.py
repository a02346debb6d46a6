"""Spans, and those that overlap: their order, their layers, and which a flat model keeps."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple


class Span(NamedTuple):
    """An entity. The end is exclusive."""

    start: int
    end: int
    label: str


def shifted(spans: Iterable[Span], by: int) -> tuple[Span, ...]:
    return tuple(Span(start + by, end + by, label) for start, end, label in spans)


def stripped(text: str, start: int, end: int) -> tuple[int, int]:
    """Return a stretch without white space at its edges. Of a blank one, start >= end."""
    covered = text[start:end]
    return end - len(covered.lstrip()), start + len(covered.rstrip())


def overlaps_any(span: Span, others: Iterable[Span]) -> bool:
    return any(span.start < other.end and other.start < span.end for other in others)


def outer_first(span: Span) -> tuple[int, int, str]:
    """Return the sort key of spans everywhere: by start, then the longer first, then by type."""
    return span.start, -span.end, span.label


def is_flat(spans: Sequence[Span]) -> bool:
    """Whether no two of the spans overlap. They must be sorted."""
    return all(left.end <= right.start for left, right in pairwise(spans))


def depth(spans: Iterable[Span]) -> int:
    """Return the greatest number of spans that lie on one token."""
    edges = sorted(edge for start, end, _ in spans for edge in ((start, 1), (end, -1)))
    return max(accumulate(step for _, step in edges), default=0)


def layers(spans: Iterable[Span], least: int = 0) -> list[list[Span]]:
    """Return the spans in the fewest layers without overlaps, padded to `least` layers.

    Where no spans cross, a layer is a depth of nesting.
    """
    found: list[list[Span]] = []
    for span in sorted(spans, key=outer_first):
        layer = next((layer for layer in found if layer[-1].end <= span.start), None)
        if layer is None:
            found.append([span])
        else:
            layer.append(span)
    return found + [[] for _ in range(least - len(found))]


def inner(spans: Iterable[Span]) -> set[Span]:
    """Return the spans that lie inside a longer one."""
    found = set()
    outer = 0, 0
    for span in sorted(spans, key=outer_first):
        if span.end > outer[1]:
            outer = span.start, span.end
        elif span[:2] != outer:
            found.add(span)
    return found


def longest_apart(spans: Iterable[Span]) -> list[Span]:
    """Return spans that do not overlap, sorted. The longest stays, or the first of equals."""
    ranked = sorted(spans, key=lambda span: (span.start - span.end, span.start))
    taken = bytearray(max((span.end for span in ranked), default=0))
    kept = []
    for span in ranked:
        if taken.find(1, span.start, span.end) < 0:
            taken[span.start : span.end] = b"\1" * (span.end - span.start)
            kept.append(span)
    return sorted(kept)


def without_crossing(spans: Iterable[Span]) -> list[Span]:
    """Return spans that may nest but do not cross. Of two that cross, the earlier stays."""
    kept: list[Span] = []
    ends: list[int] = []  # Of the kept spans that are still open.
    for span in sorted(spans, key=outer_first):
        while ends and ends[-1] <= span.start:
            ends.pop()
        if not ends or span.end <= ends[-1]:
            kept.append(span)
            ends.append(span.end)
    return kept
