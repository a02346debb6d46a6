"""Spans are the truth; tags are only ever an encoding of them."""

from typing import NamedTuple


class Span(NamedTuple):
    """An entity. The end is exclusive."""

    start: int
    end: int
    label: str
