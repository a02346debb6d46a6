"""The likeliest ways to read a whole text, from those of its sentences."""

import math
from collections.abc import Sequence
from heapq import nlargest
from typing import Any, NamedTuple

import numpy as np

from nertagger.crf.posterior import Posterior
from nertagger.features.batch import Batch
from nertagger.inference.engine import Engine, Entity, Text, entity, in_order

MAX_READINGS = 100


class Reading(NamedTuple):
    """One way to tag a whole text."""

    entities: list[Entity]
    probability: float


def best_readings(engine: Engine, texts: Sequence[Text], n: int) -> list[list[Reading]]:
    def work(batch: Batch) -> list[list[tuple[float, list[Any]]]]:
        _, whole = engine.backend.decode(batch)
        cuts = batch.lengths.cumsum()[:-1]
        sentences = zip(np.split(whole.alpha, cuts), np.split(whole.marginals, cuts), strict=True)
        found = []
        for (alpha, marginals), paths in zip(sentences, whole.best_paths(n), strict=True):
            own = Posterior(alpha, marginals, np.array([len(alpha)]), whole.transitions)
            found.append([(log, engine.mentions(np.array(tags), own)) for tags, log in paths])
        return found

    # Each reading is its log probability and a linked list of its sentences' entities.
    best: list[list[tuple[float, Any]]] = [[(0.0, None)] for _ in texts]
    for parts, sentences in engine.run(texts, work):
        for (owner, units), paths in zip(parts, sentences, strict=True):
            # Without constraints, several paths can spell the same entities.
            options: dict[tuple[Entity, ...], float] = {}
            for log, mentions in paths:
                entities = (*in_order([entity(texts[owner], units, *m[1:]) for m in mentions]),)
                options[entities] = np.logaddexp(options.get(entities, -math.inf), log)
            joined = (
                (a + b, (more, rest)) for a, rest in best[owner] for more, b in options.items()
            )
            best[owner] = nlargest(n, joined, key=lambda reading: reading[0])
    return [[Reading(_unlinked(link), math.exp(log)) for log, link in text] for text in best]


def _unlinked(link: Any) -> list[Entity]:
    entities: list[Entity] = []
    while link:
        more, link = link
        entities += more
    return in_order(entities)
