"""What a model made of each sentence, and where that puts the gold label in doubt."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from nertagger.chain.posterior import Floats
from nertagger.corpus.sentence import Example
from nertagger.inference.engine import Engine
from nertagger.inference.evaluation import predictions, spans_of, texts_of
from nertagger.report.sentences import stretches
from nertagger.scoring.kinds import Match, matches
from nertagger.text.nesting import layers
from nertagger.text.spans import Span
from nertagger.text.split import Split, by_sentence


@dataclass(frozen=True, slots=True)
class Case:
    """One sentence, from `start` to `end` of its example. Spans count as the example's do."""

    example: Example
    start: int
    end: int
    gold: list[Span]
    predicted: list[Span]
    matches: list[Match]
    confidences: dict[Span, float]
    """Of each predicted span; and for each missed one, that it holds no entity."""

    def confidence(self, match: Match) -> float:
        """How sure the model is of its own reading of that place."""
        return min(self.confidences[span] for span in match.predicted or match.gold)


def examine(
    engine: Engine, examples: Sequence[Example], types: Collection[str] | None = None
) -> list[Case]:
    found, _ = predictions(engine, examples, types)
    predicted = list(map(spans_of, found))
    missed = [
        [match.gold[0] for match in matches(example.spans, spans) if match.kind == "missed"]
        for example, spans in zip(examples, predicted, strict=True)
    ]
    cases = []
    rows = zip(examples, predicted, found, _emptiness(engine, examples, missed), strict=True)
    for example, spans, entities, confidences in rows:
        confidences |= {span: e.confidence for span, e in zip(spans, entities, strict=True)}
        for start, end, (gold, ours) in stretches(example, spans):
            cases.append(Case(example, start, end, gold, ours, matches(gold, ours), confidences))
    return cases


def suspects(cases: Sequence[Case], known: Sequence[str]) -> list[tuple[int, int]]:
    """Numbers of sentences that may be mislabelled, likeliest first, each with that of its match.

    They are ranked by the model's confidence in the reading that contradicts the label. A low
    probability of the label alone would also bring up what is merely hard, where the model has no
    better idea. A model has no opinion on types that are not `known` to it.
    """
    ranked, types = [], {*known}
    for number, case in enumerate(cases):
        doubts = [
            (-case.confidence(match), number, which)
            for which, match in enumerate(case.matches)
            if match.kind != "correct" and all(span.label in types for span in match.gold)
        ]
        ranked += sorted(doubts)[:1]
    return [(number, which) for negated, number, which in sorted(ranked) if -negated > 0.5]


def _emptiness(
    engine: Engine, examples: Sequence[Example], spans: Sequence[Sequence[Span]]
) -> list[dict[Span, float]]:
    """For each of each example's `spans`, the lowest probability of O among its units."""

    def outside(split: Split, emissions: np.ndarray) -> tuple[Split, Floats]:
        return split, engine.backend.decoder.marginals(emissions, split.lengths)[:, 0]

    result = [dict.fromkeys(own, 1.0) for own in spans]
    wanted = [
        _by_chain(e.spans, own, engine.spec.chains) for e, own in zip(examples, spans, strict=True)
    ]
    chains = cycle(range(engine.spec.chains))
    for chain, (split, by_token) in zip(
        chains, engine.run(texts_of(examples), outside), strict=False
    ):
        columns = (
            by_sentence(c.tolist(), split.lengths) for c in (split.starts, split.ends, by_token)
        )
        for owner, starts, ends, probabilities in zip(split.owners.tolist(), *columns, strict=True):
            own, lowest = wanted[owner][chain], result[owner]
            first = bisect_right(own, starts[0], key=lambda span: span.end)
            for span in own[first : bisect_left(own, ends[-1], key=lambda span: span.start)]:
                units = slice(bisect_right(ends, span.start), bisect_left(starts, span.end))
                lowest[span] = min([lowest[span], *probabilities[units]])
    # A model has no opinion on what lies deeper than its last chain.
    for lowest, own in zip(result, wanted, strict=True):
        lowest |= dict.fromkeys(lowest.keys() - set().union(*own), 0.0)
    return result


def _by_chain(gold: Sequence[Span], spans: Sequence[Span], chains: int) -> list[list[Span]]:
    """Those `spans` of the gold ones that each chain should have found."""
    wanted = {*spans}
    return [[span for span in layer if span in wanted] for layer in layers(gold, chains)[:chains]]
