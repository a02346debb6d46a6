"""The kinds of error, from how gold and predicted entities overlap."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from nertagger.text.spans import Span

Kind = Literal["correct", "missed", "spurious", "wrong_type", "wrong_boundary"]
ERRORS: tuple[Kind, ...] = ("missed", "spurious", "wrong_type", "wrong_boundary")


class Match(NamedTuple):
    """The entities of both sides that overlap one another, directly or through others."""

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


def matches(gold: Sequence[Span], predicted: Sequence[Span]) -> Iterator[Match]:
    """In the order of the text. The spans of one side must not overlap each other."""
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
