"""Telling the shapes of records apart, whichever container they came in."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from nertagger.config.schema import Format
from nertagger.corpus.formats import inline
from nertagger.corpus.formats.fields import Fields, Named, Record, key_of
from nertagger.corpus.formats.json_stream import Item
from nertagger.corpus.formats.label_studio import holds_regions, read_label_studio
from nertagger.corpus.formats.marks import holds_spans
from nertagger.corpus.formats.records import SPAN_KEYS, doccano_key, read_spans
from nertagger.corpus.formats.tokens import holds_tags, read_tokens
from nertagger.corpus.formats.unwrapping import records_in
from nertagger.corpus.sentence import Example
from nertagger.corpus.source import Source
from nertagger.errors import UserError, quote


def read_items(
    items: Iterable[Item], container: str, source: Source
) -> tuple[Sequence[Example], str]:
    """The examples, and a description of how they were read."""
    records, name, named = records_in(items, source), source.options.format, source.options.columns
    head = list(islice(records, 1))
    # Records without entities look alike in several shapes, so look on until one tells.
    while name == "auto" and head and (name := _recognise(head[-1][0], named)) == "auto":
        if not (more := list(islice(records, 1))):
            break
        head += more
    records = chain(head, records)
    if name == "inline" or (name == "auto" and not any(_has_labels(f, named) for f, _ in head)):
        every = list(records)
        texts = [fields.get(key_of(fields, "text", named) or "") for fields, _ in every]
        if notation := inline.notation_of([text for text in texts if isinstance(text, str)]):
            source = source.without_columns()
            examples, _ = _read(notation.format, _marked(notation, every, texts, source), source)
            return examples, f"{container} with inline marks: {notation.name}"
        records = iter(every)
    if name in ("auto", "inline") and head:
        _check_unknown_keys(head)
        name = _by_default(*head[0], source)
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
    if own := doccano_key(fields):
        fields = _without_metadata(fields, own)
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
    if (key == "spans" and "text" in fields and isinstance(first, dict)) or (
        "answer" in fields and not spans
    ):
        return "prodigy"
    if isinstance(spans, dict) and key == "label" and not any(map(_is_list, spans.values())):
        return "cluener"
    if not spans:
        return "records" if isinstance(fields.get("entities"), dict) else "auto"
    # spaCy's triples are under `entities`, and count code points.
    triples = isinstance(first, list) and (bool(own) or key in ("label", "labels"))
    objects = isinstance(first, dict) and "start_offset" in first
    has_text = isinstance(fields.get("text", fields.get("data")), str)
    return "doccano" if has_text and (triples or objects) else "records"


def _check_unknown_keys(records: Sequence[Record]) -> None:
    """A file without entities may have them under a name that is not known."""
    for fields, place in records:
        for key, value in fields.items():
            first = value[0] if isinstance(value, list) and value else None
            named = (
                isinstance(first, dict) and key_of(first, "start", {}) and key_of(first, "type", {})
            )
            if key != "tokens" and not doccano_key(fields) and (named or _is_triple(first)):
                raise UserError(
                    f"{place}: the only spans are under {quote(key)}. To read them, give "
                    f"--columns spans={key}, or data.columns in a config."
                )


def _is_triple(value: object) -> bool:
    return isinstance(value, list) and list(map(type, value)) == [int, int, str]


def _is_list(value: object) -> bool:
    return isinstance(value, list)


def _without_metadata(fields: Fields, own: str) -> Fields:
    """What was imported into doccano may be in any format. Only doccano writes `Comments`."""
    if "Comments" in fields and not any(map(holds_regions, fields.values())):
        return {"text": "", own: fields[own]}
    return {key: value for key, value in fields.items() if key == own or key not in SPAN_KEYS}


def _has_labels(fields: Fields, named: Named) -> bool:
    return bool(key_of(fields, "spans", named, lambda value: value in (None, "", [], {})))


def _marked(
    notation: inline.Notation, records: Sequence[Record], texts: Sequence[object], source: Source
) -> Iterator[Record]:
    for (fields, place), text in zip(records, texts, strict=True):
        with source.item(place):
            if not isinstance(text, str):
                raise UserError(
                    f"{place}: the record has no text; its keys are {quote([*fields])}."
                )
            record = notation.read(text, place)
            if record.get("tokens") or record.get("text", "").strip():
                yield record, place


def _by_default(fields: Fields, place: object, source: Source) -> Format:
    """For a file that has no entity, or no labels at all."""
    named = source.options.columns
    text = key_of(fields, "text", named, lambda value: isinstance(value, str))
    tokens = key_of(fields, "token", named, _is_list)
    if tokens and not source.labelled and not _has_labels(fields, named):
        return "tokens"
    if (text or tokens) and (
        _has_labels(fields, named) or not source.labelled or "intent" in fields
    ):
        return "records"
    found = ", ".join(
        f"{quote(key, 30)}: {quote(value, 30)}" for key, value in islice(fields.items(), 8)
    )
    raise UserError(
        f"{place}: found no {'labels' if text or tokens else 'text or tokens'} in this record, "
        f"which has {found or 'nothing'}. Name its fields with --columns text=KEY,spans=KEY or "
        "token=KEY,tag=KEY, or data.columns in a config. Give a text without entities as "
        '"entities": [].'
    )
