"""From texts to entities, in bounded memory, on any back end."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, cycle
from threading import Event
from typing import TypeVar

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.errors import UserError
from nertagger.io.threads import parallel_map
from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.kernels.chain import Decoder, SpanArrays
from nertagger.tagging import documents
from nertagger.tagging.backend import Backend
from nertagger.tagging.chunks import Chunk, Texts, chunks, columns_in
from nertagger.tagging.constraints import (
    forbid_listed_texts,
    force_rule_entities,
    keep_words_whole,
    leave_out_emoji,
    rule_entities,
    with_rules,
)
from nertagger.tagging.nested import by_chain, nest
from nertagger.text.batch import TokenBatch
from nertagger.text.entity import Entity, append_apart
from nertagger.text.spacing import join_tokens
from nertagger.text.splitting import Newlines

T = TypeVar("T")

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

    def tag(self, texts: Texts) -> tuple[list[list[Entity]], int]:
        """Return each text's entities, and how many of them all had ill-formed tags."""
        tagset = self.spec.tagset
        texts = self.match_rules(texts)

        def work(batch: TokenBatch, emissions: np.ndarray) -> tuple[TokenBatch, SpanArrays]:
            return batch, self.backend.decoder.mentions(emissions, batch.lengths, tagset.reader)

        chains: list[list[list[Entity]]] = [
            [[] for _ in texts.contents] for _ in range(self.spec.chains)
        ]
        ill_formed = 0
        for found, (batch, spans) in zip(cycle(chains), self.run(texts, work)):
            tags, firsts, lasts, confidences = spans
            openers = tags[firsts]
            ill_formed += tagset.ill_formed(openers, tags[lasts])
            made = self.entities(texts, batch, firsts, lasts, openers, confidences)
            for text_id, entity in zip(*made, strict=True):
                append_apart(found[text_id], entity)
        found = list(map(nest, *chains)) if self.spec.nested else chains[0]
        if texts.rule_entities is not None:
            found = [
                with_rules(e, texts.rule_entities.get(n, ()), self.spec)
                for n, e in enumerate(found)
            ]
        return found, ill_formed

    def match_rules(self, texts: Texts) -> Texts:
        """Return the texts with the entities that the model's rules make, if it has rules."""
        if self.spec.rules is None or texts.rule_entities is not None:
            return texts
        return texts._replace(rule_entities=rule_entities(self.spec.rules, texts.contents))

    def entities(
        self,
        texts: Texts,
        batch: TokenBatch,
        firsts: Integers,
        lasts: Integers,
        tags: Integers,  # any of each one's tags
        confidences: Float64Array,
    ) -> tuple[list[int], list[Entity]]:
        """Return, for some runs of tokens, the number of each one's text and its entity."""
        text_ids = batch.text_ids.repeat(batch.lengths)[firsts].tolist()
        starts, ends = batch.starts[firsts].tolist(), batch.ends[lasts].tolist()
        parts = [texts.contents[n][a:b] for n, a, b in zip(text_ids, starts, ends, strict=True)]
        covered = [part if isinstance(part, str) else " ".join(part) for part in parts]
        if not "".join(covered).isascii():  # Some scripts have no spaces.
            covered = [part if isinstance(part, str) else join_tokens(part) for part in parts]
        labels = self.spec.tagset.labels[tags].tolist()
        return text_ids, list(map(Entity, starts, ends, labels, covered, confidences.tolist()))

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
            chains = by_chain(backend.emit(batch.tokens, batch.lengths, columns), spec.chains)
            if adjusted and texts.rule_entities:
                force_rule_entities(chains[0], batch, texts.rule_entities, spec, backend.decoder)
            if adjusted:
                for emissions in chains:
                    self._adjust_emissions(emissions, chunk, texts)
            return [work(batch, emissions) for emissions in chains]

        cut = chunks(
            texts,
            spec.tokenizer,
            self.newlines,
            tokens=backend.chunk_tokens,
            section_tokens=documents.section_tokens(spec),
        )
        return chain.from_iterable(parallel_map(finished, cut, self.threads))

    def _adjust_emissions(self, emissions: np.ndarray, chunk: Chunk, texts: Texts) -> None:
        batch = chunk.batch
        if len(chunk.sections) < len(batch.lengths):
            marginals = self._first_pass_decoder.marginals(emissions, batch.lengths)
            documents.add_evidence(emissions, marginals, chunk, self.spec)
        if not self.spec.tokenizer.emoji_entities:
            leave_out_emoji(emissions, batch.tokens)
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
