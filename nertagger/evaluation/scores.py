"""Scores as a user gets them."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from nertagger.corpus.example import Example
from nertagger.errors import count
from nertagger.evaluation.metrics import Metrics, count_errors, matches
from nertagger.io.notebook import html_table
from nertagger.io.terminal import SCORE_TITLES, score_row
from nertagger.text.spans import Span

# How many characters are shown on each side of a mistake.
_CONTEXT = 40


class Scores:
    """Precision, recall and F1 over whole entities, from 0 to 1.

    Attributes:
        f1: Over all entities, as are the next two.
        precision: The share of the predicted entities that are right.
        recall: The share of the gold entities that were found.
        support: How many gold entities there are.
        types: For each type, a dictionary of those four.
    """

    def __init__(
        self, metrics: Metrics, gold: Sequence[Example], predicted: Sequence[Sequence[Span]]
    ) -> None:
        self._metrics = metrics
        self._gold = gold
        self._predicted = predicted
        self.f1: float = metrics["f1"]
        self.precision: float = metrics["precision"]
        self.recall: float = metrics["recall"]
        self.support: int = metrics["support"]
        self.types: dict[str, dict[str, float]] = metrics["types"]

    @cached_property
    def errors(self) -> dict[str, int]:
        """How many entities are `missed`, `spurious`, of a `wrong_type` or a `wrong_boundary`."""
        return count_errors([example.spans for example in self._gold], self._predicted)

    @cached_property
    def mistakes(self) -> list[dict[str, str]]:
        """Each error's `kind`, `gold`, `predicted`, `context` and `location`, as table rows."""
        pairs = zip(self._gold, self._predicted, strict=True)
        return [row for example, spans in pairs for row in _mistakes(example, spans)]

    def to_dict(self) -> dict[str, Any]:
        """Return all the figures, as `--json` prints them."""
        return copy.deepcopy(self._metrics)

    def __repr__(self) -> str:
        figures = f"f1={self.f1:.4f}, precision={self.precision:.4f}, recall={self.recall:.4f}"
        return f"Scores({figures}, support={self.support})"

    def _repr_html_(self) -> str:
        rows = [score_row(name, figures) for name, figures in self.types.items()]
        return html_table(["type", *SCORE_TITLES], [*rows, score_row("micro", self._metrics)])


class Comparison:
    """Whether the second of two models is really better than the first.

    Attributes:
        a: The first model's scores, as `Scores.to_dict` has them.
        b: The second's.
        difference: The second's F1 less the first's.
        interval: The 95% interval of that.
        p_value: How often chance alone gives a difference as large.
    """

    def __init__(self, figures: dict[str, Any]) -> None:
        self._figures = figures
        self.a: Metrics = figures["a"]
        self.b: Metrics = figures["b"]
        self.difference: float = figures["difference"]
        self.interval: tuple[float, float] = figures["interval"]
        self.p_value: float = figures["p_value"]

    def to_dict(self) -> dict[str, Any]:
        """Return all the figures, as `--json` prints them."""
        return copy.deepcopy(self._figures)

    def __repr__(self) -> str:
        low, high = self.interval
        sentences = count(self._figures["sentences"], "sentence")
        return (
            f"Comparison(difference={self.difference:+.4f}, interval=({low:+.4f}, {high:+.4f}), "
            f"p_value={self.p_value:.4f}, on {sentences})"
        )


def _mistakes(example: Example, predicted: Sequence[Span]) -> Iterator[dict[str, str]]:
    text = example.text

    def shown(spans: Sequence[Span]) -> str:
        return " ".join(f"[{text[start:end]}|{label}]" for start, end, label in spans)

    for match in matches(example.in_text(example.spans), example.in_text(predicted)):
        if match.kind == "correct":
            continue
        start = min(span.start for span in match.gold + match.predicted)
        end = max(span.end for span in match.gold + match.predicted)
        yield {
            "kind": match.kind,
            "gold": shown(match.gold),
            "predicted": shown(match.predicted),
            "context": text[max(start - _CONTEXT, 0) : end + _CONTEXT],
            "location": str(example.location),
        }
