"""How many chains a nested model gets, and the spans that none of them can learn."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.corpus.sentence import Sentence
from nertagger.errors import quote
from nertagger.text.joining import written
from nertagger.text.nesting import is_flat, layers, without_crossing
from nertagger.text.spans import Span

# A chain for fewer of the entities would cost more time than it could ever gain in F1.
_LEAST_SHARE = 0.002

CROSSING = Kind(
    "crossing",
    Severity.WARNING,
    "Spans of train that cross another",
    "The one that starts first is learned. Scores count both.",
)
TOO_DEEP = Kind(
    "too-deep",
    Severity.NOTE,
    f"Spans of train at a depth that has under {_LEAST_SHARE:.1%} of them",
    "They are not learned. Scores count them.",
)


def chains_for(sentences: Sequence[Sentence]) -> int:
    """One for each depth that is worth it, and at least two."""
    sizes = Counter[int]()
    for sentence in sentences:
        sizes.update(dict(enumerate(map(len, layers(without_crossing(sentence.spans))), 1)))
    return max([2, *(depth for depth in sizes if sizes[depth] >= _LEAST_SHARE * sizes.total())])


def learnable(sentences: Sequence[Sentence], findings: Findings) -> list[Sentence]:
    """Without the spans that cross another, or that lie deeper than the last chain."""
    chains = chains_for(sentences)
    return [s if is_flat(s.spans) else _learnable(s, chains, findings) for s in sentences]


def _learnable(sentence: Sentence, chains: int, findings: Findings) -> Sentence:
    nested = without_crossing(sentence.spans)
    deep: set[Span] = set().union(*layers(nested)[chains:])
    for kind, spans in ((CROSSING, {*sentence.spans} - {*nested}), (TOO_DEEP, deep)):
        for start, end, label in sorted(spans):
            phrase = quote(written(sentence.tokens[start:end]))
            findings.add(kind, sentence.place, f"{phrase} as {quote(label)}")
    return replace(sentence, spans=tuple(span for span in nested if span not in deep))
