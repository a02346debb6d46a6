"""From texts to entities, in bounded memory, on any back end."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from threading import Event
from typing import TypeVar

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.errors import UserError
from nertagger.io.threads import parallel_map
from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.kernels.chain import Decoder
from nertagger.tagging import documents
from nertagger.tagging.backend import Backend, by_chain
from nertagger.tagging.chunks import Chunk, Texts, chunks, columns_in, whole_text
from nertagger.tagging.constraints import (
    forbid_listed_texts,
    force_rule_entities,
    keep_words_whole,
    leave_out_emoji,
    rule_entities,
    with_rules,
)
from nertagger.tagging.found import Found, apart, by_text, joined, nest
from nertagger.text.batch import TokenBatch
from nertagger.text.entity import Entity
from nertagger.text.splitting import CHARACTERS_A_TOKEN, Newlines

T = TypeVar("T")

# One text of up to so many characters or tokens, as a server gets, takes a shorter way.
_SHORT = 500
_CHUNKS_A_THREAD = 6
_FEWEST_TOKENS = 2048  # in a chunk that is made smaller for threads

_COLUMNS = (
    "this model reads {0} beside each token, which raw text and bare tokens lack. Give a column "
    "file to `predict --tokenized`, or in Python each token as a tuple: (token, {0})."
)


@dataclass(frozen=True)
class Engine:
    spec: ModelSpec
    backend: Backend
    threads: int = 1
    newlines: Newlines = "break"
    cancelled: Event | None = None
    """Once it is set, tagging ends with `CancelledError`."""

    def tag(self, texts: Texts) -> list[list[Entity]]:
        """Return each text's entities as objects. They are made while later chunks are tagged."""
        return by_text(self._parts(texts), texts.contents)

    def find(self, texts: Texts) -> Found:
        """Return the entities of all the texts as arrays, in the order of `tag`."""
        parts = list(self._parts(texts))
        found = joined(parts) if parts else Found.of([], self.spec.types)
        return found if texts.documents is None else found[found.text_ids.argsort(kind="stable")]

    def warm_up(self) -> None:
        """Tag once, since the first time is slow."""
        self.tag(Texts(["Compile it all. Do so before the first text."]))

    def match_rules(self, texts: Texts) -> Texts:
        """Return the texts with the entities that the model's rules make, if it has rules."""
        if self.spec.rules is None or texts.rule_entities is not None:
            return texts
        return texts._replace(rule_entities=rule_entities(self.spec, texts.contents))

    def in_texts(
        self,
        batch: TokenBatch,
        firsts: Integers,
        lasts: Integers,
        first_tags: Integers,
        last_tags: Integers,
        confidences: Float64Array,
    ) -> Found:
        """Return some runs of a batch's tokens as entities of its texts."""
        return Found(
            text_ids=batch.text_ids.repeat(batch.lengths)[firsts],
            starts=batch.starts[firsts],
            ends=batch.ends[lasts],
            label_ids=self.spec.tagset.kinds[first_tags] - 1,
            confidences=confidences,
            rule_ids=np.zeros(len(firsts), np.int64),
            ill_formed=self.spec.tagset.ill_formed(first_tags, last_tags),
            labels=self.spec.types,
        )

    def _parts(self, texts: Texts) -> Iterable[Found]:
        texts = self.match_rules(texts)
        parts = self._model_parts(texts)
        if texts.rule_entities is None:
            return parts
        found = joined([Found.of([], self.spec.types), *parts])
        return [with_rules(found, texts.rule_entities, texts.contents, self.spec)]

    def _model_parts(self, texts: Texts) -> Iterator[Found]:
        """Yield the model's own entities, a chunk at a time."""

        def decode(batch: TokenBatch, emissions: np.ndarray) -> Found:
            tables = self.spec.tagset.reader
            tags, firsts, lasts, confidences = self.backend.decoder.spans(
                emissions, batch.lengths, tables
            )
            return self.in_texts(batch, firsts, lasts, tags[firsts], tags[lasts], confidences)

        # Each chain's entities in the last chunk that had any. A given token may lie in two chunks.
        earlier: dict[int, Found] = {}
        chains: list[Found] = []
        for found in self.run(texts, decode):
            found = apart(found, earlier.get(len(chains)))
            if len(found):
                earlier[len(chains)] = found
            chains.append(found)
            if len(chains) == self.spec.chains:
                yield nest(*chains) if self.spec.nested else found
                chains = []

    def run(
        self, texts: Texts, work: Callable[[TokenBatch, np.ndarray], T], adjusted: bool = True
    ) -> Iterator[T]:
        """Yield what `work` makes of each chunk's sentences and their emissions [token, tag].

        A text's sentences come in order, and each chunk comes once for each chain. `adjusted`
        emissions hold all that the decoder should know beside the model's own scores.
        """
        spec, backend = self.spec, self.backend
        self._check_columns(texts)
        texts = self.match_rules(texts)

        def finished(chunk: Chunk) -> list[T]:
            if self.cancelled and self.cancelled.is_set():
                raise CancelledError
            batch = chunk.batch
            columns = columns_in(batch, texts, len(spec.config.columns))
            emitted = backend.emit(batch, columns)
            chains = list(by_chain(emitted, spec.chains)) if spec.nested else [emitted]
            if adjusted and texts.rule_entities:
                force_rule_entities(chains[0], batch, texts.rule_entities, spec, backend.decoder)
            if adjusted:
                for emissions in chains:
                    self._adjust_emissions(emissions, chunk, texts)
            return [work(batch, emissions) for emissions in chains]

        section_tokens = documents.section_tokens(spec)
        if len(texts.contents) == 1 and len(texts.contents[0]) <= _SHORT:
            cut = whole_text(texts.contents[0], backend.splitter, self.newlines, section_tokens)
            return chain.from_iterable(map(finished, cut))
        many = chunks(
            texts,
            backend.splitter,
            self.newlines,
            tokens=min(backend.chunk_tokens, self._most_tokens(texts)),
            section_tokens=section_tokens,
        )
        return chain.from_iterable(parallel_map(finished, many, self.threads))

    def _most_tokens(self, texts: Texts) -> int:
        """Return a size of chunk at which every thread gets several, so that they end together."""
        if self.threads == 1 or not texts.contents:
            return self.backend.chunk_tokens
        size = sum(map(len, texts.contents))
        tokens = size // CHARACTERS_A_TOKEN if isinstance(texts.contents[0], str) else size
        return max(tokens // (_CHUNKS_A_THREAD * self.threads), _FEWEST_TOKENS)

    def _adjust_emissions(self, emissions: np.ndarray, chunk: Chunk, texts: Texts) -> None:
        batch = chunk.batch
        if len(chunk.sections) < len(batch.lengths):
            decoder = self._first_pass_decoder
            documents.add_evidence(emissions, chunk, self.spec, decoder, self.backend.compiled)
        if not self.spec.tokenizer.emoji_entities:
            leave_out_emoji(emissions, batch)
        if self.spec.tokenizer.forbidden_boundaries:
            keep_words_whole(emissions, batch, texts, self.spec, self.backend.decoder)
        if self.spec.rules and self.spec.rules.never:
            forbid_listed_texts(emissions, batch, texts.contents, self.spec, self.backend.decoder)

    @cached_property
    def _first_pass_decoder(self) -> Decoder:
        return self.backend.decoder.at(documents.TEMPERATURE)

    def _check_columns(self, texts: Texts) -> None:
        if not (names := self.spec.config.columns) and not any(texts.columns):
            return
        given = texts.columns or [()] * len(texts.contents)
        for content, columns in zip(texts.contents, given, strict=True):
            if content and len(columns) != len(names):
                raise UserError(
                    _COLUMNS.format(", ".join(names)) if names else "this model reads tokens alone."
                )
