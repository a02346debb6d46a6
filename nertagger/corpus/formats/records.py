"""JSON records of a text and a list of its spans: our own, and doccano's."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from nertagger.corpus.findings import Kind, Severity
from nertagger.corpus.formats.json_stream import Record, parse
from nertagger.corpus.formats.offsets import Mark, Text, place_marks
from nertagger.corpus.merging import NO_SPANS, Version, version_of
from nertagger.corpus.sentence import Example, Passage, Place, Sentence
from nertagger.corpus.source import Source
from nertagger.corpus.tagged import too_long
from nertagger.errors import UserError, quote
from nertagger.limits import MAX_TOKENS
from nertagger.text.joining import join_tokens, token_offsets
from nertagger.text.nesting import outer_first
from nertagger.text.spans import Span

SPAN_KEYS = ("entities", "label", "labels")
METADATA = Kind(
    "spans-in-metadata",
    Severity.WARNING,
    "Records with other spans in doccano's metadata",
    "They came with the imported file, and are left out. To read them, remove doccano's own key.",
)


def _name_triple(span: Any) -> Any:
    if isinstance(span, list) and len(span) in (3, 4):
        return dict(zip(("start", "end", "label", "text"), span, strict=False))
    return span


class _Record(BaseModel):
    text: Text
    spans: list[Annotated[Mark, BeforeValidator(_name_triple)]] = Field(alias="entities")


class _Converted(_Record):
    """What `convert` adds."""

    tokens: list[Text] = []
    raw: bool = False
    document: int = 0
    unknown: list[int] = []


def read_doccano(records: Iterable[Record], source: Source) -> Iterator[Example]:
    for fields, place in records:
        record = parse(_Record, _common_keys(fields, place, source), place)
        passage = place_marks(record.text, record.spans, place, source, utf16=True)
        doubtful = source.labelled and not record.spans
        if fields.get("id") is not None:
            yield _version(passage, fields, source, doubtful)
            continue
        if doubtful:
            source.findings.add(NO_SPANS, place, quote(record.text))
        yield passage


def read_own(records: Iterable[Record], source: Source) -> Iterator[Example]:
    for fields, place in records:
        record = parse(_Converted, fields | _common_keys(fields, place, source), place)
        sentence = None if record.raw else _sentence(record, place, source.options.nested)
        if sentence and source.training and len(sentence.tokens) > MAX_TOKENS:
            raise too_long(place)
        example = sentence or place_marks(record.text, record.spans, place, source)
        # The file of a doccano user who has labelled nothing comes here too.
        if isinstance(example, Passage) and doccano_key(fields):
            example = _version(example, fields, source)
        yield example


def doccano_key(fields: dict[str, Any]) -> str | None:
    """The key of doccano's own spans, if the record looks like one that doccano exported.

    doccano writes an id, the text, whatever else the imported record held, and then its spans:
    `entities` and `relations` in a project with relations, and `label` in any other.
    """
    if fields.get("id") is None:
        return None
    possible = ("label", "entities") if "relations" in fields else ("label",)
    own = [key for key in fields if key in possible and isinstance(fields[key], list)]
    if not own:
        return None
    last = [key for key in fields if key in SPAN_KEYS][-1]
    return own[-1] if own[-1] == last or "Comments" in fields else None


def _version(
    passage: Passage, fields: dict[str, Any], source: Source, doubtful: bool = False
) -> Version:
    key = "doccano", source.repeat, str(fields["id"])
    return version_of(passage, key, doubtful)


def _common_keys(fields: dict[str, Any], place: Place, source: Source) -> dict[str, Any]:
    text = source.named("text").get("text", "text" if "text" in fields else "data")
    if text not in fields:
        raise UserError(
            f"{place}: the record has no text; its keys are {quote(list(fields))}. Name the one "
            "that holds it with --columns text=KEY, or data.columns in a config."
        )
    present = [key for key in SPAN_KEYS if key in fields]
    filled = [key for key in present if fields[key]]
    if own := doccano_key(fields):
        if stale := [key for key in filled if key != own]:
            source.findings.add(METADATA, place, f"{own} is read, not {' or '.join(stale)}")
        filled = [own]
    if len(filled) > 1:
        raise UserError(f"{place}: there are labels under {' and '.join(filled)}. Keep one.")
    if not present and source.labelled:
        raise UserError(
            f"{place}: the record has no entities, label or labels. Give a text without entities "
            'as "entities": [].'
        )
    return {"text": fields[str(text)], "entities": fields[filled[0]] if filled else []}


def _sentence(record: _Converted, place: Place, nested: bool) -> Sentence | None:
    """The tokenised sentence that the record was written from, if it still is just that."""
    if not record.tokens or join_tokens(record.tokens) != record.text:
        return None
    starts, ends = token_offsets(record.tokens)
    first = {offset: index for index, offset in enumerate(starts)}
    stop = {offset: index for index, offset in enumerate(ends, 1)}
    spans: list[Span] = []
    for mark in record.spans:
        span = Span(first.get(mark.start, -1), stop.get(mark.end, -1), mark.label)
        fits = (spans[-1].end if spans and not nested else 0) <= span.start < span.end
        if not (fits and mark.label.strip() and mark.agrees(record.text, mark.start, mark.end)):
            return None
        spans.append(span)
    free = set(range(len(starts))).difference(*(range(*span[:2]) for span in spans))
    unknown = tuple(sorted(free.intersection(record.unknown)))
    ordered = tuple(sorted({*spans}, key=outer_first))
    return Sentence(tuple(record.tokens), ordered, place, record.document, unknown)
