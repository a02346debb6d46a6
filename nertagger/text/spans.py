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


def outer_first(span: Span) -> tuple[int, int, str]:
    """The order of spans everywhere: by start, then the longer first, then by type."""
    return span.start, -span.end, span.label


def is_flat(spans: Sequence[Span]) -> bool:
    return all(left.end <= right.start for left, right in pairwise(spans))


def depth(spans: Iterable[Span]) -> int:
    """The most spans that lie on one token."""
    edges = sorted(edge for start, end, _ in spans for edge in ((start, 1), (end, -1)))
    return max(accumulate(step for _, step in edges), default=0)


def layers(spans: Iterable[Span], least: int = 0) -> list[list[Span]]:
    """The fewest layers in which no spans overlap. Where none cross, a layer is a depth."""
    found: list[list[Span]] = []
    for span in sorted(spans, key=outer_first):
        layer = next((layer for layer in found if layer[-1].end <= span.start), None)
        if layer is None:
            found.append([span])
        else:
            layer.append(span)
    return found + [[] for _ in range(least - len(found))]


def inner(spans: Iterable[Span]) -> set[Span]:
    """Those that lie inside a longer one."""
    found, outer = set(), (0, 0)
    for span in sorted(spans, key=outer_first):
        if span.end > outer[1]:
            outer = span.start, span.end
        elif span[:2] != outer:
            found.add(span)
    return found


def longest_apart(spans: Iterable[Span]) -> list[Span]:
    """Of spans that overlap, the longest stays, or the first of equals."""
    ranked = sorted(spans, key=lambda span: (span.start - span.end, span.start))
    taken, kept = bytearray(max((span.end for span in ranked), default=0)), []
    for span in ranked:
        if taken.find(1, span.start, span.end) < 0:
            taken[span.start : span.end] = b"\1" * (span.end - span.start)
            kept.append(span)
    return sorted(kept)


def without_crossing(spans: Iterable[Span]) -> list[Span]:
    """Of two spans that overlap while neither holds the other, the one that starts first stays."""
    kept: list[Span] = []
    ends: list[int] = []  # Of the kept spans that are still open.
    for span in sorted(spans, key=outer_first):
        while ends and ends[-1] <= span.start:
            ends.pop()
        if not ends or span.end <= ends[-1]:
            kept.append(span)
            ends.append(span.end)
    return kept
