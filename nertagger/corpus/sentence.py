"""Labelled text. Spans are the truth; tags are only ever an encoding of them."""

from dataclasses import dataclass
from typing import NamedTuple

MAX_TOKENS = 10_000
MAX_TYPES = 250


class Span(NamedTuple):
    """An entity. The end is exclusive."""

    start: int
    end: int
    label: str


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


@dataclass(frozen=True, slots=True)
class Sentence:
    """Tokens, with sorted spans that count tokens and do not overlap."""

    tokens: tuple[str, ...]
    spans: tuple[Span, ...]
    place: Place
    document: int = 0
    """Sentences of one file with the same number belong to one document."""
