"""From whatever a container holds to flat records, each with one text or one list of tokens."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import Any

from nertagger.corpus.formats import argilla
from nertagger.corpus.formats.fields import Fields, Named, Record, key_of, keys_for, unpacked
from nertagger.corpus.formats.json_stream import Item
from nertagger.corpus.formats.marks import holds_spans
from nertagger.corpus.formats.tokens import holds_tags
from nertagger.corpus.source import Source
from nertagger.corpus.spelling import are_tags, split_tag
from nertagger.errors import UserError, quote

_DEEPEST = 10
# The items of Rasa's `nlu` whose examples are no sentences.
# An empty list under one of these may be the classes of a text, and not its entities.
_CLASS_KEYS = {"label", "labels", "tags"}
_NOT_SENTENCES = {"synonym", "regex", "lookup"}


def records_in(items: Iterable[Item], source: Source) -> Iterator[Record]:
    """Rows that each hold one span, or one token, are put together."""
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
    every = [*head, *records]
    rows = [fields for fields, _ in every]
    if one_token and _are_token_rows(rows, named):
        for _, group in groupby(every, lambda record: record[0].get(sentence or "")):
            tokens, places = zip(*group, strict=True)
            yield _token_columns(tokens, named) or {}, places[0]
    elif is_one_span(first, named) and not any(_has_label_list(row, named) for row in rows):
        texts: dict[str, Record] = {}
        for row, place in every:
            text = row.pop(key_of(row, "text", named) or "", None)
            fields = texts.setdefault(str(text), ({"text": text, "entities": []}, place))[0]
            if row.get(key_of(row, "start", named) or "") not in ("", None):
                fields["entities"].append(row)
        yield from texts.values()
    else:
        yield from every


def is_one_span(fields: Fields, named: Named) -> bool:
    def has(role: str) -> bool:
        return bool(key_of(fields, role, named, lambda value: not _is_nest(value)))

    return has("text") and has("start") and (has("end") or has("length")) and has("type")


def _has_label_list(fields: Fields, named: Named) -> bool:
    """If so, a `label`, `start` or `type` beside that list describes the whole text."""
    for key in keys_for(tuple(fields), "spans", named.get("spans")):
        if holds_spans(fields[key]) or (fields[key] == [] and key.lower() not in _CLASS_KEYS):
            return True
    tags = key_of(fields, "tag", named, lambda value: isinstance(value, list))
    return bool(tags) and holds_tags(fields, named)


def _are_token_rows(rows: Sequence[Fields], named: Named) -> bool:
    """Records of a text and its class have the same keys as rows of a token and its tag."""
    if "tag" in named:
        return True
    if any(_has_label_list(row, named) for row in rows):
        return False
    token = key_of(rows[0], "token", named, _is_word) or ""
    phrases = sum(len(str(row.get(token)).split()) > 2 for row in rows)
    return 2 * phrases <= len(rows)


def _token_columns(rows: Sequence[Fields], named: Named) -> Fields | None:
    """The tokens and the tags, if each row has one of each."""
    token = key_of(rows[0], "token", named, _is_word)
    tag = key_of(rows[0], "tag", named, _is_scalar)
    if token and tag and all(_is_word(row.get(token)) and _is_scalar(row.get(tag)) for row in rows):
        return {"tokens": [row[token] for row in rows], "tags": [row[tag] for row in rows]}
    return None


def _records(items: Iterable[Item], source: Source) -> Iterator[Record]:
    for number, (item, place) in enumerate(items, 1):
        with source.item(place):
            try:
                found = list(_unwrapped(item, source.options.columns, number, 0))
            except ValueError as error:
                raise UserError(f"{place}: {error}") from None
            for own, fields in enumerate(found, 1):
                yield fields, place._replace(record=place.record or own * (len(found) > 1))


def _unwrapped(item: Any, named: Named, number: int, depth: int) -> Iterator[Fields]:
    parts: Iterable[Any] = ()
    if isinstance(item, str):
        yield {"text": item}
    elif isinstance(item, list) and (fields := _listed(item, named)):
        parts = [fields]
    elif isinstance(item, list) and depth < _DEEPEST and not _all(item, str):
        parts = item
    elif isinstance(item, dict) and not depth and (frame := _data_frame(item)):
        parts = frame
    elif isinstance(item, dict) and depth < _DEEPEST:
        fields = _with_lists(item, named)
        tokens, inside = (key_of(fields, role, named, _is_nest) for role in ("token", "records"))
        rows: Any = fields[tokens] if tokens else None
        if (
            _all(rows, list)
            and _all(rows[0], str)
            and (key := key_of(fields, "tag", named, _is_nest))
        ):
            yield from _sentences(rows, fields[key], number if tokens == "sentences" else 0)
        elif _all(rows, dict) and (columns := _listed(rows, named)):
            yield columns
        elif isinstance(fields.get("examples"), str):
            lines = [] if fields.keys() & _NOT_SENTENCES else fields["examples"].splitlines()
            parts = (line.strip().removeprefix("- ") for line in lines if line.strip())
        elif inside and not _is_record(fields, named):
            parts = [fields[inside]]
        else:
            yield fields
    elif item is not None:
        raise ValueError(f"expected a record in braces, not {quote(item)}.")
    for part in parts:
        yield from _unwrapped(part, named, number, depth + 1)


def _data_frame(item: Fields) -> list[Fields]:
    """The rows of what pandas writes by default, or with `orient="split"`."""
    if _all(item.get("columns"), str) and _all(item.get("data"), list):
        return [dict(zip(item["columns"], row, strict=False)) for row in item["data"]]
    if not _all(columns := list(item.values()), dict) or not all(map(str.isdecimal, columns[0])):
        return []
    return [{key: column.get(row) for key, column in item.items()} for row in columns[0]]


def _is_record(fields: Fields, named: Named) -> bool:
    task = isinstance(fields.get("data"), dict) and fields.keys() & {
        "id",
        "annotations",
        "predictions",
    }
    text = key_of(fields, "text", named, lambda value: isinstance(value, str))
    tokens = key_of(fields, "token", named, lambda value: _all(value, str))
    return bool(task or text or tokens or "completions" in fields)


def _with_lists(fields: Fields, named: Named) -> Fields:
    """Cells that spell out a list become one. A text stays text, whatever it looks like."""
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
    return fields | {key: unpacked(fields[key]) for key in wanted}


def _listed(item: list[Any], named: Named) -> Fields | None:
    """A list that is one record: a pair of a text and its labels, or a row for each token."""
    first: Any = item[0] if item else {}
    second: Any = item[1] if item[1:] else {}
    if _all(item, dict):
        columns = _token_columns(item, named)
        return columns if columns and _are_token_rows(item, named) else None
    if _all(item, list) and all(_all(row, str) and 1 < len(row) < 5 for row in item):
        if len(item) == 2 and are_tags(second) and all(split_tag(tag, "prefix") for tag in second):
            return {"tokens": first, "tags": second}
        if are_tags(tags := [row[-1] for row in item]):
            return {"tokens": [row[0] for row in item], "tags": tags}
    elif len(item) == 2 and (isinstance(first, str) or _all(first, str)):
        labels = second if isinstance(second, dict) else {"labels": second}
        return {"text" if isinstance(first, str) else "tokens": first} | labels
    return None


def _sentences(rows: list[Any], labels: Any, document: int) -> Iterator[Fields]:
    """A list of sentences beside one of their labels. In a document, spans count from its start."""
    if len(rows) != len(labels) or not _all(labels, list):
        raise ValueError(f"there are {len(rows):,} sentences, but not a list of labels for each.")
    first = 0
    for tokens, own in zip(rows, labels, strict=True):
        if _all(own, list):
            own = [[n - first if isinstance(n, int) else n for n in span] for span in own]
        yield {"tokens": tokens, "ner": own, "document": document}
        first += len(tokens) if document else 0


def _all(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _is_nest(value: Any) -> bool:
    return isinstance(value, list | dict)


def _is_word(value: Any) -> bool:
    return isinstance(value, str)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, str) and " " not in value.strip())
