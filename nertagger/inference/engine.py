"""From texts to spans, in bounded memory, on any back end."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from nertagger.bundle.spec import ModelSpec
from nertagger.chain.decoder import Decoded
from nertagger.errors import UserError
from nertagger.inference.backends.backend import Backend
from nertagger.inference.threads import side_by_side
from nertagger.limits import MAX_TOKENS
from nertagger.text.joining import join_tokens
from nertagger.text.tokenizer import Tokens

T = TypeVar("T")
# An entity's sentence in its chunk, its first and last unit there, its type and its probability.
Mention = tuple[int, int, int, str, float]


class Text(NamedTuple):
    content: str | Sequence[str]
    columns: Sequence[Sequence[str]] = ()


class Part(NamedTuple):
    """One sentence of the text numbered `owner`, in the model's units."""

    owner: int
    units: Tokens


@dataclass(frozen=True, slots=True)
class Entity:
    """`start` and `end` count code points in a string, or tokens in a list. `end` is exclusive."""

    start: int
    end: int
    label: str
    text: str
    confidence: float = field(compare=False)
    """The probability that this very span has this type. Its last digits vary with the batch, so
    it has no part in equality."""


@dataclass(frozen=True)
class Engine:
    spec: ModelSpec
    backend: Backend
    threads: int = 1

    def tag(self, texts: Sequence[Text]) -> tuple[list[list[Entity]], int]:
        """Each text's entities, and how many of them all had ill-formed tags."""

        def work(decoded: Decoded) -> tuple[list[Mention], int]:
            faults = self.spec.tagset.ill_formed(decoded.tags, decoded.posterior.lengths)
            return self.mentions(decoded), faults

        found: list[list[Entity]] = [[] for _ in texts]
        ill_formed = 0
        for parts, (mentions, faults) in self.run(texts, work):
            ill_formed += faults
            for number, first, last, label, confidence in mentions:
                owner, units = parts[number]
                found[owner].append(entity(texts[owner], units, first, last, label, confidence))
        return list(map(in_order, found)), ill_formed

    def mentions(self, decoded: Decoded) -> list[Mention]:
        tags, posterior, _ = decoded
        tagset, lengths = self.spec.tagset, posterior.lengths
        firsts, lasts = tagset.entities(tags, lengths)
        confidences = posterior.runs(firsts, lasts, tagset.alike[tags[firsts]], tagset.continues)
        ends = lengths.cumsum()
        numbers = ends.searchsorted(firsts, "right")
        offsets = (ends - lengths)[numbers]
        columns = (
            numbers,
            firsts - offsets,
            lasts - offsets,
            tagset.labels[tags[firsts]],
            confidences,
        )
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def run(
        self, texts: Sequence[Text], work: Callable[[Decoded], T]
    ) -> Iterator[tuple[list[Part], T]]:
        """Each chunk's sentences, in order, and what `work` made of their decoding."""

        def finished(parts: list[Part]) -> tuple[list[Part], T]:
            return parts, work(self._decode(texts, parts))

        return side_by_side(finished, self._chunks(texts), self.threads)

    def _decode(self, texts: Sequence[Text], parts: Sequence[Part]) -> Decoded:
        columns = [
            [[texts[owner].columns[n][i] for i in units.starts] for owner, units in parts]
            for n in range(len(self.spec.config.columns))
        ]
        return self.backend.decode([units.tokens for _, units in parts], columns)

    def _chunks(self, texts: Sequence[Text]) -> Iterator[list[Part]]:
        parts: list[Part] = []
        size = 0
        for owner, text in enumerate(texts):
            for units in self._sentences(text):
                parts.append(Part(owner, units))
                size += len(units.tokens)
                if size >= self.backend.chunk_tokens:
                    yield parts
                    parts, size = [], 0
        if parts:
            yield parts

    def _sentences(self, text: Text) -> Iterable[Tokens]:
        names = self.spec.config.columns
        if len(text.columns) != len(names) and text.content:
            raise UserError(
                _COLUMNS.format(", ".join(names)) if names else "this model reads tokens alone."
            )
        if isinstance(text.content, str):
            return self.spec.tokenizer.sentences(text.content)
        units = self.spec.tokenizer.units(text.content)
        if 0 < len(units.tokens) <= MAX_TOKENS:
            return [units]
        cuts = range(0, len(units.tokens), MAX_TOKENS)
        return (units.part(slice(cut, cut + MAX_TOKENS)) for cut in cuts)


_COLUMNS = (
    "this model reads {0} beside each token, which raw text and bare tokens lack. Give a column "
    "file to `predict --tokenized`, or in Python each token as a tuple: (token, {0})."
)


def entity(
    text: Text, units: Tokens, first: int, last: int, label: str, confidence: float
) -> Entity:
    start, end = units.starts[first], units.ends[last]
    covered = text.content[start:end]
    return Entity(
        start, end, label, covered if isinstance(covered, str) else join_tokens(covered), confidence
    )


def in_order(entities: list[Entity]) -> list[Entity]:
    """Two entities among the characters of one given token cannot both have it."""
    if len(entities) < 2:
        return entities
    entities.sort(key=lambda entity: entity.start)
    kept = entities[:1]
    for following in entities[1:]:
        if kept[-1].end <= following.start:
            kept.append(following)
    return kept
