"""Spans as tools write them: triples, records under any names, or a mapping from types."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict

from nertagger.corpus.example import Location
from nertagger.corpus.formats.fields import Fields, Named, Text, key_of, keys_for, parse
from nertagger.errors import UserError, quote

ROLES = "start", "end", "length", "type", "mention"


class Mark(BaseModel):
    """A span whose offsets may count anything."""

    start: int
    end: int
    label: Text
    text: str | None = None


class EntityString(BaseModel):
    """An entity that is given by its text, without offsets."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    text: Text
    label: Text


class _Marks(BaseModel):
    entities: list[Mark]


class _Extent(BaseModel):
    start: int
    length: int


class _Cluener(BaseModel):
    label: dict[Text, dict[Text, list[tuple[int, int]]]]


def holds_spans(value: Any) -> bool:
    """Return whether the value has a span, and so is no list of tags or class of the text."""
    if isinstance(value, dict):
        return any(isinstance(inner, list | dict) and inner for inner in value.values())
    return isinstance(value, list) and bool(value) and isinstance(value[0], list | dict)


def marks_of(
    spans: Any, text: str, named: Named, location: Location
) -> tuple[list[Mark], list[EntityString]]:
    """Return the spans of `text` that have offsets, and those that have none."""
    if isinstance(spans, dict):
        spans = list(_spans_of_mapping(spans, named, location))
    strings = []
    if isinstance(spans, list):
        if _types_come_first(spans, text):
            spans = [span[::-1] if _is_pair(span) else span for span in spans]
        marks = [mark for span in spans for mark in _marks(span, named, location)]
        strings = [mark for mark in marks if isinstance(mark, EntityString)]
        spans = [mark for mark in marks if not isinstance(mark, EntityString)]
    return parse(_Marks, {"entities": spans or []}, location).entities, strings


def _spans_of_mapping(spans: Fields, named: Named, location: Location) -> Iterator[Any]:
    """Yield the spans of a mapping, in any of the layouts that tools give one."""
    groups = spans.values()
    if isinstance(spans.get("entities"), list):  # spaCy's annotations
        yield from spans["entities"]
    elif all(map(_is_span_group, groups)):
        yield from (span for group in groups for span in group)  # spaCy's span groups
    elif all(isinstance(group, list) for group in groups) and _has_fields(spans, named):
        if len({len(group) for group in groups}) > 1:
            raise UserError(f"{location}: the lists under {quote([*spans])} differ in length.")
        yield from (dict(zip(spans, row, strict=True)) for row in zip(*groups, strict=True))
    elif any(isinstance(group, dict) for group in groups):  # CLUENER's offsets of each mention
        for label, mentions in parse(_Cluener, {"label": spans}, location).label.items():
            yield from ([*pair, label, text] for text, pairs in mentions.items() for pair in pairs)
    else:  # The entities of each type, or the type of each entity
        for key, group in spans.items():
            if isinstance(group, list):
                yield from (_with_type(entity, key) for entity in group)
            elif group not in (None, ""):
                yield [key, str(group)]


def _is_span_group(value: Any) -> bool:
    return isinstance(value, list) and (not value or isinstance(value[0], dict))


def _has_fields(spans: Fields, named: Named) -> bool:
    """Return whether the keys name the fields of a span, and not types."""
    if any(isinstance(value, int) for group in spans.values() for value in group[:1]):
        return bool(key_of(spans, "type", named) or key_of(spans, "start", named))
    others = (key_of(spans, role, named) for role in ("start", "offsets", "mention"))
    return bool(key_of(spans, "type", named)) and any(others)


def _with_type(entity: Any, label: str) -> Any:
    if isinstance(entity, list):
        return [*entity, label]
    return {"text": entity, "label": label}


def _is_pair(span: Any) -> bool:
    return isinstance(span, list) and list(map(type, span)) == [str, str]


def _types_come_first(spans: list[Any], text: str) -> bool:
    """Return whether pairs are (type, string), by which side occurs more in the text."""
    pairs = [span for span in spans[:20] if _is_pair(span)]
    return sum(second in text for _, second in pairs) > sum(first in text for first, _ in pairs)


