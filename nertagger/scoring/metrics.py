"""Precision, recall and F1 over entities, by seqeval."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

from nertagger.corpus.sentence import Example, Sentence
from nertagger.text.schemes import write_tags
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

    Both arguments hold the spans of each text, which may count tokens or characters.
    """
    types = sorted({span.label for spans in (*gold, *predicted) for span in spans})
    # seqeval mangles some names, so it is shown numbers. It fails where there is no entity.
    aliases = {label: f"T{number}" for number, label in enumerate(types)}
    report = _seqeval_report(gold, predicted, aliases) if types else {}
    return {
        **_figures(report.get("micro avg", _NOTHING)),
        "macro": _figures(report.get("macro avg", _NOTHING)),
        "types": {label: _figures(report[alias]) for label, alias in aliases.items()},
    }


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


def _seqeval_report(
    gold: Sequence[Sequence[Span]], predicted: Sequence[Sequence[Span]], aliases: Mapping[str, str]
) -> dict[str, Any]:
    from seqeval.metrics import classification_report  # It takes a second to import.
    from seqeval.scheme import IOB2

    sides: tuple[list[list[str]], ...] = [], []
    for pair in zip(gold, predicted, strict=True):
        # Only the order of the boundaries matters, so each stretch between two is one token.
        edges = sorted({edge for spans in pair for span in spans for edge in span[:2]})
        rank = {edge: number for number, edge in enumerate(edges)}
        for side, spans in zip(sides, pair, strict=True) if edges else ():
            ranked = (Span(rank[start], rank[end], aliases[label]) for start, end, label in spans)
            side.append(write_tags(ranked, len(edges) - 1, "bio"))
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
