"""Precision, recall and F1 over entities, and the kinds of error."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from nertagger.corpus.example import Example
from nertagger.text.spans import Span, inner, is_flat, layers, outer_first

Metrics = dict[str, Any]
_NOTHING = {"precision": 0.0, "recall": 0.0, "f1-score": 0.0, "support": 0}

Kind = Literal["correct", "missed", "spurious", "wrong_type", "wrong_boundary"]
ERRORS: tuple[Kind, ...] = ("missed", "spurious", "wrong_type", "wrong_boundary")


class _Located(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


S = TypeVar("S", bound=_Located)


def score(gold: Sequence[Sequence[Span]], predicted: Sequence[Sequence[Span]]) -> Metrics:
    """Micro-averaged scores, with `macro` and each of the `types` beside them.

    Both arguments hold the spans of each text, which may count tokens or characters. Where gold
    spans lie inside others, `outer` and `inner` have the recall of each sort.
    """
    types = sorted({span.label for spans in (*gold, *predicted) for span in spans})
    # seqeval mangles some names, so it is shown numbers. It fails where there is no entity.
    aliases = {label: f"T{number}" for number, label in enumerate(types)}
    report = _seqeval_report(gold, predicted, aliases) if types else {}
    return {
        **_figures(report.get("micro avg", _NOTHING)),
        "macro": _figures(report.get("macro avg", _NOTHING)),
        "types": {label: _figures(report[alias]) for label, alias in aliases.items()},
        **_recall_by_depth(gold, predicted),
    }


def left_out_of(gold: Sequence[Example]) -> Metrics:
    """How many spans a flat reading kept from the scores, if any."""
    left_out = sum(len(example.left_out) for example in gold)
    return {"left_out": left_out} if left_out else {}


def micro_f1(gold: Sequence[Sequence[Span]], predicted: Sequence[Sequence[Span]]) -> float:
    """The `f1` of `score`, by the same arithmetic."""
    right = sum(
        span in own for own, spans in zip(map(set, gold), predicted, strict=True) for span in spans
    )
    if not right:
        return 0.0
    precision, recall = right / sum(map(len, predicted)), right / sum(map(len, gold))
    return 2 * precision * recall / (precision + recall)


def scorable(predicted: Sequence[S], gold: Example) -> list[S]:
    """The predictions that can be right or wrong: none that touch a token of unknown label."""
    if not gold.is_tokenized or not gold.unknown:
        return list(predicted)
    unknown = {*gold.unknown}
    return [span for span in predicted if unknown.isdisjoint(range(span.start, span.end))]


def _recall_by_depth(
    gold: Sequence[Sequence[Span]], predicted: Sequence[Sequence[Span]]
) -> Metrics:
    if all(map(is_flat, gold)):
        return {}
    found: dict[str, list[bool]] = {"outer": [], "inner": []}
    for ours, theirs, inside in zip(gold, map(set, predicted), map(inner, gold), strict=True):
        for span in ours:
            found["inner" if span in inside else "outer"].append(span in theirs)
    return {
        name: {"recall": sum(hits) / max(len(hits), 1), "support": len(hits)}
        for name, hits in found.items()
    }


def _seqeval_report(
    gold: Sequence[Sequence[Span]], predicted: Sequence[Sequence[Span]], aliases: Mapping[str, str]
) -> dict[str, Any]:
    from seqeval.metrics import classification_report  # It takes a second to import.
    from seqeval.scheme import IOB2

    sides: tuple[list[list[str]], ...] = [], []
    for pair in zip(gold, predicted, strict=True):
        # Tags cannot overlap, so each layer of both sides' spans is shown as a sentence.
        ours, theirs = map(set, pair)
        for layer in layers(ours | theirs):
            # Only the order of the spans matters, so each is one token.
            for side, own in zip(sides, (ours, theirs), strict=True):
                side.append([f"B-{aliases[s.label]}" if s in own else "O" for s in layer])
    return classification_report(
        *sides, output_dict=True, mode="strict", scheme=IOB2, zero_division=0
    )


def _figures(row: Mapping[str, Any]) -> Metrics:
    return {
        "precision": float(row["precision"]),
        "recall": float(row["recall"]),
        "f1": float(row["f1-score"]),
        "support": int(row["support"]),
    }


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
