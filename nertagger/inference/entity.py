"""What a tagger finds."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any


@dataclass(frozen=True, slots=True)
class Entity:
    """`start` and `end` count code points in a string, or tokens in a list. `end` is exclusive."""

    start: int
    end: int
    label: str
    text: str
    confidence: float = field(compare=False)
    """The probability that this very span has this type. Its last digits can vary with the batch,
    so it has no part in equality."""

    @property
    def rule(self) -> str | None:
        """`patterns` or `always` if such a rule made it, and None if the model did."""
        return None


@dataclass(frozen=True, slots=True)
class RuleEntity(Entity):
    section: str

    @property
    def rule(self) -> str:
        return self.section


_SETTERS = [getattr(Entity, name).__set__ for name in Entity.__dataclass_fields__]


def entities_from(count: int, *fields: Iterable[Any]) -> list[Entity]:
    """`map(Entity, *fields)`, a field at a time. A frozen class's constructor is far slower."""
    entities: list[Entity] = list(map(object.__new__, repeat(Entity, count)))
    for setter, values in zip(_SETTERS, fields, strict=True):
        deque(map(setter, entities, values), maxlen=0)
    return entities


def append_apart(entities: list[Entity], entity: Entity) -> None:
    """Two entities among the characters of one given token cannot both have it."""
    if not entities or entities[-1].end <= entity.start:
        entities.append(entity)


def confident(found: list[list[Entity]], least: float) -> list[list[Entity]]:
    if not least:
        return found
    return [[entity for entity in entities if entity.confidence >= least] for entities in found]
