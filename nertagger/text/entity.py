"""What a tagger finds."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple, NoReturn


def _item(key: str) -> Any:
    return property(itemgetter(key))


@dataclass(init=False, repr=False, eq=False)
class Entity(dict[str, Any]):
    """A span of a text, with its type.

    It is also a dictionary that cannot be changed, so `json`, pandas and Parquet take it as it is.

    Attributes:
        start: Where it starts, in code points of a string, or in tokens of a list.
        end: Where it ends. `text[start:end]` is the entity.
        label: Its type, such as `PER`.
        text: The text that it covers.
        confidence: The probability that this very span has this type. Its last digits can vary
            with the batch, so it has no part in equality.
        rule: `patterns` or `always` if such a rule made it, and None if the model did.
    """

    __slots__ = ()

    start: int = _item("start")
    end: int = _item("end")
    label: str = _item("label")
    text: str = _item("text")
    confidence: float = _item("confidence")

    def __init__(
        self,
        start: int,
        end: int,
        label: str,
        text: str,
        confidence: float,
        rule: str | None = None,
    ) -> None:
        super().__init__(start=start, end=end, label=label, text=text, confidence=confidence)
        if rule:
            super().__setitem__("rule", rule)

    @property
    def rule(self) -> str | None:
        return self.get("rule")

    def to_dict(self) -> dict[str, Any]:
        """Return its fields as a plain dictionary. It has `rule` only if a rule made it."""
        return dict(self)

    def _identity(self) -> tuple[Any, ...]:
        return self.start, self.end, self.label, self.text, self.rule

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Entity):
            return self._identity() == other._identity()
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"Entity({', '.join(f'{key}={value!r}' for key, value in self.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Entity, tuple(self.values())

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("an Entity cannot be changed; to_dict() gives a copy that can")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


class Reading(NamedTuple):
    """One way to tag a whole text."""

    entities: list[Entity]
    probability: float


def append_apart(entities: list[Entity], entity: Entity) -> None:
    """Two entities among the characters of one given token cannot both have it."""
    if not entities or entities[-1].end <= entity.start:
        entities.append(entity)


def confident(found: list[list[Entity]], min_confidence: float) -> list[list[Entity]]:
    """Return each text's entities without those that are less probable."""
    if not min_confidence:
        return found
    return [[e for e in entities if e.confidence >= min_confidence] for entities in found]
