"""Telling the JSON formats apart."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, tee
from typing import Any

from nertagger.config.schema import Format
from nertagger.corpus.formats.cluener import read_cluener
from nertagger.corpus.formats.json_stream import Record, read_records
from nertagger.corpus.formats.label_studio import holds_regions, read_label_studio
from nertagger.corpus.formats.prodigy import read_prodigy
from nertagger.corpus.formats.records import SPAN_KEYS, doccano_key, read_doccano, read_own
from nertagger.corpus.formats.tokens import INNER_KEY, TAG_KEYS, inner_tags, tagged_records
from nertagger.corpus.sentence import Example
from nertagger.corpus.source import Source
from nertagger.corpus.tagged import decode_layers

_READERS: dict[Format, Callable[[Iterable[Record], Source], Iterator[Example]]] = {
    "records": read_own,
    "doccano": read_doccano,
    "label-studio": read_label_studio,
    "prodigy": read_prodigy,
    "cluener": read_cluener,
}


def read_json(source: Source) -> tuple[Iterable[Example], str]:
    """The examples, and a description of the format."""
    records, name = read_records(source), source.options.format
    head: list[Record] = []
    # Records without entities look alike in several formats, so look on until one tells.
    while name == "auto" and (more := list(islice(records, 1))):
        head += more
        name = "tokens" if {"token", "tag"} & {*source.options.columns} else _recognise(more[0][0])
    name = "records" if name == "auto" else name
    if name == "tokens":
        head = head or list(islice(records, 1))
        readers = [tagged_records]
        if head and INNER_KEY in head[0][0] and "tag" not in source.options.columns:
            readers.append(inner_tags)
        copies = zip(readers, tee(chain(head, records), len(readers)), strict=True)
        sentences, scheme = decode_layers([read(own, source) for read, own in copies], source)
        return sentences, f"JSON tokens, {scheme.upper()} tags"
    return _READERS[name](chain(head, records), source), f"JSON {name}"


def _recognise(fields: dict[str, Any]) -> Format:
    if own := doccano_key(fields):
        fields = _without_metadata(fields, own)
    spans = next((fields[key] for key in SPAN_KEYS if fields.get(key)), None)
    first = spans[0] if isinstance(spans, list) else None
    has_spans = isinstance(first, list | dict)
    if isinstance(fields.get("data"), dict) or "annotation_id" in fields:
        return "label-studio"
    if any(map(holds_regions, fields.values())):
        return "label-studio"
    if "tokens" in fields and any(fields.get(key) for key in TAG_KEYS) and not has_spans:
        return "tokens"
    if ("answer" in fields and not has_spans) or "spans" in fields:
        return "prodigy"
    if "tokens" in fields and not fields.keys() & {"text", "data"}:
        return "tokens"
    if isinstance(spans, dict):
        return "cluener"
    if isinstance(first, dict) and "start" in first:
        return "records"
    return "doccano" if spans else "auto"


def _without_metadata(fields: dict[str, Any], own: str) -> dict[str, Any]:
    """What was imported into doccano may be in any format. Only doccano writes `Comments`."""
    if "Comments" in fields and not any(map(holds_regions, fields.values())):
        return {own: fields[own]}
    return {key: value for key, value in fields.items() if key == own or key not in SPAN_KEYS}
