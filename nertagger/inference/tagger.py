"""The tagger that `nertagger.load` returns."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from nertagger.bundle.blueprint import Blueprint
from nertagger.bundle.storage import load_bundle
from nertagger.corpus.sentence import MAX_TOKENS, Span
from nertagger.corpus.tokenizer import Tokens
from nertagger.corpus.writing import join_tokens
from nertagger.features.batch import Batch, Dataset, Integers, sorted_batches

Text = str | Sequence[str]

# How many tokens are gathered and sorted by length at a time, and how many make one batch.
_CHUNK, _BATCH = 65_536, 2048


@dataclass(frozen=True, slots=True)
class Entity:
    """`start` and `end` count code points in a string, or tokens in a list. `end` is exclusive."""

    start: int
    end: int
    label: str
    text: str


class Backend(Protocol):
    def decode(self, batch: Batch) -> Integers:
        """[token]: the best tags."""


class Tagger:
    """Finds entities in text. Get one from `nertagger.load`."""

    def __init__(self, blueprint: Blueprint, backend: Backend) -> None:
        self._blueprint, self._backend = blueprint, backend

    @property
    def labels(self) -> tuple[str, ...]:
        """The entity types that the model knows."""
        return self._blueprint.tagset.types

    def predict(self, texts: Iterable[Text]) -> list[list[Entity]]:
        """The entities of each text, in order. A text is a string of any length, or its tokens."""
        if isinstance(texts, str):
            raise TypeError("predict takes a list of texts; for one, call predict([text])[0]")
        texts = [_checked(text) for text in texts]
        return [
            [Entity(*span, _covered(text, span)) for span in spans]
            for text, spans in zip(texts, self._spans(texts), strict=True)
        ]

    def _spans(self, texts: Sequence[Text]) -> list[list[Span]]:
        tagset = self._blueprint.tagset
        found: list[list[Span]] = [[] for _ in texts]
        for owners, sentences in self._chunks(texts):
            whole = self._blueprint.featurizer.encode([sentence.tokens for sentence in sentences])
            dataset = Dataset(whole)
            tags = np.empty(len(whole.forms), np.int64)
            for numbers in sorted_batches(whole.lengths, _BATCH):
                batch, tokens = dataset.batch(numbers)
                tags[tokens] = self._backend.decode(batch)

            firsts, lasts = tagset.entities(tags, whole.lengths)
            ends = whole.lengths.cumsum()
            numbers = ends.searchsorted(firsts, "right")
            offsets = (ends - whole.lengths)[numbers]
            columns = numbers, firsts - offsets, lasts - offsets, tags[firsts]
            for number, first, last, tag in zip(*(c.tolist() for c in columns), strict=True):
                sentence, spans = sentences[number], found[owners[number]]
                start, end = sentence.starts[first], sentence.ends[last]
                # Two entities among the characters of one given token cannot both have it.
                if not spans or spans[-1].end <= start:
                    spans.append(Span(start, end, tagset.tags[tag].label))
        return found

    def _chunks(self, texts: Sequence[Text]) -> Iterator[tuple[list[int], list[Tokens]]]:
        """Sentences, a bounded number of tokens at a time, with the number of each one's text."""
        owners: list[int] = []
        sentences: list[Tokens] = []
        size = 0
        for owner, text in enumerate(texts):
            for sentence in self._sentences(text):
                owners.append(owner)
                sentences.append(sentence)
                size += len(sentence.tokens)
                if size >= _CHUNK:
                    yield owners, sentences
                    owners, sentences, size = [], [], 0
        if sentences:
            yield owners, sentences

    def _sentences(self, text: Text) -> Iterable[Tokens]:
        if isinstance(text, str):
            return self._blueprint.tokenizer.sentences(text)
        units = self._blueprint.tokenizer.units(text)
        if 0 < len(units.tokens) <= MAX_TOKENS:
            return [units]
        cuts = range(0, len(units.tokens), MAX_TOKENS)
        return (units.part(slice(cut, cut + MAX_TOKENS)) for cut in cuts)


def load(model: str | os.PathLike[str], device: str = "auto") -> Tagger:
    """Open a run folder or an exported model, on `auto`, `cpu`, `cuda` or `cuda:N`."""
    blueprint, weights = load_bundle(Path(model))
    from nertagger.model.device import choose_device
    from nertagger.model.network import load_network

    return Tagger(blueprint, load_network(blueprint, weights, choose_device(str(device))))


def _checked(text: Text) -> Text:
    if isinstance(text, str):
        return text
    try:
        tokens = text if isinstance(text, list | tuple) else list(text)
        "".join(tokens)
    except TypeError:
        raise TypeError(f"a text is a string or a list of strings, got {text!r:.60}") from None
    return tokens


def _covered(text: Text, span: Span) -> str:
    part = text[span.start : span.end]
    return part if isinstance(part, str) else join_tokens(part)
