"""From whatever a container holds to flat records, and telling their shapes apart."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import Any

from nertagger.config.schema import Format
from nertagger.corpus.example import Example
from nertagger.corpus.findings import Source
from nertagger.corpus.formats import argilla, inline
from nertagger.corpus.formats.fields import (
    Fields,
    Item,
    Named,
    Record,
    key_of,
    keys_for,
    parse_cell,
)
from nertagger.corpus.formats.label_studio import holds_regions, read_label_studio
from nertagger.corpus.formats.marks import holds_spans
from nertagger.corpus.formats.records import SPAN_KEYS, doccano_key, read_spans
from nertagger.corpus.formats.tokens import holds_tags, read_tokens
from nertagger.corpus.tags import are_tags, split_tag
from nertagger.errors import UserError, quote

_MAX_NESTING = 10
# An empty list under one of these may be the classes of a text, and not its entities.
_CLASS_KEYS = {"label", "labels", "tags"}
# The items of Rasa's `nlu` whose examples are no sentences.
_NOT_SENTENCES = {"synonym", "regex", "lookup"}
_TASK_KEYS = {"id", "annotations", "predictions"}  # Label Studio's, beside `data`.


def _flat_records(items: Iterable[Item], source: Source) -> Iterator[Record]:
    """Yield flat records. Rows that each hold one span, or one token, are put together."""
    named = source.options.columns
    records = argilla.annotated(_records(items, source), source)
    head = list(islice(records, 1))
    first = head[0][0] if head else {}
    sentence = key_of(first, "sentence", named)
    one_token = (
        sentence and _token_columns([first], named) and key_of(first, "token", named) != sentence
    )
    if not one_token and not is_one_span(first, named):
        yield from chain(head, records)
        return
    all_records = [*head, *records]
    rows = [fields for fields, _ in all_records]
    if one_token and _are_token_rows(rows, named):
        for _, group in groupby(all_records, lambda record: record[0].get(sentence or "")):
            tokens, locations = zip(*group, strict=True)
            yield _token_columns(tokens, named) or {}, locations[0]
    elif is_one_span(first, named) and not any(_has_label_list(row, named) for row in rows):
        texts: dict[str, Record] = {}
        for row, location in all_records:
            text = row.pop(key_of(row, "text", named) or "", None)
            fields, _ = texts.setdefault(str(text), ({"text": text, "entities": []}, location))
            if row.get(key_of(row, "start", named) or "") not in ("", None):
                fields["entities"].append(row)
        yield from texts.values()
    else:
        yield from all_records


def is_one_span(fields: Fields, named: Named) -> bool:
    """Return whether a record is a text with one span, whose fields stand beside it."""

    def has(role: str) -> bool:
        return bool(key_of(fields, role, named, lambda value: not _is_nested(value)))

    return has("text") and has("start") and (has("end") or has("length")) and has("type")


def _has_label_list(fields: Fields, named: Named) -> bool:
    """Return whether it has a list of labels. A `label` beside one is of the whole text."""
    for key in keys_for(tuple(fields), "spans", named.get("spans")):
        if holds_spans(fields[key]) or (fields[key] == [] and key.lower() not in _CLASS_KEYS):
            return True
    tags = key_of(fields, "tag", named, lambda value: isinstance(value, list))
    return bool(tags) and holds_tags(fields, named)


def _are_token_rows(rows: Sequence[Fields], named: Named) -> bool:
    """Return whether rows are a token and its tag each, and not a text and its class."""
    if "tag" in named:
        return True
    if any(_has_label_list(row, named) for row in rows):
        return False
    token = key_of(rows[0], "token", named, _is_word) or ""
    phrases = sum(len(str(row.get(token)).split()) > 2 for row in rows)
    return 2 * phrases <= len(rows)


def _token_columns(rows: Sequence[Fields], named: Named) -> Fields | None:
    """Return one record of tokens and tags, if each row has one of each."""
    token = key_of(rows[0], "token", named, _is_word)
    tag = key_of(rows[0], "tag", named, _is_scalar)
    if token and tag and all(_is_word(row.get(token)) and _is_scalar(row.get(tag)) for row in rows):
        return {"tokens": [row[token] for row in rows], "tags": [row[tag] for row in rows]}
    return None


def _records(items: Iterable[Item], source: Source) -> Iterator[Record]:
    for number, (item, location) in enumerate(items, 1):
        with source.item(location):
            try:
                found = list(_unwrapped(item, source.options.columns, number, 0))
            except ValueError as error:
                raise UserError(f"{location}: {error}") from None
            for position, fields in enumerate(found, 1):
                if len(found) > 1 and not location.record:
                    yield fields, location._replace(record=position)
                else:
                    yield fields, location


def _unwrapped(item: Any, named: Named, number: int, depth: int) -> Iterator[Fields]:
    """Yield the records in an item, through any lists and wrapping objects around them."""
    parts: Iterable[Any] = ()
    if isinstance(item, str):
        yield {"text": item}
    elif isinstance(item, list) and (fields := _list_as_record(item, named)):
        parts = [fields]
    elif isinstance(item, list) and depth < _MAX_NESTING and not _is_list_of(item, str):
        parts = item
    elif isinstance(item, dict) and not depth and (frame := _data_frame(item)):
        parts = frame
    elif isinstance(item, dict) and depth < _MAX_NESTING:
        fields = _with_lists(item, named)
        tokens = key_of(fields, "token", named, _is_nested)
        records_key = key_of(fields, "records", named, _is_nested)
        rows: Any = fields[tokens] if tokens else None
        has_sentences = _is_list_of(rows, list) and _is_list_of(rows[0], str)
        if has_sentences and (key := key_of(fields, "tag", named, _is_nested)):
            yield from _sentences(rows, fields[key], number if tokens == "sentences" else 0)
        elif _is_list_of(rows, dict) and (columns := _list_as_record(rows, named)):
            yield columns
        elif isinstance(fields.get("examples"), str):
            lines = [] if fields.keys() & _NOT_SENTENCES else fields["examples"].splitlines()
            parts = (line.strip().removeprefix("- ") for line in lines if line.strip())
        elif records_key and not _is_record(fields, named):
            parts = [fields[records_key]]
        else:
            yield fields
    elif item is not None:
        raise ValueError(f"expected a record in braces, not {quote(item)}.")
    for part in parts:
        yield from _unwrapped(part, named, number, depth + 1)


def _data_frame(item: Fields) -> list[Fields]:
    """Return the rows of what pandas writes by default, or with `orient="split"`."""
    if _is_list_of(item.get("columns"), str) and _is_list_of(item.get("data"), list):
        return [dict(zip(item["columns"], row, strict=False)) for row in item["data"]]
    columns = list(item.values())
    if not _is_list_of(columns, dict) or not all(map(str.isdecimal, columns[0])):
        return []
    return [{key: column.get(row) for key, column in item.items()} for row in columns[0]]


def _is_record(fields: Fields, named: Named) -> bool:
    task = isinstance(fields.get("data"), dict) and fields.keys() & _TASK_KEYS
    text = key_of(fields, "text", named, lambda value: isinstance(value, str))
    tokens = key_of(fields, "token", named, lambda value: _is_list_of(value, str))
    return bool(task or text or tokens or "completions" in fields)


def _with_lists(fields: Fields, named: Named) -> Fields:
    """Return the record with cells that spell a list parsed. A text always stays text."""
    keys = tuple(fields)
    wanted = {
        k
        for role in ("token", "tag", "inner_tag", "spans")
        for k in keys_for(keys, role, named.get(role))
    }
    wanted -= {*keys_for(keys, "text", named.get("text"))}
    wanted |= {
        key for key, value in fields.items() if isinstance(value, str) and '"labels"' in value
    }
    return fields | {key: parse_cell(fields[key]) for key in wanted}


def _list_as_record(item: list[Any], named: Named) -> Fields | None:
    """Return a list as one record, if it is a text and its labels, or a row for each token."""
    first: Any = item[0] if item else {}
    second: Any = item[1] if item[1:] else {}
    if _is_list_of(item, dict):
        columns = _token_columns(item, named)
        return columns if columns and _are_token_rows(item, named) else None
    if _is_list_of(item, list) and all(_is_list_of(row, str) and 1 < len(row) < 5 for row in item):
        if len(item) == 2 and are_tags(second) and all(split_tag(tag, "prefix") for tag in second):
            return {"tokens": first, "tags": second}
        if are_tags(tags := [row[-1] for row in item]):
            return {"tokens": [row[0] for row in item], "tags": tags}
    elif len(item) == 2 and (isinstance(first, str) or _is_list_of(first, str)):
        labels = second if isinstance(second, dict) else {"labels": second}
        return {"text" if isinstance(first, str) else "tokens": first} | labels
    return None


def _sentences(rows: list[Any], labels: Any, document: int) -> Iterator[Fields]:
    """Yield a record for each sentence and its labels. A document's spans count from its start."""
    if len(rows) != len(labels) or not _is_list_of(labels, list):
        raise ValueError(f"there are {len(rows):,} sentences, but not a list of labels for each.")
    first = 0
    for tokens, spans in zip(rows, labels, strict=True):
        if _is_list_of(spans, list):
            spans = [[n - first if isinstance(n, int) else n for n in span] for span in spans]
        yield {"tokens": tokens, "ner": spans, "document": document}
        if document:
            first += len(tokens)


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _is_nested(value: Any) -> bool:
    return isinstance(value, list | dict)


