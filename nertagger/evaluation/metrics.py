"""Precision, recall and F1 over entities, and the kinds of error."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from nertagger.corpus.example import Example
from nertagger.kernels.arrays import Float64Array
from nertagger.text.spans import Span, inner, is_flat, layers, outer_first

Metrics = dict[str, Any]
_ZERO_SCORES = {"precision": 0.0, "recall": 0.0, "f1-score": 0.0, "support": 0}

Kind = Literal["correct", "missed", "spurious", "wrong_type", "wrong_boundary"]
_ERRORS: tuple[Kind, ...] = ("missed", "spurious", "wrong_type", "wrong_boundary")


class _Located(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def label(self) -> str: ...


S = TypeVar("S", bound=_Located)


def score(gold: Sequence[Sequence[Span]], predicted: Sequence[Sequence[Span]]) -> Metrics:
    """Return micro-averaged scores, with `macro` and each of the `types` beside them.

    Both arguments hold the spans of each text, which may count tokens or characters. Where gold
    spans lie inside others, `outer` and `inner` have the recall of each sort.
    """
    types = sorted({span.label for spans in (*gold, *predicted) for span in spans})
    # seqeval mangles some names, so it is shown numbers. It fails where there is no entity.
    aliases = {label: f"T{number}" for number, label in enumerate(types)}
    report = _seqeval_report(gold, predicted, aliases) if types else {}
    return {
        **_scores_of_row(report.get("micro avg", _ZERO_SCORES)),
        "macro": _scores_of_row(report.get("macro avg", _ZERO_SCORES)),
        "types": {label: _scores_of_row(report[alias]) for label, alias in aliases.items()},
        **_recall_by_depth(gold, predicted),
    }


def left_out_of(gold: Sequence[Example]) -> Metrics:
    """Return `left_out`, the number of spans that a flat reading dropped, if there are any."""
    left_out = sum(len(example.left_out) for example in gold)
    return {"left_out": left_out} if left_out else {}


def micro_f1(gold: Sequence[Sequence[Span]], predicted: Sequence[Sequence[Span]]) -> float:
    """Return exactly the `f1` of `score`, without the time that seqeval takes."""
    pairs = zip(map(set, gold), predicted, strict=True)
    right = sum(span in gold_spans for gold_spans, spans in pairs for span in spans)
    return float(f1_from_counts(right, sum(map(len, predicted)), sum(map(len, gold))))


def f1_from_counts(right: ArrayLike, predicted: ArrayLike, gold: ArrayLike) -> Float64Array:
    """Return the F1 for counts of entities, or for arrays of counts. It is 0 where none is right.

    It goes through precision and recall, as seqeval does, so the two agree to the last bit.
    """
    precision = np.divide(right, np.maximum(predicted, 1))
    recall = np.divide(right, np.maximum(gold, 1))
    total = precision + recall
    return 2 * precision * recall / np.where(total > 0, total, 1)


def scorable(predicted: Sequence[S], gold: Example) -> list[S]:
    """Return the predictions that touch no token of unknown label, and have no unknown type."""
    if not (gold.unknown or gold.unknown_types):
        return list(predicted)
    unknown = {*gold.unknown}
    return [
        span
        for span in predicted
        if span.label not in gold.unknown_types and unknown.isdisjoint(range(span.start, span.end))
    ]


def _recall_by_depth(
    gold: Sequence[Sequence[Span]], predicted: Sequence[Sequence[Span]]
) -> Metrics:
    if all(map(is_flat, gold)):
        return {}
    hits_by_depth: dict[str, list[bool]] = {"outer": [], "inner": []}
    for gold_spans, predicted_spans in zip(gold, map(set, predicted), strict=True):
        inner_spans = inner(gold_spans)
        for span in gold_spans:
            depth = "inner" if span in inner_spans else "outer"
            hits_by_depth[depth].append(span in predicted_spans)
    return {
        depth: {"recall": sum(hits) / max(len(hits), 1), "support": len(hits)}
        for depth, hits in hits_by_depth.items()
    }


def _seqeval_report(
    gold: Sequence[Sequence[Span]], predicted: Sequence[Sequence[Span]], aliases: Mapping[str, str]
) -> dict[str, Any]:
    from seqeval.metrics import classification_report  # It takes a second to import.
    from seqeval.scheme import IOB2

    def tags(layer: Sequence[Span], spans: set[Span]) -> list[str]:
        # Only the order of the spans matters, so each is one token.
        return [f"B-{aliases[span.label]}" if span in spans else "O" for span in layer]

    gold_tags, predicted_tags = [], []
    for gold_spans, predicted_spans in zip(map(set, gold), map(set, predicted), strict=True):
        # Tags cannot overlap, so each layer of both sides' spans is shown as a sentence.
        for layer in layers(gold_spans | predicted_spans):
            gold_tags.append(tags(layer, gold_spans))
            predicted_tags.append(tags(layer, predicted_spans))
    return classification_report(
        gold_tags, predicted_tags, output_dict=True, mode="strict", scheme=IOB2, zero_division=0
    )


def _scores_of_row(row: Mapping[str, Any]) -> Metrics:
    return {
        "precision": float(row["precision"]),
        "recall": float(row["recall"]),
        "f1": float(row["f1-score"]),
        "support": int(row["support"]),
    }


class Match(NamedTuple):
    """Gold and predicted entities that correspond to each other. One side may be empty."""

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
    """Return the matches of one text's entities, in the order of the text.

    Equal spans are paired first, then spans with equal offsets, and then those that overlap.
    """
    gold_spans, predicted_spans = set(gold), set(predicted)
    found = [Match([span], [span]) for span in gold_spans & predicted_spans]

    predicted_at = defaultdict(list)
    for span in sorted(predicted_spans - gold_spans, reverse=True):
        predicted_at[span.start, span.end].append(span)
    unpaired_gold = []
    for span in sorted(gold_spans - predicted_spans):
        if candidates := predicted_at.get((span.start, span.end)):
            found.append(Match([span], [candidates.pop()]))
        else:
            unpaired_gold.append(span)

    unpaired_predicted = [span for spans in predicted_at.values() for span in spans]
    for match in _overlapping(unpaired_gold, unpaired_predicted):
        if match.gold and match.predicted:
            found.append(match)
        else:
            found += [Match([span], []) for span in match.gold]
            found += [Match([], [span]) for span in match.predicted]
    return sorted(found, key=lambda match: min(map(outer_first, match.gold + match.predicted)))


def _overlapping(gold: Sequence[Span], predicted: Sequence[Span]) -> Iterator[Match]:
    """Yield each group of spans that overlap, directly or through others."""
    spans = [(span, False) for span in gold] + [(span, True) for span in predicted]
    match = Match([], [])
    end = 0
    for span, is_predicted in sorted(spans):
        if 0 < end <= span.start:
            yield match
            match = Match([], [])
        side = match.predicted if is_predicted else match.gold
        side.append(span)
        end = max(end, span.end)
    if end:
        yield match


def count_errors(
    gold: Sequence[Sequence[Span]], predicted: Sequence[Sequence[Span]]
) -> dict[str, int]:
    """Return the number of errors of each kind.

    Each gold entity that was not found counts once, and so does each spurious one.
    """
    counts: dict[str, int] = dict.fromkeys(_ERRORS, 0)
    for gold_spans, predicted_spans in zip(gold, predicted, strict=True):
        for match in matches(gold_spans, predicted_spans):
            if (kind := match.kind) != "correct":
                counts[kind] += len(match.gold or match.predicted)
    return counts
