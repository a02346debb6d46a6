"""From a nested model's several chains to one list of entities."""

from bisect import bisect_left
from operator import attrgetter

import numpy as np

from nertagger.text.entity import Entity
from nertagger.text.spans import Span, outer_first


def by_chain(emissions: np.ndarray, chains: int) -> np.ndarray:
    """Return emissions [token, chain * tag] as [chain, token, tag]."""
    return np.ascontiguousarray(emissions.reshape(len(emissions), chains, -1).swapaxes(0, 1))


def nest(outermost: list[Entity], *deeper: list[Entity]) -> list[Entity]:
    """Return a text's entities from all chains, outer first.

    An entity that repeats or crosses one of an earlier chain is dropped.
    """
    if not any(deeper):
        return outermost
    kept: dict[Span, Entity] = {}
    earlier_chains: list[list[Entity]] = []
    for entities in (outermost, *deeper):
        fitting = [
            entity
            for entity in entities
            if not any(_crosses(entity, chain) for chain in earlier_chains)
        ]
        earlier_chains.append(fitting)
        for entity in fitting:
            kept.setdefault(Span(entity.start, entity.end, entity.label), entity)
    return [kept[span] for span in sorted(kept, key=outer_first)]


def _crosses(entity: Entity, others: list[Entity]) -> bool:
    """Whether the entity crosses one of `others`, which are in order and do not overlap."""
    for edge in (entity.start, entity.end):
        if before := bisect_left(others, edge, key=attrgetter("start")):
            other = others[before - 1]
            if edge < other.end and not other.start <= entity.start <= entity.end <= other.end:
                return True
    return False
