"""The sentences that are shown and resampled, since raw text comes as documents of any length."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from nertagger.corpus.sentence import Example, Sentence
from nertagger.text.spans import Span
from nertagger.text.splitting import sentences
from nertagger.text.tokenizer import Tokenizer

# No model's own, so that two models are compared on the same sentences in either order.
_TOKENIZER = Tokenizer()


class Stretch(NamedTuple):
    """Part of an example. All offsets are the example's."""

    start: int
    end: int
    sides: list[list[Span]]
    """The gold spans, then those of each system."""


def stretches(example: Example, *systems: Sequence[Span]) -> Iterator[Stretch]:
    """A tokenised sentence whole, or raw text cut at the sentence breaks that lie in no span."""
    sides = [example.spans, *systems]
    starts = [0]
    if not isinstance(example, Sentence):
        inside = {n for spans in sides for start, end, _ in spans for n in range(start + 1, end)}
        breaks = [sentence.starts[0] for sentence in sentences(_TOKENIZER, example.content)]
        starts = [start for start in breaks if start not in inside]
    parts: list[list[list[Span]]] = [[[] for _ in sides] for _ in starts]
    for side, spans in enumerate(sides):
        for span in spans:
            parts[bisect_right(starts, span.start) - 1][side].append(span)
    for bounds, part in zip(pairwise([*starts, len(example.content)]), parts, strict=True):
        yield Stretch(*bounds, part)