def _is_word(value: Any) -> bool:
    return isinstance(value, str)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, str) and " " not in value.strip())


def read_items(
    items: Iterable[Item], container: str, source: Source
) -> tuple[Sequence[Example], str]:
    """Return the examples in some items, and a description of how they were read.

    An item is a record in any known shape, such as `{"text": ..., "entities": [[0, 3, "PER"]]}` or
    `{"tokens": [...], "tags": [...]}`, with its location. `container` begins the description.
    """
    records = _flat_records(items, source)
    name = source.options.format
    named = source.options.columns
    head = list(islice(records, 1))
    # Records without entities look alike in several shapes, so look on until one tells.
    while name == "auto" and head:
        name = _recognise(head[-1][0], named)
        if name != "auto" or (record := next(records, None)) is None:
            break
        head.append(record)
    records = chain(head, records)
    if name == "inline" or (name == "auto" and not any(_has_labels(f, named) for f, _ in head)):
        all_records = list(records)
        texts = [fields.get(key_of(fields, "text", named) or "") for fields, _ in all_records]
        if notation := inline.notation_of([text for text in texts if isinstance(text, str)]):
            source = source.without_columns()
            records = _parse_inline(notation, all_records, texts, source)
            examples, _ = _read(notation.format, records, source)
            return examples, f"{container} with inline marks: {notation.name}"
        records = iter(all_records)
    if name in ("auto", "inline") and head:
        _check_unknown_keys(head)
        name = _default_format(*head[0], source)
    examples, description = _read(name, records, source)
    return examples, f"{container} {description}"