def _marks(span: Any, named: Named, location: Location) -> list[Any]:
    """Return a mark for each of a span's types and each of its pairs of offsets."""
    if isinstance(span, list):
        return [_by_position(span, location)]
    if not isinstance(span, dict):
        return [span]
    type_key = key_of(span, "type", named)
    if not type_key:
        raise _missing_field("type", span, location)
    labels = (span[type_key] or [""]) if isinstance(span[type_key], list) else [span[type_key]]
    marks: list[Any] = []
    for fields in _per_offsets(span, named):
        keys = [
            k for k in keys_for(tuple(fields), "mention", named.get("mention")) if k != type_key
        ]
        if not key_of(fields, "start", named, _is_number):
            string = _string(fields, keys, location)
            marks += [parse(EntityString, {"text": string, "label": x}, location) for x in labels]
            continue
        # Beside Rasa's `entity`, a `value` may be a synonym of the text.
        mention = next(
            (fields[key] for key in keys if (type_key, key) != ("entity", "value")), None
        )
        offsets = _offsets(fields, mention, named, location)
        marks += [offsets | {"label": label, "text": mention} for label in labels]
    return marks or [span]


def _by_position(span: list[Any], location: Location) -> Any:
    """Return the fields of a span that is a list, which are known by their order."""
    types = list(map(type, span))
    if _is_pair(span):
        return parse(EntityString, {"text": span[0], "label": span[1]}, location)
    if types == [str, int, int, str]:
        return dict(zip(("text", "start", "end", "label"), span, strict=True))
    if types[:3] == [str, int, int]:  # Argilla's, which may end in a score
        return dict(zip(("label", "start", "end"), span, strict=False))
    if len(span) in (3, 4):
        return dict(zip(("start", "end", "label", "text"), span, strict=False))
    return span


def _per_offsets(span: Fields, named: Named) -> list[Fields]:
    """Return the span once for each of its pairs of offsets, with that pair among its fields."""
    key = key_of(span, "offsets", {}, lambda value: isinstance(value, list | dict))
    if not key or key_of(span, "start", named, _is_number):
        return [span]
    pairs = span[key] if isinstance(span[key], list) and holds_spans(span[key]) else [span[key]]
    return [
        span | (pair if isinstance(pair, dict) else dict(zip(("start", "end"), pair, strict=False)))
        for pair in pairs
        if isinstance(pair, list | dict)
    ]


def _offsets(span: Fields, mention: Any, named: Named, location: Location) -> Fields:
    start = span[key_of(span, "start", named, _is_number) or ""]
    if "length" not in named and (end := key_of(span, "end", named, _is_number)):
        return {"start": start, "end": span[end]}
    if key := key_of(span, "length", named):
        length = span[key]
    elif isinstance(mention, str):
        length = len(mention)
    else:
        raise _missing_field("end", span, location)
    extent = parse(_Extent, {"start": start, "length": length}, location)
    return {"start": extent.start, "end": extent.start + extent.length}


def _string(span: Fields, keys: list[str], location: Location) -> Any:
    """Return the text of a span without offsets. Two whole numbers may be unnamed offsets."""
    keys = [*keys, *keys_for(tuple(span), "string")]
    numbers = sum(type(value) is int for key, value in span.items() if key not in ("id", *keys))
    if not keys or numbers > 1 or key_of(span, "end", {}, _is_number):
        raise _missing_field("start", span, location)
    return span[keys[0]]


def _is_number(value: Any) -> bool:
    """Return whether it may be a number. A table's are strings, so `Mark` refuses bad ones."""
    return value not in (None, "") and not isinstance(value, list | dict)


def _missing_field(role: str, span: Fields, location: Location) -> UserError:
    if key := key_of(span, role, {}, lambda value: value in (None, "")):
        return UserError(
            f"{location}: a span's {quote(key)} is empty. Fill it, or remove the span."
        )
    return UserError(
        f"{location}: a span has no {role}; its keys are {quote([*span])}. Name it with "
        f"--columns {role}=KEY, or data.columns in a config."
    )
