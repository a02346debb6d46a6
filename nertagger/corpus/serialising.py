"""Our own records: a text and its entities as JSON.

They are spelt out, since building them with `json` takes as long as tagging does.
"""

import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from json.encoder import encode_basestring as _string
from typing import TYPE_CHECKING, Any

from nertagger.io.files import to_json
from nertagger.text.entity import Entity, Reading

if TYPE_CHECKING:
    from nertagger.corpus.example import Example


def record_json(
    text: str,
    entities: Sequence[Entity],
    readings: Sequence[Reading] | None = None,
    more: Mapping[str, Any] | None = None,
    confidences: bool = True,
) -> str:
    """Return a record, with any `more` fields at its end. Pass it through `safe_json` to print."""
    record = f'{{"text": {_string(text)}, "entities": {entities_json(entities, confidences)}'
    if readings is not None:
        record += f', "n_best": [{", ".join(map(_reading_json, readings))}]'
    if more:
        record += ", " + to_json(more)[1:-1]
    return record + "}"


def entities_json(entities: Sequence[Entity], confidences: bool = True) -> str:
    listed = []
    for entity in entities:
        start, end, label, text, confidence, *rule = entity.values()
        fields = (
            f'"start": {start}, "end": {end}, "label": {_string(label)}, "text": {_string(text)}'
        )
        if confidences:
            fields += f', "confidence": {int(confidence * 1e6 + 0.5) / 1e6}'
        if rule:
            fields += f', "rule": "{rule[0]}"'
        listed.append(f"{{{fields}}}")
    return f"[{', '.join(listed)}]"


def _reading_json(reading: Reading) -> str:
    probability = float(f"{reading.probability:.6g}")
    return f'{{"probability": {probability}, "entities": {entities_json(reading.entities)}}}'


def meta_of(example: "Example") -> dict[str, Any]:
    """Return its record's other fields, under a key that no tool reads labels from."""
    return {"meta": plain(example.meta)} if example.meta else {}


def plain(value: object) -> Any:
    """As JSON can hold it: NaN as null, bytes in Base64, and dates and decimals as text."""

    def text(other: object) -> str:
        return b64encode(other).decode() if isinstance(other, bytes) else str(other)

    return json.loads(json.dumps(value, default=text), parse_constant=lambda _: None)
