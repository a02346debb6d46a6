"""The figures of the report's tables and charts, and its list of sentences."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nertagger.corpus.passages import part_of
from nertagger.evaluation.cases import Case, places
from nertagger.evaluation.metrics import Kind, Metrics, score
from nertagger.evaluation.run_record import DataFingerprints
from nertagger.evaluation.significance import Tally, intervals, tally
from nertagger.kernels.chain import END, START
from nertagger.tagging.engine import Engine
from nertagger.text.spans import Span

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


def type_scores(cases: Sequence[Case], seen: DataFingerprints | None) -> Metrics:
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
            known = (
                seen and seen.name_key(case.example.content[span.start : span.end]) in seen.names
            )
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


class Axis(NamedTuple):
    ticks: list[float]

    def place(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


class Chart(NamedTuple):
    x: Axis
    y: Axis
    lines: dict[str, list[tuple[float, float]]]


def axis(values: Sequence[float], finest: float) -> Axis:
    """Round ticks that enclose the values, no closer together than `finest`."""
    low, high = min(values, default=0), max(values, default=0)
    rough = max((high - low) / 6, finest)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    if first == last:  # Downwards where possible, since no score is over 100.
        first, last = (first - 1, last) if first > 0 else (first, last + 1)
    return Axis([round(number * step, 9) for number in range(first, last + 1)])


def chart(xs: Sequence[float], series: Mapping[str, Sequence[float]], x: Axis) -> Chart:
    """A value that is not finite, as the loss of a run that diverged, is left out."""
    y = axis([value for ys in series.values() for value in ys if math.isfinite(value)], 0.01)
    lines = {
        name: [
            (x.place(a), round(100 - y.place(b), 2))
            for a, b in zip(xs, ys, strict=True)
            if math.isfinite(b)
        ]
        for name, ys in series.items()
    }
    return Chart(x, y, lines)


def listing(cases: Sequence[Case], types: Sequence[str]) -> dict[str, Any]:
    """A sentence is [text, file, where in it, matches, stretches of unknown label].

    A match is [kind, gold spans, predicted spans, confidence], and a span [start, end, type].
    Offsets count the code points of that text; files and types go by number.
    """
    where = list(places(cases))
    files, labels = _numbered([file for file, _ in where]), _numbered(types)
    sentences = [
        _sentence(case, files[file], location, labels)
        for case, (file, location) in zip(cases, where, strict=True)
    ]
    return {"files": list(files), "types": list(labels), "sentences": sentences}


def _numbered(names: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


def _unknown_in(case: Case) -> Sequence[Span]:
    """Return where the label is not known in a sentence of raw text, counted from its start."""
    return part_of(case.example, case.start, case.end).unknown_spans


def _sentence(case: Case, file: int, where: str, labels: dict[str, int]) -> list[Any]:
    example = case.example
    text = example.text if example.is_tokenized else example.text[case.start : case.end].rstrip()
    unknown = example.unknown_spans if example.is_tokenized else _unknown_in(case)

    def located(spans: Sequence[Span]) -> list[tuple[int, int, int]]:
        in_text = example.in_text(spans)
        return [(s.start - case.start, s.end - case.start, labels[s.label]) for s in in_text]

    matches = [
        (match.kind, *map(located, match), round(case.confidence(match), 5))
        for match in case.matches
    ]
    return [text, file, where, matches, [span[:2] for span in unknown]]
