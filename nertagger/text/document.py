"""What a tagger returns for one text, and for many texts as arrays."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np

from nertagger.errors import quote
from nertagger.io.notebook import inert
from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.text.entity import Entity

_SHOWN_ENTITIES = 5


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


def as_arrays(found: Sequence[Sequence[Entity]], labels: Sequence[str]) -> SpanArrays:
    """Return each text's entities as arrays."""
    label_ids = {label: number for number, label in enumerate(labels)}
    rows = [
        (text_id, entity.start, entity.end, label_ids[entity.label])
        for text_id, entities in enumerate(found)
        for entity in entities
    ]
    text_ids, starts, ends, ids = np.array(rows, np.int64).reshape(-1, 4).T.copy()
    confidences = np.array([e.confidence for entities in found for e in entities], np.float64)
    return SpanArrays(text_ids, starts, ends, ids, confidences)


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
