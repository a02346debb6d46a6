"""From texts to spans, in bounded memory, on any back end."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

from nertagger.bundle.blueprint import Blueprint
from nertagger.corpus.sentence import MAX_TOKENS
from nertagger.corpus.tokenizer import Tokens
from nertagger.corpus.writing import join_tokens
from nertagger.crf.posterior import Floats, Posterior
from nertagger.errors import UserError
from nertagger.features.batch import Batch, Dataset, Integers, sorted_batches

T = TypeVar("T")
# An entity's sentence in its batch, its first and last unit there, its type and its probability.
Mention = tuple[int, int, int, str, float]

# How many tokens are gathered and sorted by length at a time.
_CHUNK = 65_536


class Backend(Protocol):
    batch_tokens: int

    def decode(self, batch: Batch) -> tuple[Integers, Posterior]:
        """The best tags [token], and the calibrated distribution over all paths."""

    def log_partition(self, batch: Batch) -> Floats:
        """[sentence]"""

    def pool(self, threads: int) -> AbstractContextManager[Executor]:
        """Workers that share so many threads among them."""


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
    blueprint: Blueprint
    backend: Backend
    threads: int = 1

    def tag(self, texts: Sequence[Text]) -> tuple[list[list[Entity]], int]:
        """Each text's entities, and how many of them all had ill-formed tags."""

        def work(batch: Batch) -> tuple[list[Mention], int]:
            tags, posterior = self.backend.decode(batch)
            return self.mentions(tags, posterior), self.blueprint.tagset.ill_formed(
                tags, batch.lengths
            )

        found: list[list[Entity]] = [[] for _ in texts]
        ill_formed = 0
        for parts, (mentions, faults) in self.run(texts, work):
            ill_formed += faults
            for number, first, last, label, confidence in mentions:
                owner, units = parts[number]
                found[owner].append(entity(texts[owner], units, first, last, label, confidence))
        return list(map(in_order, found)), ill_formed

    def mentions(self, tags: Integers, posterior: Posterior) -> list[Mention]:
        tagset, lengths = self.blueprint.tagset, posterior.lengths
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
        self, texts: Sequence[Text], work: Callable[[Batch], T]
    ) -> Iterator[tuple[list[Part], T]]:
        """Each batch's sentences, and what `work` made of it. The sentences are not in order."""
        waiting: deque[tuple[list[Part], Future[T]]] = deque()
        with self.backend.pool(self.threads) as pool:
            for parts, batch in self._batches(texts):
                waiting.append((parts, pool.submit(work, batch)))
                if len(waiting) > 2 * self.threads:
                    parts, result = waiting.popleft()
                    yield parts, result.result()
            yield from ((parts, result.result()) for parts, result in waiting)

    def _batches(self, texts: Sequence[Text]) -> Iterator[tuple[list[Part], Batch]]:
        names = self.blueprint.config.columns
        for parts in self._chunks(texts):
            columns = [
                [[texts[owner].columns[n][i] for i in units.starts] for owner, units in parts]
                for n in range(len(names))
            ]
            whole = self.blueprint.featurizer.encode([units.tokens for _, units in parts], columns)
            if len(parts) == 1:
                yield parts, whole
                continue
            dataset = Dataset(whole)
            for numbers in sorted_batches(whole.lengths, self.backend.batch_tokens):
                yield [parts[number] for number in numbers.tolist()], dataset.batch(numbers)[0]

    def _chunks(self, texts: Sequence[Text]) -> Iterator[list[Part]]:
        parts: list[Part] = []
        size = 0
        for owner, text in enumerate(texts):
            for units in self._sentences(text):
                parts.append(Part(owner, units))
                size += len(units.tokens)
                if size >= _CHUNK:
                    yield parts
                    parts, size = [], 0
        if parts:
            yield parts

    def _sentences(self, text: Text) -> Iterable[Tokens]:
        names = self.blueprint.config.columns
        if len(text.columns) != len(names) and text.content:
            raise UserError(
                _COLUMNS.format(", ".join(names)) if names else "this model reads tokens alone."
            )
        if isinstance(text.content, str):
            return self.blueprint.tokenizer.sentences(text.content)
        units = self.blueprint.tokenizer.units(text.content)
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
