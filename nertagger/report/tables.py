"""The figures of the page's tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nertagger.bundle.seen import Seen, name_key
from nertagger.chain.posterior import END, START
from nertagger.inference.engine import Engine
from nertagger.report.cases import Case
from nertagger.scoring.kinds import Kind
from nertagger.scoring.metrics import Metrics, score
from nertagger.scoring.significance import Tally, intervals, tally

# How many types a matrix can have and still be read.
_CONFUSED_TYPES, _TRANSITION_TYPES = 16, 8
# Most of a good model's confidences lie above 0.99, so the steps get finer there.
_THRESHOLDS = [
    n / 10_000 for n in (*range(0, 9900, 100), *range(9900, 9990, 10), *range(9990, 10_000))
]


class Cell(NamedTuple):
    """A place in the confusion matrix. A type is None where the kind involves none."""

    kind: Kind
    gold: str | None
    predicted: str | None


class Point(NamedTuple):
    threshold: float
    precision: float
    recall: float
    f1: float
    kept: int


def type_scores(cases: Sequence[Case], seen: Seen | None) -> Metrics:
    """`score`'s figures. Each row gains `intervals`, and with a record also `seen` and `unseen`.

    Those two are pairs: how many such gold entities were found, and how many there are.
    """
    scores = score([case.gold for case in cases], [case.predicted for case in cases])
    rows: dict[str | None, Metrics] = {None: scores, **scores["types"]}
    tallies: defaultdict[str | None, list[Tally]] = defaultdict(list)
    for case in cases:
        sides = case.gold, case.predicted
        tallies[None].append(tally(*sides))
        for label in {span.label for spans in sides for span in spans}:
            tallies[label].append(tally(*([s for s in side if s.label == label] for side in sides)))
    for name, row in rows.items():
        row["intervals"] = intervals(tallies[name], len(cases))
        row |= {"seen": [0, 0], "unseen": [0, 0]} if seen else {}
    for case in cases if seen else ():
        found = {*case.predicted}
        for span in case.gold:
            known = seen and name_key(case.example.content[span.start : span.end]) in seen.names
            for row in (scores, rows[span.label]):
                counts = row["seen" if known else "unseen"]
                counts[0] += span in found
                counts[1] += 1
    return scores


def confusion(cases: Sequence[Case]) -> dict[str, Any]:
    """The `counts` of each cell, the `types` with most errors, and the `commonest` errors."""
    counts = Counter(cell for case in cases for cell in _cells(case))
    errors: Counter[str] = Counter()
    for cell, number in counts.items():
        for label in filter(None, cell[1:]):
            errors[label] += 0 if cell.kind == "correct" else number
    # A wrong boundary has a cell on each side; the gold one stands for both.
    commonest = [
        (cell, number)
        for cell, number in counts.most_common()
        if cell.kind == "spurious" or (cell.gold and cell.kind != "correct")
    ]
    return {
        "counts": counts,
        "types": sorted(label for label, _ in errors.most_common(_CONFUSED_TYPES)),
        "commonest": commonest[:8],
    }


def _cells(case: Case) -> Iterator[Cell]:
    for match in case.matches:
        if match.kind in ("correct", "wrong_type"):
            yield Cell(match.kind, match.gold[0].label, match.predicted[0].label)
        else:
            yield from (Cell(match.kind, span.label, None) for span in match.gold)
            yield from (Cell(match.kind, None, span.label) for span in match.predicted)


def thresholds(cases: Sequence[Case]) -> list[Point]:
    """The scores for each step of `--min-confidence`, as far as any entity is kept."""
    matches = [(case, match) for case in cases for match in case.matches]
    found = [(c.confidences[s], m.kind == "correct") for c, m in matches for s in m.predicted]
    confidences, right = np.array(found).reshape(-1, 2).T
    gold = sum(len(case.gold) for case in cases)
    points = []
    for threshold in _THRESHOLDS:
        outcomes = right[confidences >= threshold]
        if gold and (kept := len(outcomes)):
            hits = float(outcomes.sum())
            points.append(
                Point(threshold, hits / kept, hits / gold, 2 * hits / (kept + gold), kept)
            )
    return points


def transitions(engine: Engine, scores: Metrics) -> dict[str, Any] | None:
    """The chain's scores among the commonest types, None where a transition is forbidden."""
    tagset = engine.spec.tagset
    if not engine.spec.config.chained:
        return None
    decoder = engine.backend.decoder
    support = Counter(
        {name: scores["types"].get(name, {}).get("support", 0) for name in tagset.types}
    )
    shown = {"", *(name for name, _ in support.most_common(_TRANSITION_TYPES))}
    tags = [number for number, label in enumerate(tagset.labels) if label in shown]
    names = [tagset.names[tag] for tag in tags]
    matrix = decoder.transitions[np.ix_([START, *tags], [*tags, END])] / decoder.temperature
    allowed = np.isfinite(matrix)
    return {
        "rows": list(
            zip(["START", *names], np.where(allowed, matrix, np.array(None)), strict=True)
        ),
        "columns": [*names, "END"],
        "largest": float(np.quantile(abs(matrix[allowed]), 0.98)),
        "types": (len(shown) - 1, len(tagset.types)),
    }
