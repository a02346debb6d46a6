"""What a tagger finds: entities, a text with its entities, and many texts' entities as arrays."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from operator import itemgetter
from typing import Any, NamedTuple, NoReturn

from nertagger.errors import quote
from nertagger.io.notebook import inert
from nertagger.kernels.arrays import Float64Array, Integers

_SHOWN_ENTITIES = 5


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
        dict.__init__(self, start=start, end=end, label=label, text=text, confidence=confidence)
        if rule:
            dict.__setitem__(self, "rule", rule)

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


def confident(found: list[list[Entity]], min_confidence: float) -> list[list[Entity]]:
    """Return each text's entities without those that are less probable."""
    if not min_confidence:
        return found
    return [[e for e in entities if e.confidence >= min_confidence] for entities in found]


@dataclass(frozen=True, repr=False)
class Document:
    """A text with the entities that a tagger found in it. A notebook shows them marked.

    Attributes:
        text: The text, as it was given.
        entities: By start, then the longer first.
    """

    text: str
    entities: list[Entity]

    def to_dict(self) -> dict[str, Any]:
        """Return it as the record that `nertagger predict` writes."""
        return {"text": self.text, "entities": [entity.to_dict() for entity in self.entities]}

    def __repr__(self) -> str:
        shown = [f"{quote(e.text, 30)} {e.label}" for e in self.entities[:_SHOWN_ENTITIES]]
        more = ["…"] if len(self.entities) > _SHOWN_ENTITIES else []
        return f"Document({quote(self.text)}, [{', '.join(shown + more)}])"

    def _repr_html_(self) -> str:
        return marked_html(self.text, self.entities)


class SpanArrays(NamedTuple):
    """The entities of many texts as NumPy arrays, with an item for each entity.

    Attributes:
        text_ids: The position of its text among those that were given.
        starts: Where it starts in that text.
        ends: Where it ends.
        label_ids: The position of its type in the tagger's `labels`.
        confidences: The probability that it is right.
    """

    text_ids: Integers
    starts: Integers
    ends: Integers
    label_ids: Integers
    confidences: Float64Array


def marked_html(text: str, entities: Sequence[Entity]) -> str:
    """Return the text with each entity marked. One that crosses another ends with that."""
    parts = []
    done = 0
    open_entities: list[tuple[int, str]] = []  # Their ends and types, the outermost first.
    for entity in (*entities, None):
        start = len(text) if entity is None else entity.start
        while open_entities and open_entities[-1][0] <= start:
            end, label = open_entities.pop()
            parts.append(f"{escape(text[done:end])} <small><b>{escape(label)}</b></small></mark>")
            done = end
        parts.append(escape(text[done:start]))
        done = start
        if entity is not None:
            hue = zlib.crc32(entity.label.encode(errors="replace")) % 360
            style = f"background: hsl({hue} 70% 55% / 0.3); color: inherit; border-radius: 4px"
            parts.append(f'<mark style="{style}" title="{entity.confidence:.2f}">')
            end = min(entity.end, open_entities[-1][0]) if open_entities else entity.end
            open_entities.append((end, entity.label))
    style = "white-space: pre-wrap; line-height: 2"
    return inert(f'<p dir="auto" style="{style}">{"".join(parts)}</p>')
