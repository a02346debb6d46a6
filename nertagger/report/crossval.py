"""What the folds of a cross-validation say together."""

from collections.abc import Collection, Iterable, Sequence
from statistics import mean, stdev
from typing import TYPE_CHECKING, Any

from nertagger.report.cases import Case, examine, suspects
from nertagger.report.listing import places
from nertagger.scoring.metrics import Metrics, score
from nertagger.text.joining import join_tokens
from nertagger.text.spans import Span

if TYPE_CHECKING:
    from nertagger.training.crossval import Fold

CURVE = 0.25, 0.5, 1
_MISTAKES = 100


def summarise(
    folds: Iterable["Fold"], types: Collection[str] | None
) -> tuple[dict[str, Any], list[Case]]:
    """The figures, and each sentence as a model that had not seen it read it."""
    by_share: dict[float, list[tuple[int, Metrics]]] = {}
    cases: list[Case] = []
    for fold in folds:
        by_share.setdefault(fold.share, []).append((fold.learned, fold.scores))
        if fold.share == 1:
            cases += examine(fold.engine, fold.held, types)
    cases.sort(key=lambda case: case.example.place)
    scores = [own for _, own in by_share[1]]
    pooled = score([case.gold for case in cases], [case.predicted for case in cases])
    result = _spread(scores) | {"folds": scores, "types": pooled["types"]}
    if len(by_share) > 1:
        result["curve"] = [
            {"share": share, "sentences": round(mean(learned for learned, _ in runs))}
            | _spread([own for _, own in runs])
            for share, runs in by_share.items()
        ]
    return result | {"mistakes": _mistakes(cases, [*pooled["types"]])}, cases


def _spread(scores: Sequence[Metrics]) -> dict[str, Any]:
    means = {name: mean(own[name] for own in scores) for name in ("precision", "recall", "f1")}
    return means | {"f1_std": stdev(own["f1"] for own in scores)}


def _mistakes(cases: Sequence[Case], types: Sequence[str]) -> list[dict[str, Any]]:
    mistakes, where = [], list(places(cases))
    for number, which in suspects(cases, types)[:_MISTAKES]:
        case, match = cases[number], cases[number].matches[which]
        gold, predicted = (
            [{"text": _text(case, span), "label": span.label} for span in side] for side in match
        )
        mistakes.append(
            {
                **dict(zip(("file", "place"), where[number], strict=True)),
                "text": _text(case, Span(case.start, case.end, "")).strip(),
                **{"kind": match.kind, "gold": gold, "predicted": predicted},
                "confidence": round(case.confidence(match), 6),
            }
        )
    return mistakes


def _text(case: Case, span: Span) -> str:
    part = case.example.content[span.start : span.end]
    return part if isinstance(part, str) else join_tokens(part)
