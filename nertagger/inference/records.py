"""Entities as JSON, spelt out: building dictionaries for `json` takes as long as tagging does."""

from collections.abc import Sequence
from json.encoder import encode_basestring as _string

from nertagger.inference.entity import Entity
from nertagger.inference.readings import Reading


def record_json(
    text: str, entities: Sequence[Entity], readings: Sequence[Reading] | None = None
) -> str:
    more = "" if readings is None else f', "n_best": [{", ".join(map(_reading_json, readings))}]'
    return f'{{"text": {_string(text)}, "entities": {entities_json(entities)}{more}}}'


def entities_json(entities: Sequence[Entity]) -> str:
    listed = [
        f'{{"start": {e.start}, "end": {e.end}, "label": {_string(e.label)}, '
        f'"text": {_string(e.text)}, "confidence": {int(e.confidence * 1e6 + 0.5) / 1e6}'
        + (f', "rule": "{e.rule}"}}' if e.rule else "}")
        for e in entities
    ]
    return f"[{', '.join(listed)}]"


def _reading_json(reading: Reading) -> str:
    probability = float(f"{reading.probability:.6g}")
    return f'{{"probability": {probability}, "entities": {entities_json(reading.entities)}}}'
