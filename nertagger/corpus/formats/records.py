"""Records of a text, or of tokens, and a list of spans: our own, and those of most tools."""

from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import BaseModel, Field

from nertagger.config.schema import Format
from nertagger.corpus.example import Example, Location
from nertagger.corpus.findings import Kind, Severity, Source
from nertagger.corpus.formats import marks
from nertagger.corpus.formats.fields import Fields, Named, Record, Text, key_of, parse
from nertagger.corpus.formats.offsets import (
    MarkedText,
    OffsetRule,
    choose_rule,
    find_strings,
    is_unchecked,
    place_marks,
)
from nertagger.corpus.merging import NO_SPANS, version_of
from nertagger.corpus.passages import make_passage, resolve_overlaps
from nertagger.corpus.tags import too_long, too_many_types
from nertagger.errors import UserError, quote
from nertagger.io.limits import MAX_TOKENS, MAX_TYPES
from nertagger.text.spacing import join_tokens, token_offsets
from nertagger.text.spans import Span

SPAN_KEYS = ("entities", "label", "labels")
METADATA = Kind(
    "spans-in-metadata",
    Severity.WARNING,
    "Records with other spans in doccano's metadata",
    "They came with the imported file, and are left out. To read them, remove doccano's own key.",
)
NOT_ACCEPTED = Kind(
    "not-accepted", Severity.NOTE, "Records or spans that were not accepted", "They are left out."
)
UNCHECKED = Kind(
    "unchecked-offsets",
    Severity.NOTE,
    "Files with neither spaces nor the spans' own text to check offsets by",
    "If the entities lack their last character, give --ends inclusive.",
)
BINARY = Kind(
    "binary-answers",
    Severity.SERIOUS,
    "Yes-or-no answers about single spans",
    "The rest of such a text may hold entities too. Train with data.unlabelled: unknown.",
)


class _Record(BaseModel):
    """With what `convert` adds."""

    text: Text
    tokens: list[Text] = []
    raw: bool = False
    unknown: list[int | tuple[int, int]] = []
    unknown_types: list[str] = []


class _Answered(BaseModel):
    answer: Literal["accept", "reject", "ignore"] = "accept"


class _Task(_Answered):
    spans: list[_Answered] | None = None
    view: str | None = Field(None, alias="_view_id")


def read_spans(
    records: Iterable[Record], source: Source, tool: Format
) -> tuple[list[Example], str]:
    """Return the examples in records of spans, and a description of their keys and offsets."""
    named = source.named("text", "token", "spans", *marks.ROLES)
    texts = []
    keys: dict[str, str | None] = {}
    usual = None
    types: set[str] = set()
    for fields, location in records:
        with source.item(location):
            if tool == "prodigy" and not (fields := _accepted(fields, location, source)):
                continue
            record_keys = _keys(fields, named, location, source, sparse=tool == "prodigy")
            text = _parse_record(fields, record_keys, named, location, source, tool)
            texts.append(text)
            if usual is None and text.marks:
                keys = record_keys
                usual = _usual_rule(fields, keys, tool)
            elif not keys and text.located:
                keys = record_keys
            types.update(mark.label.strip() for mark in text.marks)
            types.update(span.label.strip() for span in text.located)
        if len(types) > MAX_TYPES:
            raise too_many_types(location)
    doubtful_if_empty = tool == "doccano" and source.labelled
    examples, rule = examples_of(texts, usual or OffsetRule(), source, doubtful_if_empty)
    if tool == "records" and source.options.ends == "auto" and is_unchecked(texts, rule):
        source.findings.add(UNCHECKED, texts[0].location, str(rule))
    found = ", ".join(f"{role} {quote(key)}" for role, key in keys.items() if key)
    how = rule if usual else "strings without offsets"
    return examples, f"{found}; {how}" if found else "no spans"


