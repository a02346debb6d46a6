"""The kinds of error, from how gold and predicted entities overlap."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from nertagger.text.nesting import outer_first
from nertagger.text.spans import Span

Kind = Literal["correct", "missed", "spurious", "wrong_type", "wrong_boundary"]
ERRORS: tuple[Kind, ...] = ("missed", "spurious", "wrong_type", "wrong_boundary")


class Match(NamedTuple):
    """Entities of both sides that stand for each other. One side may have none."""

    gold: list[Span]
    predicted: list[Span]

    @property
    def kind(self) -> Kind:
        if not self.predicted:
            return "missed"
        if not self.gold:
            return "spurious"
        if self.gold[0][:2] != self.predicted[0][:2]:
            return "wrong_boundary"
        return "correct" if self.gold == self.predicted else "wrong_type"


def matches(gold: Sequence[Span], predicted: Sequence[Span]) -> list[Match]:
    """In the order of the text. Equal spans are paired first, and then equal places."""
    found, ours, theirs = [], {*gold}, {*predicted}
    for span in ours & theirs:
        found.append(Match([span], [span]))
    places = defaultdict(list)
    for span in sorted(theirs - ours, reverse=True):
        places[span[:2]].append(span)
    unpaired = []
    for span in sorted(ours - theirs):
        if rivals := places.get(span[:2]):
            found.append(Match([span], [rivals.pop()]))
        else:
            unpaired.append(span)
    for match in _overlapping(unpaired, [span for rivals in places.values() for span in rivals]):
        if match.gold and match.predicted:
            found.append(match)
        else:
            found += [Match([span], []) for span in match.gold]
            found += [Match([], [span]) for span in match.predicted]
    return sorted(found, key=lambda match: min(map(outer_first, match.gold + match.predicted)))


def _overlapping(gold: Sequence[Span], predicted: Sequence[Span]) -> Iterator[Match]:
    match, end = Match([], []), 0
    for span, side in sorted([*((span, 0) for span in gold), *((span, 1) for span in predicted)]):
        if 0 < end <= span.start:
            yield match
            match = Match([], [])
        match[side].append(span)
        end = max(end, span.end)
    if end:
        yield match


def count_errors(
    gold: Sequence[Sequence[Span]], predicted: Sequence[Sequence[Span]]
) -> dict[str, int]:
    """Each gold entity that was not found counts once, and so does each spurious one."""
    counts: dict[str, int] = dict.fromkeys(ERRORS, 0)
    for ours, theirs in zip(gold, predicted, strict=True):
        for match in matches(ours, theirs):
            if (kind := match.kind) != "correct":
                counts[kind] += len(match.gold or match.predicted)
    return counts
