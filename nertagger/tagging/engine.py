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
        """Each text's entities, and how many of them all had ill-formed tags."""
        tagset, texts = self.spec.tagset, self.match_rules(texts)

        def work(split: TokenBatch, emissions: np.ndarray) -> tuple[TokenBatch, SpanArrays]:
            return split, self.backend.decoder.mentions(emissions, split.lengths, tagset.reader)

        chains: list[list[list[Entity]]] = [
            [[] for _ in texts.contents] for _ in range(self.spec.chains)
        ]
        ill_formed = 0
        for found, (split, mentions) in zip(cycle(chains), self.run(texts, work)):
            tags, firsts, lasts, confidences = mentions
            openers = tags[firsts]
            ill_formed += tagset.ill_formed(openers, tags[lasts])
            made = self.entities(texts, split, firsts, lasts, openers, confidences)
            for owner, entity in zip(*made, strict=True):
                append_apart(found[owner], entity)
        found = list(map(nest, *chains)) if self.spec.nested else chains[0]
        if texts.rule_entities is not None:
            found = [
                with_rules(e, texts.rule_entities.get(n, ()), self.spec)
                for n, e in enumerate(found)
            ]
        return found, ill_formed

    def match_rules(self, texts: Texts) -> Texts:
        """With the entities that the model's rules make, if it has rules."""
        if self.spec.rules is None or texts.rule_entities is not None:
            return texts
        return texts._replace(rule_entities=rule_entities(self.spec.rules, texts.contents))

    def entities(
        self,
        texts: Texts,
        split: TokenBatch,
        firsts: Integers,
        lasts: Integers,
        tags: Integers,  # any of each one's tags
        confidences: Float64Array,
    ) -> tuple[list[int], list[Entity]]:
        """For some runs of tokens: the number of each one's text, and its entity."""
        text_ids = split.text_ids.repeat(split.lengths)[firsts].tolist()
        starts, ends = split.starts[firsts].tolist(), split.ends[lasts].tolist()
        parts = [texts.contents[n][a:b] for n, a, b in zip(text_ids, starts, ends, strict=True)]
        covered = [part if isinstance(part, str) else " ".join(part) for part in parts]
        if not "".join(covered).isascii():  # Some scripts have no spaces.
            covered = [part if isinstance(part, str) else join_tokens(part) for part in parts]
        fields = starts, ends, self.spec.tagset.labels[tags].tolist(), covered, confidences.tolist()
        return text_ids, list(map(Entity, *fields))

    def run(
        self, texts: Texts, work: Callable[[TokenBatch, np.ndarray], T], revised: bool = True
    ) -> Iterator[T]:
        """What `work` makes of each chunk's sentences and their emissions [token, tag].

        A text's sentences come in order, and each chunk comes once for each chain. `revised`
        emissions hold all that the decoder should know beside the model's own scores.
        """
        spec, backend = self.spec, self.backend
        self._check_columns(texts)
        texts = self.match_rules(texts)

        def finished(chunk: Chunk) -> list[T]:
            if self.cancelled and self.cancelled.is_set():
                raise CancelledError
            split = chunk.batch
            columns = columns_in(split, texts, len(spec.config.columns))
            chains = by_chain(backend.emit(split.tokens, split.lengths, columns), spec.chains)
            if revised and texts.rule_entities:
                force_rule_entities(chains[0], split, texts.rule_entities, spec, backend.decoder)
            for emissions in chains if revised else ():
                self._adjust_emissions(emissions, chunk, texts)
            return [work(split, emissions) for emissions in chains]

        sizes = backend.chunk_tokens, documents.section_tokens(spec)
        cut = chunks(texts, spec.tokenizer, self.newlines, *sizes)
        return chain.from_iterable(parallel_map(finished, cut, self.threads))

    def _adjust_emissions(self, emissions: np.ndarray, chunk: Chunk, texts: Texts) -> None:
        split = chunk.batch
        if len(chunk.sections) < len(split.lengths):
            marginals = self._first_reader.marginals(emissions, split.lengths)
            documents.add_evidence(emissions, marginals, chunk, self.spec)
        if not self.spec.tokenizer.emoji_entities:
            leave_out_emoji(emissions, split.tokens)
        if self.spec.tokenizer.forbidden_boundaries:
            keep_words_whole(emissions, split, texts, self.spec, self.backend.decoder)
        if self.spec.rules and self.spec.rules.never:
            forbid_listed_texts(emissions, split, texts.contents, self.spec, self.backend.decoder)

    @cached_property
    def _first_reader(self) -> Decoder:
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
