"""A text with spans: the one type that readers give, and that training and scoring take."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import chain, compress
from operator import index
from typing import Any, NamedTuple, Self

from nertagger.errors import UserError, quote
from nertagger.text.entity import Entity
from nertagger.text.spacing import join_tokens, token_offsets
from nertagger.text.spans import Span, outer_first
from nertagger.text.tags import ROLES, Tag, find_spans

# In place of a tag: this token's label is not known.
UNKNOWN_TAG = "?"

SpanLike = tuple[int, int, str] | Sequence[Any] | Mapping[str, Any]


class Location(NamedTuple):
    """Where an example came from. Data in memory has a name in place of a file, and no line."""

    file: str
    line: int
    record: int = 0
    """Its number from 1, in memory or in a JSON array, which may be all on one line."""

    def __str__(self) -> str:
        parts = [self.file]
        if self.line:
            parts.append(f"line {self.line}")
        if self.record:
            parts.append(f"record {self.record}")
        return ", ".join(parts)


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Example:
    """A text with its entities.

    Args:
        text: Any amount of raw text.
        entities: Each is `(start, end, label)`, a dictionary with those keys, or an `Entity`.
            Offsets count code points, and `text[start:end]` is the entity.
        document: Examples with equal keys belong to one document. Without one, each is its own.

    Raises:
        UserError: If a span does not lie in the text.
    """

    content: str | tuple[str, ...]
    """The raw text, or the tokens. It is what the spans count, and what a tagger is given."""
    spans: tuple[Span, ...]
    """Outer first. In a corpus, they overlap only if it was read as nested."""
    location: Location
    document: Hashable
    """In a corpus, a number. Examples of one file with the same number are one document."""
    unknown: tuple[int, ...]
    """The tokens, or the characters of raw text, whose label is not known. None lies in a span."""
    columns: tuple[tuple[str, ...], ...]
    """Further inputs, such as parts of speech, each with a value for every token."""
    left_out: tuple[Span, ...]
    """The further spans that it would have if it were read as nested."""
    verbatim: bool
    """Whether its lines are those of the file. Of tokens: whether each is on the next line."""
    predicted: tuple[Entity, ...] | None
    """If a model made the spans: the same, with their confidences."""
    meta: dict[str, Any] | None
    """The other fields of the record that an unlabelled text came in."""
    unknown_types: tuple[str, ...]
    """The types that it was not labelled for. Outside its spans, it may have such entities."""

    def __init__(
        self, text: str, entities: Iterable[SpanLike] = (), *, document: Hashable = None
    ) -> None:
        if not isinstance(text, str):
            raise TypeError(f"text is a string, got {quote(text)}; see Example.from_tokens")
        spans = sorted((_checked_span(span, text) for span in entities), key=outer_first)
        self._fill(text, tuple(spans), _NOWHERE, document, (), (), (), False, None, None, ())

    @classmethod
    def from_tokens(
        cls, tokens: Sequence[str], tags: Sequence[str], *, document: Hashable = None
    ) -> Self:
        """Return the example of a tokenised sentence.

        Args:
            tokens: Its words, or its characters.
            tags: One for each, in BIO, IOBES or another scheme. `?` is a label that is not known.
            document: As for an example of raw text.
        """
        if isinstance(tokens, str) or not all(isinstance(x, str) for x in chain(tokens, tags)):
            raise TypeError("tokens and tags are lists of strings")
        if len(tokens) != len(tags):
            raise UserError(f"{quote(list(tokens))}: {len(tokens)} tokens, but {len(tags)} tags.")
        spans, unknown = _spans_of_tags(tags)
        return cls.unchecked(tuple(tokens), spans, _NOWHERE, document, unknown)

    @classmethod
    def unchecked(
        cls,
        content: str | tuple[str, ...],
        spans: tuple[Span, ...],
        location: Location,
        document: Hashable = 0,
        unknown: tuple[int, ...] = (),
        columns: tuple[tuple[str, ...], ...] = (),
        left_out: tuple[Span, ...] = (),
        verbatim: bool = False,
        unknown_types: tuple[str, ...] = (),
    ) -> Self:
        """Return an example of parts that are known to be sound."""
        example = object.__new__(cls)
        given = content, spans, location, document, unknown, columns, left_out, verbatim
        example._fill(*given, None, None, unknown_types)
        return example

    def replace(self, **changes: Any) -> Self:
        """Return a copy with these fields changed."""
        example = object.__new__(type(self))
        for field in fields(self):
            value = changes.pop(field.name, getattr(self, field.name))
            object.__setattr__(example, field.name, value)
        if changes:
            raise TypeError(f"an Example has no field {next(iter(changes))}")
        return example

    def with_predictions(self, entities: Sequence[Entity]) -> Self:
        """Return a copy whose spans are what a model has found in its content."""
        spans = tuple(Span(entity.start, entity.end, entity.label) for entity in entities)
        predicted = None if self.is_tokenized else tuple(entities)
        return self.replace(
            spans=spans, predicted=predicted, unknown=(), unknown_types=(), left_out=()
        )

    def _fill(self, *values: Any) -> None:
        for name, value in zip(_FIELDS, values, strict=True):
            object.__setattr__(self, name, value)

    @property
    def is_tokenized(self) -> bool:
        """Whether it came as tokens, and not as raw text."""
        return not isinstance(self.content, str)

    @property
    def tokens(self) -> tuple[str, ...]:
        """The tokens of an example that came as tokens."""
        if isinstance(self.content, str):
            raise AttributeError("this example is raw text, and has no tokens")
        return self.content

    @property
    def text(self) -> str:
        """The raw text, or the tokens joined into one."""
        return self.content if isinstance(self.content, str) else join_tokens(self.content)

    @property
    def entities(self) -> list[Entity]:
        """Its entities, with offsets in `text`. One that a model did not find has confidence 1."""
        if self.predicted is not None:
            return list(self.predicted)
        text = self.text
        return [
            Entity(*span, text[span.start : span.end], 1.0) for span in self.in_text(self.spans)
        ]

    @property
    def unknown_spans(self) -> Sequence[Span]:
        """Where in `text` the label is not known: each such token, or run of characters."""
        if self.is_tokenized:
            return self.in_text([Span(token, token + 1, "") for token in self.unknown])
        offsets = set(self.unknown)
        starts = (offset for offset in self.unknown if offset - 1 not in offsets)
        ends = (offset + 1 for offset in self.unknown if offset + 1 not in offsets)
        return [Span(start, end, "") for start, end in zip(starts, ends, strict=True)]

    def with_unknown(self, ranges: Iterable[Sequence[Any]]) -> Self:
        """Return a copy whose label is not known from each start to its end, but for its spans."""
        is_unknown = bytearray(len(self.content))
        for start, end, *_ in ranges:
            is_unknown[start:end] = b"\1" * (end - start)
        for start, end, _ in self.spans:
            is_unknown[start:end] = bytes(end - start)
        return self.replace(unknown=tuple(compress(range(len(is_unknown)), is_unknown)))

    def in_text(self, spans: Sequence[Span]) -> Sequence[Span]:
        """Return spans of its content as spans of its `text`."""
        if isinstance(self.content, str) or not spans:
            return spans
        starts, ends = token_offsets(self.content)
        return [Span(starts[start], ends[end - 1], label) for start, end, label in spans]

    def locations(self, offsets: Iterable[int]) -> Iterator[Location]:
        """Yield the location of each of some offsets in its content, which must rise."""
        line, counted = self.location.line, 0
        for offset in offsets:
            if self.verbatim and self.is_tokenized:
                line += offset - counted
            elif self.verbatim:
                line += self.text.count("\n", counted, offset)
            counted = offset
            yield self.location._replace(line=line)

    def __repr__(self) -> str:
        return f"Example({quote(self.text)}, {quote([*map(tuple, self.in_text(self.spans))], 120)})"


_FIELDS = [field.name for field in fields(Example)]
_NOWHERE = Location("", 0)


def _checked_span(span: SpanLike, text: str) -> Span:
    try:
        start, end, label = (
            map(span.__getitem__, Span._fields) if isinstance(span, Mapping) else span
        )
        checked = Span(index(start), index(end), label)
    except (KeyError, TypeError, ValueError):
        raise UserError(f"a span is (start, end, label), not {quote(span)}.") from None
    if not (isinstance(label, str) and label.strip()):
        raise UserError(f"the span {quote(span)} needs a label that is a string, such as 'PER'.")
    if not 0 <= checked.start < checked.end <= len(text):
        raise UserError(
            f"the span {quote(span)} does not lie in {quote(text)}, which has {len(text):,} "
            "characters. Give offsets such that text[start:end] is the entity."
        )
    return checked


def _spans_of_tags(tags: Sequence[str]) -> tuple[tuple[Span, ...], tuple[int, ...]]:
    """Return the spans, and the tokens whose label is not known."""
    parsed = []
    for tag in tags:
        prefix, _, label = tag.partition("-")
        if not (tag in ("O", UNKNOWN_TAG) or (prefix in ROLES and label)):
            raise UserError(f"{quote(tag)} is no tag. Write O, or a prefix and a type, as B-PER.")
        parsed.append(Tag(ROLES.get(prefix, "O"), label))
    return find_spans(parsed), tuple(n for n, tag in enumerate(tags) if tag == UNKNOWN_TAG)


def types_of(examples: Iterable[Example]) -> set[str]:
    return {span.label for example in examples for span in example.spans}


def type_counts(examples: Iterable[Example]) -> Counter[str]:
    """Return how many entities of each type they have."""
    return Counter(span.label for example in examples for span in example.spans)


def columns_of(sentences: Sequence[Example]) -> list[list[str]]:
    """Return the sentences' further inputs as [column, token]."""
    columns = zip(*(sentence.columns for sentence in sentences), strict=True)
    return [list(chain.from_iterable(column)) for column in columns]


def documents_of(examples: Sequence[Example]) -> list[Hashable]:
    """Return a key for each one's document. Where a file marks none, each sentence is its own."""
    marked = {e.location.file for e in examples if e.document or not e.is_tokenized}
    return [
        (example.location.file, example.document) if example.location.file in marked else number
        for number, example in enumerate(examples)
    ]