def _read(name: Format, records: Iterable[Record], source: Source) -> tuple[Sequence[Example], str]:
    if name == "tokens":
        return read_tokens(records, source)
    if name == "label-studio":
        examples, description = read_label_studio(records, source)
    else:
        examples, description = read_spans(records, source, name)
    return examples, f"{name}: {description}"


def _recognise(fields: Fields, named: Named) -> Format:
    """Return the format that a record shows, or `auto` if it does not tell."""
    if spans_key := doccano_key(fields):
        fields = _without_metadata(fields, spans_key)
    key = key_of(fields, "spans", named, holds_spans)
    spans = fields[key] if key else None
    if "tag" in named or ("token" in named and not spans and holds_tags(fields, named)):
        return "tokens"
    if isinstance(fields.get("data"), dict) or "annotation_id" in fields:
        return "label-studio"
    if any(map(holds_regions, fields.values())) and key_of(fields, "token", {}, _is_list) is None:
        return "label-studio"
    has_tokens = key_of(fields, "token", named, _is_list) is not None
    if holds_tags(fields, named) and not (spans and (key in SPAN_KEYS or not has_tokens)):
        return "tokens"
    first = spans[0] if isinstance(spans, list) else None
    has_prodigy_spans = key == "spans" and "text" in fields and isinstance(first, dict)
    if has_prodigy_spans or ("answer" in fields and not spans):
        return "prodigy"
    if isinstance(spans, dict) and key == "label" and not any(map(_is_list, spans.values())):
        return "cluener"
    if not spans:
        return "records" if isinstance(fields.get("entities"), dict) else "auto"
    # spaCy's triples are under `entities`, and count code points.
    triples = isinstance(first, list) and (bool(spans_key) or key in ("label", "labels"))
    objects = isinstance(first, dict) and "start_offset" in first
    has_text = isinstance(fields.get("text", fields.get("data")), str)
    return "doccano" if has_text and (triples or objects) else "records"


