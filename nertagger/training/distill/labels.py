"""What a teacher hands to a student."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from nertagger.corpus.example import Example, Location
from nertagger.text.spacing import spaced_text
from nertagger.text.spans import Span, outer_first
from nertagger.text.tags import TagSet, find_spans
from nertagger.text.tokenizer import Tokenizer
from nertagger.training.augmentation import Mention, mentions_of

Tokens = tuple[str, ...]
Passage = tuple[Tokens, ...]
"""Neighbouring sentences, which a transformer reads together."""

# The teacher is sure of a tag above this log probability.
_SURE = np.log(0.7)


class StandInDev(NamedTuple):
    """What takes the place of dev in a run that holds out no right labels."""

    examples: list[Example]
    """Text that the model has not learned from, with the teacher's or corrector's labels."""
    precision: float | None
    """That model's, by cross-validation on train. None if train has too few entities to tell."""


@dataclass(frozen=True)
class TeacherLabels:
    held_out: Sequence[Passage] = ()
    """Of the text, for a `StandInDev`. The student does not learn from them."""
    text: Sequence[Passage] = ()
    copies: Sequence[Passage] = ()
    """Augmented sentences of train."""
    evidence: np.ndarray | None = None
    """[chain * token, tag]: log probabilities for all `sentences`, once the teacher gives them."""

    @property
    def passages(self) -> list[Passage]:
        return [*self.held_out, *self.text, *self.copies]

    @cached_property
    def sentences(self) -> list[Tokens]:
        return sentences_in(self.passages)

    def names(self, tagset: TagSet) -> Iterator[Mention]:
        """Yield the entities of the text that the teacher is sure of, for swapping."""
        if self.evidence is None:
            return
        evidence = self._by_chain(tagset)
        paths = evidence.argmax(2)
        is_sure = evidence.max(2).min(0) > _SURE
        first = sum(map(len, sentences_in(self.held_out)))
        for sentence in sentences_in(self.text):
            stop = first + len(sentence)
            spans = spans_on(paths[:, first:stop], tagset)
            for (start, end, _), mention in mentions_of(sentence, spans):
                if is_sure[first + start : first + end].all():
                    yield mention
            first = stop

    def held_out_examples(self, tagset: TagSet, tokenizer: Tokenizer) -> list[Example]:
        return as_examples(self.held_out, self._by_chain(tagset).argmax(2), tagset, tokenizer)

    def _by_chain(self, tagset: TagSet) -> np.ndarray:
        """Return the evidence as [chain, token, tag]."""
        assert self.evidence is not None
        return self.evidence.reshape(-1, sum(map(len, self.sentences)), len(tagset))


def sentences_in(passages: Sequence[Passage]) -> list[Tokens]:
    return list(chain.from_iterable(passages))


def joined(passage: Passage) -> Tokens:
    return tuple(chain.from_iterable(passage))


def as_examples(
    passages: Sequence[Passage], paths: np.ndarray, tagset: TagSet, tokenizer: Tokenizer
) -> list[Example]:
    """Return the sentences with the tags [chain, token], in the form that a user would give.

    Each passage is a document.
    """
    examples = []
    first = 0
    for document, passage in enumerate(passages, 1):
        for tokens in passage:
            spans = spans_on(paths[:, first : first + len(tokens)], tagset)
            first += len(tokens)
            content: str | Tokens = tokens
            if tokenizer.fine:  # Its tokens have marks of spacing, which only raw text can carry.
                content, starts, ends = spaced_text(tokens)
                spans = [Span(starts[start], ends[end - 1], label) for start, end, label in spans]
            examples.append(Example.unchecked(content, tuple(spans), Location("", 0), document))
    return examples


def spans_on(paths: np.ndarray, tagset: TagSet) -> list[Span]:
    """Return the entities, outer first, that a sentence's tags [chain, token] spell."""
    return _nested_spans(
        [find_spans([tagset.tags[tag] for tag in path]) for path in paths.tolist()]
    )


def spans_by_sentence(
    paths: np.ndarray, lengths: np.ndarray, tagset: TagSet
) -> list[tuple[Span, ...]]:
    """Return the same for the tags of many sentences."""
    return [tuple(spans_on(part, tagset)) for part in np.hsplit(paths, lengths.cumsum()[:-1])]


def _nested_spans(chains: Sequence[Sequence[Span]]) -> list[Span]:
    """Return, outer first, each chain's spans that lie inside a span of the chain before."""
    holders = chains[0]
    kept = set(holders)
    for spans in chains[1:]:
        holders = [
            span
            for span in spans
            if any(outer.start <= span.start and span.end <= outer.end for outer in holders)
        ]
        kept.update(holders)
    return sorted(kept, key=outer_first)
