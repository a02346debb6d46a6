"""Argilla's exports, which also hold the records that nobody has labelled."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel

from nertagger.corpus.example import Location
from nertagger.corpus.findings import Source
from nertagger.corpus.formats.fields import Fields, Record, parse, parse_cell
from nertagger.corpus.formats.label_studio import UNANNOTATED
from nertagger.corpus.formats.marks import holds_spans
from nertagger.corpus.formats.records import NOT_ACCEPTED
from nertagger.corpus.merging import DIFFERING
from nertagger.errors import quote

_STATUSES_1 = "default", "edited", "discarded", "validated"
_STATUSES_2 = "pending", "completed"


class _Response(BaseModel):
    value: Any = None
    status: str | None = None


class _Nested(BaseModel):
    fields: Fields
    responses: dict[str, list[_Response]] | None = None


class _Flat(BaseModel):
    values: list[Any]
    statuses: list[str | None]


def annotated(records: Iterable[Record], source: Source) -> Iterator[Record]:
    """Yield Argilla's labelled records as plain ones, and report the rest. Others pass through."""
    for fields, location in records:
        if not source.labelled or "spans" in source.options.columns or not _is_argilla(fields):
            yield fields, location
            continue
        status = str(fields.get("status")).lower()
        if status == "discarded":
            source.findings.add(NOT_ACCEPTED, location, "its status is Discarded")
            continue
        with source.item(location):
            if "annotation" in fields:
                record = _version_1(fields, status)
            else:
                record = _version_2(fields, status, location, source)
            if record:
                yield record, location
            else:
                source.findings.add(UNANNOTATED, location, "nobody has submitted its labels")


def _is_argilla(fields: Fields) -> bool:
    status = str(fields.get("status")).lower()
    if "annotation" in fields:
        keys = fields.keys() & {"annotation_agent", "prediction", "prediction_agent"}
        return bool(keys) or status in (*_STATUSES_1, "pending")
    if isinstance(fields.get("fields"), dict) and "responses" in fields:
        return True
    answered = any(key.endswith((".responses", ".suggestion")) for key in fields)
    return status in _STATUSES_2 and (answered or "_server_id" in fields)


def _version_1(fields: Fields, status: str) -> Fields | None:
    spans = fields["annotation"]
    if not isinstance(spans, list | dict) and str(spans).lower() in ("", "none", "nan"):
        return None
    if not spans and status in ("default", "pending"):
        return None
    return {key: value for key, value in fields.items() if key != "prediction"}


def _version_2(fields: Fields, status: str, location: Location, source: Source) -> Fields | None:
    """Return the record with its submitted spans. Only a flat export gives each one's status."""
    if "responses" in fields:
        record = parse(_Nested, fields, location)
        texts = record.fields
        responses = [
            response for question in (record.responses or {}).values() for response in question
        ]
    else:
        texts = {key: value for key, value in fields.items() if isinstance(value, str)}
        responses = list(_flat_responses(fields, location))
    unstated = "draft" if status == "pending" else "submitted"
    answers = [
        response.value for response in responses if (response.status or unstated) == "submitted"
    ]
    if not answers:
        return None
    versions = [answer for answer in answers if isinstance(answer, list) and holds_spans(answer)]
    if any(version != versions[0] for version in versions):
        source.findings.add(DIFFERING, location, f"record {quote(fields.get('id'))}")
    spans = {repr(span): span for version in versions for span in version}
    if len(texts) == 1 and "text" not in source.options.columns:
        texts = {"text": next(iter(texts.values()))}
    return texts | {"entities": list(spans.values())}


def _flat_responses(fields: Fields, location: Location) -> Iterator[_Response]:
    for key in fields:
        if key.endswith(".responses") and (values := parse_cell(fields[key])):
            statuses = parse_cell(fields.get(f"{key}.status")) or []
            flat = parse(_Flat, {"values": values, "statuses": statuses}, location)
            by_index = dict(enumerate(flat.statuses))
            for index, value in enumerate(flat.values):
                yield _Response(value=value, status=by_index.get(index))
