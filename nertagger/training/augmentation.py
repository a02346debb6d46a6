"""Data augmentation: swapping entities, changing letter case, joining and scrambling sentences."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from random import Random
from typing import NamedTuple

import regex

from nertagger.corpus.example import Example, documents_of
from nertagger.features.attributes import shape
from nertagger.io.limits import MAX_TOKENS
from nertagger.text.spacing import mark_of, unmarked
from nertagger.text.spans import Span, shifted

CASES = {"lower": str.lower, "upper": str.upper, "title": str.title}
_SENTENCE_END = regex.compile(r"""\p{STerm}[\p{Pe}\p{Pf}"']*$""")
_MAX_JOINED_SENTENCES = 2
# How likely `Scrambler` is to replace a token inside an entity, and outside.
_SCRAMBLE_INSIDE = 0.3
_SCRAMBLE_OUTSIDE = 0.05


class Mention(NamedTuple):
    """An outermost entity, cut out of its sentence so that it can be put into another."""

    tokens: tuple[str, ...]
    """The first has no mark of spacing, which belongs to its place."""
    spans: tuple[Span, ...]
    """The entity's span, and then those inside it, counted from its start."""


def mentions_of(tokens: tuple[str, ...], spans: Sequence[Span]) -> Iterator[tuple[Span, Mention]]:
    """Yield each outermost span with its mention. `spans` come outer first, and do not cross."""
    first = 0
    for stop in range(1, len(spans) + 1):
        outer = spans[first]
        if stop == len(spans) or spans[stop].start >= outer.end:
            first_token, *other_tokens = tokens[outer.start : outer.end]
            mention_tokens = (*unmarked([first_token]), *other_tokens)
            yield outer, Mention(mention_tokens, shifted(spans[first:stop], -outer.start))
            first = stop


class Augmenter:
    def __init__(
        self,
        sentences: Sequence[Example],
        cases: Sequence[str] = ("upper",),
        names: Iterable[Mention] = (),
        splice: float = 0.0,
    ) -> None:
        """`names` are swapped in beside those of the sentences. `splice` is `training.splice`."""
        self._splice = splice
        gold_mentions = (
            mention
            for sentence in sentences
            for _, mention in mentions_of(sentence.tokens, sentence.spans)
        )
        self._mentions: defaultdict[str, list[Mention]] = defaultdict(list)
        for mention in dict.fromkeys(chain(gold_mentions, names)):
            self._mentions[mention.spans[0].label].append(mention)
        self._cases = [CASES[name] for name in cases]

    def altered(self, sentence: Example, swap: float, recase: float, random: Random) -> Example:
        """Return it with entities swapped for others of their type, or in another letter case.

        `swap` is the probability for each entity, and `recase` that for the sentence.
        """
        if sentence.unknown or sentence.columns:
            return sentence
        substitutes = {}
        end = 0
        for span in sentence.spans:
            if span.start >= end:  # It is outermost.
                end = span.end
                if random.random() < swap:
                    substitutes[span] = self._substitute(span.label, random)
        tokens, spans = sentence.tokens, sentence.spans
        if substitutes:
            tokens, spans = _substituted(sentence, substitutes)
        tokens = self.recased(tokens, recase, random)
        if tokens is sentence.tokens or len(tokens) > MAX_TOKENS:
            return sentence
        return Example.unchecked(
            tokens, spans, sentence.location, unknown_types=sentence.unknown_types
        )

    def _substitute(self, label: str, random: Random) -> Mention:
        """Return a known entity of that type, or the start of one with the end of another."""
        head = random.choice(self._mentions[label])
        if not self._splice or random.random() >= self._splice:
            return head
        tail = random.choice(self._mentions[label])
        if any(len(mention.tokens) == 1 or len(mention.spans) > 1 for mention in (head, tail)):
            return head
        head_end = random.randint(1, len(head.tokens))
        tail_start = random.randint(1, len(tail.tokens) - 1)
        tokens = head.tokens[:head_end] + tail.tokens[tail_start:]
        return Mention(tokens, (Span(0, len(tokens), label),))

    def recased(self, tokens: tuple[str, ...], rate: float, random: Random) -> tuple[str, ...]:
        """Return the tokens, in another letter case with probability `rate`."""
        if random.random() >= rate:
            return tokens
        # A choice among one would still draw a number, and so alter a resumed run.
        case = random.choice(self._cases) if len(self._cases) > 1 else self._cases[0]
        return tuple(map(case, tokens))


def _substituted(
    sentence: Example, substitutes: Mapping[Span, Mention]
) -> tuple[tuple[str, ...], tuple[Span, ...]]:
    """Return the sentence's tokens and spans, with these mentions in place of outermost spans."""
    tokens: list[str] = []
    spans: list[Span] = []
    done = 0
    for span, original in mentions_of(sentence.tokens, sentence.spans):
        mention = substitutes.get(span, original)
        tokens += sentence.tokens[done : span.start]
        spans += shifted(mention.spans, len(tokens))
        tokens.append(mark_of(sentence.tokens[span.start]) + mention.tokens[0])
        tokens += mention.tokens[1:]
        done = span.end
    return (*tokens, *sentence.tokens[done:]), tuple(spans)


def lacking_stops(sentences: Sequence[Example]) -> set[int]:
    """Return the numbers of the sentences that running text would not part from the next."""
    documents = documents_of(sentences)
    return {
        number
        for number, (sentence, following) in enumerate(pairwise(sentences))
        if documents[number] == documents[number + 1]
        and not _SENTENCE_END.search("".join(sentence.tokens[-2:]))
        and not (sentence.unknown or following.unknown or sentence.columns)
        and sentence.unknown_types == following.unknown_types
    }


def run_on(
    sentences: Sequence[Example], stopless: Container[int], rate: float, random: Random
) -> list[Example]:
    """Return the sentences, with that share of the `stopless` ones joined to the next few."""
    lengthened = list(sentences)
    for first in range(len(sentences)):
        if first not in stopless or random.random() >= rate:
            continue
        tokens = sentences[first].tokens
        spans = sentences[first].spans
        last = first
        while last in stopless and last - first < _MAX_JOINED_SENTENCES:
            last += 1
            spans += shifted(sentences[last].spans, len(tokens))
            tokens += sentences[last].tokens
        if len(tokens) <= MAX_TOKENS:
            lengthened[first] = sentences[first].replace(content=tokens, spans=spans)
    return lengthened


class Scrambler:
    """Replaces words by others of their shape. That can change labels, so it needs a teacher."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words_by_shape = defaultdict(list)
        for word in dict.fromkeys(words):
            self._words_by_shape[shape(word)].append(word)

    def scrambled(self, sentence: Example, random: Random) -> tuple[str, ...]:
        inside = {index for start, end, _ in sentence.spans for index in range(start, end)}
        return tuple(
            random.choice(self._words_by_shape[shape(token)] or [token])
            if random.random() < (_SCRAMBLE_INSIDE if index in inside else _SCRAMBLE_OUTSIDE)
            else token
            for index, token in enumerate(sentence.tokens)
        )