def examples_of(
    texts: Sequence[MarkedText], usual: OffsetRule, source: Source, doubtful_if_empty: bool = False
) -> tuple[list[Example], OffsetRule]:
    """Return the examples, and the rule for offsets that fits the texts best.

    Give `doubtful_if_empty` for a tool that also exports texts that nobody has looked at.
    """
    rule = choose_rule(texts, usual, source)
    examples = []
    for text in texts:
        with source.item(text.location):
            spans = [(span, text.location) for span in place_marks(text, rule, source)]
            example = _sentence(text, spans, source) or _passage(text, spans, source)
            if text.unknown_types:
                example = example.replace(unknown_types=text.unknown_types)
            doubtful = doubtful_if_empty and not spans
            if text.key is not None and not example.is_tokenized:
                example = version_of(example, text.key, doubtful)
            elif doubtful:
                source.findings.add(NO_SPANS, text.location, quote(text.text))
            examples.append(example)
    return examples, rule


def doccano_key(fields: Fields) -> str | None:
    """Return the key of the spans that doccano wrote, if it seems to have exported the record.

    doccano writes an id, the text, whatever else the imported record held, and then its spans:
    `entities` and `relations` in a project with relations, and `label` in any other.
    """
    if fields.get("id") is None:
        return None
    possible = ("label", "entities") if "relations" in fields else ("label",)
    keys = [key for key in fields if key in possible and _is_span_list(fields[key])]
    if not keys:
        return None
    last = [key for key in fields if key in SPAN_KEYS][-1]
    return keys[-1] if keys[-1] == last or "Comments" in fields else None


def _is_span_list(value: object) -> bool:
    """Return whether it is a list, but not of strings, which are classes of the whole text."""
    return isinstance(value, list) and not (value and isinstance(value[0], str))


def _accepted(fields: Fields, location: Location, source: Source) -> Fields:
    """Return a Prodigy record with only its accepted spans, or nothing if it was not accepted."""
    task = parse(_Task, fields, location)
    for answer in (task.answer, *(span.answer for span in task.spans or ())):
        if answer != "accept":
            source.findings.add(NOT_ACCEPTED, location, f"the answer is {answer}")
    if task.answer != "accept":
        return {}
    if task.view == "ner":
        source.findings.add(BINARY, location, "its _view_id is ner, not ner_manual")
    spans = [span for span in fields.get("spans") or () if span.get("answer", "accept") == "accept"]
    return {key: fields[key] for key in fields if key not in SPAN_KEYS} | {"spans": spans}


def _keys(
    fields: Fields, named: Named, location: Location, source: Source, sparse: bool
) -> dict[str, str | None]:
    """Return the keys of the text, tokens and spans. A `sparse` record may lack the last."""
    text = key_of(fields, "text", named, lambda value: isinstance(value, str))
    tokens = key_of(
        fields, "token", named, lambda v: isinstance(v, list) and not marks.holds_spans(v)
    )
    if not (text or tokens):
        text = key_of(fields, "text", named)
    if not (text or tokens):
        raise UserError(
            f"{location}: the record has no text; its keys are {quote(list(fields))}. Name the one "
            "that holds it with --columns text=KEY, or data.columns in a config."
        )
    filled = [
        key for key in SPAN_KEYS if marks.holds_spans(fields.get(key)) and "spans" not in named
    ]
    spans = key_of(fields, "spans", named, marks.holds_spans)
    if "spans" not in named and (exported_key := doccano_key(fields)):
        if stale := [key for key in filled if key != exported_key]:
            source.findings.add(
                METADATA, location, f"{exported_key} is read, not {' or '.join(stale)}"
            )
        spans = exported_key
    elif len(filled) > 1:
        raise UserError(f"{location}: there are labels under {' and '.join(filled)}. Keep one.")
    spans = (
        spans
        or key_of(fields, "spans", named, lambda value: not value)
        or key_of(fields, "spans", named)
    )
    # Rasa, Prodigy and spaCy leave the key out where there is no entity.
    sparse = sparse or "intent" in fields or marks.holds_spans(fields.get("tokens"))
    if not spans and source.labelled and not sparse:
        raise UserError(
            f"{location}: the record has no entities, label or labels. Give a text without "
            'entities as "entities": [].'
        )
    return {"text": text, "tokens": tokens, "spans": spans}


