"""Precision, recall and F1 over entities, by seqeval."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

from nertagger.corpus.sentence import Example, Sentence
from nertagger.text.nesting import inner, is_flat, layers
from nertagger.text.spans import Span

Metrics = dict[str, Any]
_NOTHING = {"precision": 0.0, "recall": 0.0, "f1-score": 0.0, "support": 0}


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


def judged(predicted: Sequence[S], gold: Example) -> list[S]:
    """The predictions that can be right or wrong: none that touch a token of unknown label."""
    if not isinstance(gold, Sentence) or not gold.unknown:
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
