"""From a nested model's several chains to one list of entities."""

from bisect import bisect_left
from operator import attrgetter

import numpy as np

from nertagger.text.entity import Entity
from nertagger.text.spans import Span, outer_first


def by_chain(emissions: np.ndarray, chains: int) -> np.ndarray:
    """[token, chain * tag] as [chain, token, tag]."""
    return np.ascontiguousarray(emissions.reshape(len(emissions), chains, -1).swapaxes(0, 1))


def nest(outermost: list[Entity], *deeper: list[Entity]) -> list[Entity]:
    """A text's entities, outer first. One that repeats or crosses an earlier chain's is dropped."""
    if not any(deeper):
        return outermost
    kept: dict[Span, Entity] = {}
    holders: list[list[Entity]] = []
    for entities in (outermost, *deeper):
        fitting = [e for e in entities if not any(_crosses(e, others) for others in holders)]
        holders.append(fitting)
        for entity in fitting:
            kept.setdefault(Span(entity.start, entity.end, entity.label), entity)
    return [kept[span] for span in sorted(kept, key=outer_first)]


def _crosses(entity: Entity, others: list[Entity]) -> bool:
    """`others` lie apart and in order, so only one of them can hold each edge of the entity."""
    for edge in (entity.start, entity.end):
        if before := bisect_left(others, edge, key=attrgetter("start")):
            other = others[before - 1]
            if edge < other.end and not other.start <= entity.start <= entity.end <= other.end:
                return True
    return False
