"""Labelled text."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from nertagger.text.spans import Span


class Place(NamedTuple):
    file: str
    line: int
    record: int = 0
    """Its number in a JSON array, which may be all on one line."""

    def __str__(self) -> str:
        if self.record:
            return f"{self.file}, line {self.line}, record {self.record}"
        return f"{self.file}, line {self.line}"


@dataclass(frozen=True, slots=True)
class Sentence:
    """Tokens, with spans that count them, outer first. They overlap only if read as nested."""

    tokens: tuple[str, ...]
    spans: tuple[Span, ...]
    place: Place
    document: int = 0
    """Examples of one file with the same number belong to one document."""
    unknown: tuple[int, ...] = ()
    """The tokens whose label is not known. None of them lies in a span."""
    columns: tuple[tuple[str, ...], ...] = ()
    """Further inputs, such as parts of speech, each with a value for every token."""
    left_out: tuple[Span, ...] = ()
    """The further spans that it would have if it were read as nested."""

    @property
    def content(self) -> tuple[str, ...]:
        """What the spans count, and what a tagger is given."""
        return self.tokens


@dataclass(frozen=True, slots=True)
class Passage:
    """Raw text of any length. It is as a `Sentence`, but its spans count code points."""

    content: str
    spans: tuple[Span, ...]
    place: Place
    document: int = field(default=0, kw_only=True)
    """Each text of a file is a document, and its parts keep its number."""
    left_out: tuple[Span, ...] = field(default=(), kw_only=True)
    verbatim: bool = field(default=False, kw_only=True)
    """Whether its lines are those of the file, and not of a string in a record."""

    def places(self, offsets: Iterable[int]) -> Iterator[Place]:
        """Of some offsets, in rising order."""
        line, counted = self.place.line, 0
        for offset in offsets:
            line += self.content.count("\n", counted, offset) if self.verbatim else 0
            counted = offset
            yield self.place._replace(line=line)


Example = Sentence | Passage


def types_of(examples: Iterable[Example]) -> set[str]:
    return {span.label for example in examples for span in example.spans}


def columns_of(sentences: Sequence[Sentence]) -> list[list[str]]:
    """[column, token]"""
    columns = zip(*(sentence.columns for sentence in sentences), strict=True)
    return [list(chain.from_iterable(column)) for column in columns]


def documents_of(examples: Sequence[Example]) -> list[Hashable]:
    """A key for each one's document. Where a file marks none, each sentence is one of its own."""
    marked = {e.place.file for e in examples if e.document or isinstance(e, Passage)}
    return [
        (example.place.file, example.document) if example.place.file in marked else number
        for number, example in enumerate(examples)
    ]