def _parse_record(
    fields: Fields,
    keys: dict[str, str | None],
    named: Named,
    location: Location,
    source: Source,
    tool: Format,
) -> MarkedText:
    given: Fields = {role: fields[key] for role, key in keys.items() if key}
    spans = given.pop("spans", None)
    extras = {
        key: fields[key] for key in ("raw", "unknown") if isinstance(fields.get(key), bool | list)
    }
    if fields.get("unknown_types"):
        extras["unknown_types"] = fields["unknown_types"]
    record = parse(_Record, {"text": ""} | given | extras, location)
    text = record.text if keys["text"] else join_tokens(record.tokens)
    with_offsets, strings = marks.marks_of(spans, text, named, location)
    located = find_strings(text, strings, location, source.findings)
    document = fields.get("document")
    key = None
    if fields.get("id") is not None and (tool == "doccano" or doccano_key(fields)):
        key = "doccano", source.repeat, str(fields["id"])
    # Scripts write `spans` too, and a text that they repeat is another example.
    elif keys["spans"] in ("spans", None) and fields.keys() & {"answer", "_input_hash"}:
        key = "prodigy", source.repeat, ""
    raw = record.raw or bool(keys["text"] and tool != "records")
    return MarkedText(
        text,
        with_offsets,
        location,
        tokens=record.tokens,
        raw=raw,
        document=document if isinstance(document, int) else 0,
        unknown=record.unknown,
        key=key,
        located=located,
        unknown_types=tuple(sorted({label.strip() for label in record.unknown_types})),
    )


def _usual_rule(fields: Fields, keys: dict[str, str | None], tool: Format) -> OffsetRule:
    # GLiNER and DyGIE write inclusive triples under `ner`, and SpERT exclusive records.
    if keys["tokens"] and keys["spans"] == "ner" and isinstance(next(iter(fields["ner"])), list):
        return OffsetRule("tokens", inclusive=True)
    if not keys["text"]:
        return OffsetRule("tokens")
    return OffsetRule("utf-16" if tool == "doccano" else "code-points", inclusive=tool == "cluener")


def _unknown_ranges(text: MarkedText) -> list[tuple[int, int]]:
    return [item for item in text.unknown if isinstance(item, tuple)]


def _passage(text: MarkedText, spans: list[tuple[Span, Location]], source: Source) -> Example:
    passage = make_passage(text.text, spans, text.location, source.findings, source.options.nested)
    ranges = _unknown_ranges(text)
    for start, end in ranges:
        if not 0 <= start < end <= len(text.text):
            raise UserError(
                f"{text.location}: under unknown, [{start}, {end}] does not lie in the text. Give "
                "the start and the end in code points."
            )
    return passage.with_unknown(ranges) if ranges else passage


def _sentence(
    text: MarkedText, spans: list[tuple[Span, Location]], source: Source
) -> Example | None:
    """Return a tokenised example, if the tokens still make up the text and fit its spans."""
    tokens = tuple(text.tokens)
    if text.raw or _unknown_ranges(text) or not tokens or join_tokens(tokens) != text.text:
        return None
    starts, ends = token_offsets(tokens)
    first = {offset: index for index, offset in enumerate(starts)}
    stop = {offset: index for index, offset in enumerate(ends, 1)}
    counted = [(Span(first.get(a, -1), stop.get(b, -1), label), at) for (a, b, label), at in spans]
    if not all(0 <= span.start < span.end for span, _ in counted):
        return None
    if source.training and len(tokens) > MAX_TOKENS:
        raise too_long(text.location)
    kept, left_out = resolve_overlaps(tokens, counted, source.findings, source.options.nested)
    covered = {index for span in kept for index in range(span.start, span.end)}
    unknown = {index for index in text.unknown if isinstance(index, int)} - covered
    return Example.unchecked(
        tokens,
        kept,
        text.location,
        document=text.document,
        unknown=tuple(index for index in sorted(unknown) if 0 <= index < len(tokens)),
        left_out=left_out,
    )
