"""What a model made of each sentence, and where that puts the gold label in doubt."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, groupby, pairwise
from typing import NamedTuple

import numpy as np

from nertagger.corpus.example import Example, documents_of
from nertagger.evaluation.metrics import Match, matches, scorable
from nertagger.kernels.arrays import Float64Array
from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine
from nertagger.tagging.found import by_text
from nertagger.text.batch import TokenBatch, by_sentence
from nertagger.text.entity import Entity
from nertagger.text.spans import Span, layers
from nertagger.text.splitting import sentences
from nertagger.text.tokenizer import Tokenizer

# No model's own, so that two models are compared on the same sentences in either order.
_TOKENIZER = Tokenizer()


def texts_of(examples: Sequence[Example]) -> Texts:
    contents = [example.content for example in examples]
    return Texts(contents, [example.columns for example in examples], documents_of(examples))


def predictions(
    engine: Engine, examples: Sequence[Example], types: Collection[str] | None = None
) -> tuple[list[list[Entity]], int]:
    """Return the entities that can be scored in each example, and how many had ill-formed tags.

    `types` are the only ones that the examples were labelled for, if not all.
    """
    texts = texts_of(examples)
    arrays = engine.find(texts)
    found = by_text([arrays], texts.contents)
    if types is not None:
        found = [[entity for entity in entities if entity.label in types] for entities in found]
    return list(map(scorable, found, examples)), int(arrays.ill_formed.sum())


def spans_of(entities: Sequence[Entity]) -> list[Span]:
    return [Span(entity.start, entity.end, entity.label) for entity in entities]


class _Sentence(NamedTuple):
    """Part of an example. All offsets are the example's."""

    start: int
    end: int
    sides: list[list[Span]]
    """The gold spans, then those of each system."""


def sentences_with_spans(example: Example, *systems: Sequence[Span]) -> Iterator[_Sentence]:
    """Yield a tokenised example whole, or raw text cut at the breaks that lie in no span."""
    sides = [example.spans, *systems]
    starts = [0]
    if not example.is_tokenized:
        inside = {n for spans in sides for start, end, _ in spans for n in range(start + 1, end)}
        breaks = [sentence.starts[0] for sentence in sentences(_TOKENIZER, example.text)]
        starts = [start for start in breaks if start not in inside]
    parts: list[list[list[Span]]] = [[[] for _ in sides] for _ in starts]
    for side, spans in enumerate(sides):
        for span in spans:
            parts[bisect_right(starts, span.start) - 1][side].append(span)
    for bounds, part in zip(pairwise([*starts, len(example.content)]), parts, strict=True):
        yield _Sentence(*bounds, part)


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
    rows = zip(
        examples, predicted, found, _outside_probabilities(engine, examples, missed), strict=True
    )
    for example, spans, entities, confidences in rows:
        confidences |= {span: e.confidence for span, e in zip(spans, entities, strict=True)}
        for start, end, (gold, ours) in sentences_with_spans(example, spans):
            cases.append(Case(example, start, end, gold, ours, matches(gold, ours), confidences))
    return cases


def suspects(cases: Sequence[Case], known: Sequence[str]) -> list[tuple[int, int]]:
    """Return the cases that may be mislabelled, likeliest first, as (case, match) numbers.

    They are ranked by the model's confidence in the reading that contradicts the label. A low
    probability of the label alone would also bring up what is merely hard, where the model has no
    better idea. A model has no opinion on types that are not `known` to it.
    """
    ranked = []
    types = set(known)
    for number, case in enumerate(cases):
        candidates = [
            (-case.confidence(match), number, which)
            for which, match in enumerate(case.matches)
            if match.kind != "correct" and all(span.label in types for span in match.gold)
        ]
        ranked += sorted(candidates)[:1]
    return [(number, which) for negated, number, which in sorted(ranked) if -negated > 0.5]


def _outside_probabilities(
    engine: Engine, examples: Sequence[Example], spans: Sequence[Sequence[Span]]
) -> list[dict[Span, float]]:
    """Return, for each of each example's `spans`, the lowest probability of O among its units."""

    def outside(batch: TokenBatch, emissions: np.ndarray) -> tuple[TokenBatch, Float64Array]:
        return batch, engine.backend.decoder.marginals(emissions, batch.lengths)[:, 0]

    chains = engine.spec.chains
    result = [dict.fromkeys(of_example, 1.0) for of_example in spans]
    wanted = [_by_chain(e.spans, s, chains) for e, s in zip(examples, spans, strict=True)]
    for chain, (batch, by_token) in zip(
        cycle(range(chains)), engine.run(texts_of(examples), outside)
    ):
        columns = [
            by_sentence(c.tolist(), batch.lengths) for c in (batch.starts, batch.ends, by_token)
        ]
        for text_id, starts, ends, probabilities in zip(
            batch.text_ids.tolist(), *columns, strict=True
        ):
            candidates = wanted[text_id][chain]
            lowest = result[text_id]
            first = bisect_right(candidates, starts[0], key=lambda span: span.end)
            stop = bisect_left(candidates, ends[-1], key=lambda span: span.start)
            for span in candidates[first:stop]:
                units = slice(bisect_right(ends, span.start), bisect_left(starts, span.end))
                lowest[span] = min([lowest[span], *probabilities[units]])
    # A model has no opinion on what lies deeper than its last chain.
    for lowest, by_chain in zip(result, wanted, strict=True):
        lowest |= dict.fromkeys(lowest.keys() - set().union(*by_chain), 0.0)
    return result


def _by_chain(gold: Sequence[Span], spans: Sequence[Span], chains: int) -> list[list[Span]]:
    """Return those `spans` of the gold ones that each chain should have found."""
    wanted = {*spans}
    return [[span for span in layer if span in wanted] for layer in layers(gold, chains)[:chains]]


def places(cases: Sequence[Case]) -> Iterator[tuple[str, str]]:
    """Yield each one's file, and where it is in that."""
    for _, group in groupby(cases, lambda case: id(case.example)):
        of_example = list(group)
        example = of_example[0].example
        for place in _places_in(example, [case.start for case in of_example]):
            yield example.location.file, place


def place_of(case: Case, match: Match) -> str:
    """Return where in its file a label is, or would be. Failing that, where its sentence is."""
    example = case.example
    start = (match.gold or match.predicted)[0].start if example.verbatim else case.start
    return next(_places_in(example, [start]))


def _places_in(example: Example, offsets: Sequence[int]) -> Iterator[str]:
    if example.verbatim:
        return (f"line {location.line}" for location in example.locations(offsets))
    where = str(example.location).removeprefix(f"{example.location.file}, ")
    return (f"{where}, offset {offset}" if offset else where for offset in offsets)
