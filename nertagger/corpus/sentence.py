"""Labelled text. Spans are the truth; tags are only ever an encoding of them."""

from collections.abc import Iterable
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
    record: int = 0
    """Its number in a JSON array, which may be all on one line."""

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}" + f", record {self.record}" * bool(self.record)


@dataclass(frozen=True, slots=True)
class Sentence:
    """Tokens, with sorted spans that count tokens and do not overlap."""

    tokens: tuple[str, ...]
    spans: tuple[Span, ...]
    place: Place
    document: int = 0
    """Sentences of one file with the same number belong to one document."""
    unknown: tuple[int, ...] = ()
    """The tokens whose label is not known. None of them lies in a span."""
    columns: tuple[tuple[str, ...], ...] = ()
    """Further inputs, such as parts of speech, each with a value for every token."""

    @property
    def content(self) -> tuple[str, ...]:
        """What the spans count, and what a tagger is given."""
        return self.tokens


@dataclass(frozen=True, slots=True)
class Passage:
    """Raw text of any length, with sorted spans that count code points and do not overlap."""

    content: str
    spans: tuple[Span, ...]
    place: Place


Example = Sentence | Passage


def types_of(examples: Iterable[Example]) -> set[str]:
    return {span.label for example in examples for span in example.spans}
