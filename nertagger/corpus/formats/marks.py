"""Spans as tools write them: triples, records under any names, or a mapping from types."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from nertagger.corpus.formats.fields import Fields, Named, Text, key_of, keys_for, parse
from nertagger.corpus.sentence import Place
from nertagger.errors import UserError, quote

ROLES = "start", "end", "type", "mention"


class Mark(BaseModel):
    """A span whose offsets may count anything."""

    start: int
    end: int
    label: Text
    text: str | None = None


class _Marks(BaseModel):
    entities: list[Mark]


def holds_spans(value: Any) -> bool:
    """Whether it has at least one, and so is no list of tags and no class of the whole text."""
    if isinstance(value, dict):
        return any(isinstance(inner, list | dict) and inner for inner in value.values())
    return isinstance(value, list) and bool(value) and isinstance(value[0], list | dict)


def marks_of(spans: Any, named: Named, place: Place) -> list[Mark]:
    if isinstance(spans, dict):
        spans = list(_listed(spans, named, place))
    if isinstance(spans, list):
        spans = [mark for span in spans for mark in _marks(span, named, place)]
    return parse(_Marks, {"entities": spans or []}, place).entities


def _listed(spans: Fields, named: Named, place: Place) -> Iterator[Any]:
    if isinstance(spans.get("entities"), list):  # spaCy's annotations
        yield from spans["entities"]
    elif all(
        own == [] or (holds_spans(own) and isinstance(own, list) and isinstance(own[0], dict))
        for own in spans.values()
    ):
        yield from (span for group in spans.values() for span in group)  # spaCy's span groups
    elif all(isinstance(values, list) for values in spans.values()):  # A list for each field.
        if len({len(values) for values in spans.values()}) > 1:
            raise UserError(f"{place}: the lists under {quote([*spans])} differ in length.")
        yield from (dict(zip(spans, row, strict=True)) for row in zip(*spans.values(), strict=True))
    else:  # CLUENER's offsets of each mention of each type
        for label, mentions in parse(_Cluener, {"label": spans}, place).label.items():
            yield from ([*pair, label, text] for text, pairs in mentions.items() for pair in pairs)


class _Cluener(BaseModel):
    label: dict[Text, dict[Text, list[tuple[int, int]]]]


def _marks(span: Any, named: Named, place: Place) -> list[Any]:
    """One span may have several types, and several places."""
    if isinstance(span, list) and len(span) in (3, 4):
        return [dict(zip(("start", "end", "label", "text"), span, strict=False))]
    if not isinstance(span, dict):
        return [span]
    kind, pair = key_of(span, "type", named), key_of(span, "offsets", {})
    places = [span]
    if pair and not key_of(span, "start", named) and isinstance(given := span[pair], list):
        given = given if holds_spans(given) else [given]
        places = [
            span | (p if isinstance(p, dict) else dict(zip(("start", "end"), p, strict=False)))
            for p in given
            if isinstance(p, list | dict)
        ]
    marks = []
    for own in places:
        start, end = (key_of(own, role, named) for role in ("start", "end"))
        if not (kind and start and end):
            missing = "type" if not kind else "start" if not start else "end"
            raise UserError(
                f"{place}: a span has no {missing}; its keys are {quote([*span])}. Name it with "
                f"--columns {missing}=KEY, or data.columns in a config."
            )
        # Beside Rasa's `entity`, a `value` may be a synonym of the text.
        texts = keys_for(tuple(own), "mention", named.get("mention"))
        text = next((own[k] for k in texts if k != kind and (kind, k) != ("entity", "value")), None)
        labels = span[kind] or [""] if isinstance(span[kind], list) else [span[kind]]
        marks += [{"start": own[start], "end": own[end], "label": x, "text": text} for x in labels]
    return marks or [span]
