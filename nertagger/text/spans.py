"""Spans are the truth; tags are only ever an encoding of them."""

from collections.abc import Iterable
from typing import NamedTuple


class Span(NamedTuple):
    """An entity. The end is exclusive."""

    start: int
    end: int
    label: str


def shifted(spans: Iterable[Span], by: int) -> tuple[Span, ...]:
    return tuple(Span(start + by, end + by, label) for start, end, label in spans)