def _check_unknown_keys(records: Sequence[Record]) -> None:
    """Refuse a file that seems to have no entities, but has spans under an unknown key."""
    for fields, location in records:
        for key, value in fields.items():
            first = value[0] if isinstance(value, list) and value else None
            is_span = (
                isinstance(first, dict) and key_of(first, "start", {}) and key_of(first, "type", {})
            )
            if key != "tokens" and not doccano_key(fields) and (is_span or _is_triple(first)):
                raise UserError(
                    f"{location}: the only spans are under {quote(key)}. To read them, give "
                    f"--columns spans={key}, or data.columns in a config."
                )


def _is_triple(value: object) -> bool:
    return isinstance(value, list) and list(map(type, value)) == [int, int, str]


def _is_list(value: object) -> bool:
    return isinstance(value, list)


def _without_metadata(fields: Fields, spans_key: str) -> Fields:
    """Return a doccano record without the spans that it was imported with, in any format."""
    # Only doccano writes `Comments`.
    if "Comments" in fields and not any(map(holds_regions, fields.values())):
        return {"text": "", spans_key: fields[spans_key]}
    return {key: value for key, value in fields.items() if key == spans_key or key not in SPAN_KEYS}


def _has_labels(fields: Fields, named: Named) -> bool:
    return bool(key_of(fields, "spans", named, lambda value: value in (None, "", [], {})))


def _parse_inline(
    notation: inline.Notation, records: Sequence[Record], texts: Sequence[object], source: Source
) -> Iterator[Record]:
    for (fields, location), text in zip(records, texts, strict=True):
        with source.item(location):
            if not isinstance(text, str):
                raise UserError(
                    f"{location}: the record has no text; its keys are {quote([*fields])}."
                )
            record = notation.read(text, location)
            if record.get("tokens") or record.get("text", "").strip():
                yield record, location


def _default_format(fields: Fields, location: object, source: Source) -> Format:
    """Return the format of a file in which no record has an entity."""
    named = source.options.columns
    text = key_of(fields, "text", named, lambda value: isinstance(value, str))
    tokens = key_of(fields, "token", named, _is_list)
    if tokens and not source.labelled and not _has_labels(fields, named):
        return "tokens"
    may_have_no_entity = _has_labels(fields, named) or not source.labelled or "intent" in fields
    if (text or tokens) and may_have_no_entity:
        return "records"
    found = ", ".join(
        f"{quote(key, 30)}: {quote(value, 30)}" for key, value in islice(fields.items(), 8)
    )
    raise UserError(
        f"{location}: found no {'labels' if text or tokens else 'text or tokens'} in this record, "
        f"which has {found or 'nothing'}. Name its fields with --columns text=KEY,spans=KEY or "
        "token=KEY,tag=KEY, or data.columns in a config. Give a text without entities as "
        '"entities": [].'
    )
