"""Label Studio: its JSON and JSON-MIN exports, and the tasks and predictions that it imports."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

from pydantic import AliasChoices, BaseModel, Field

from nertagger.corpus.example import Example, Location
from nertagger.corpus.findings import Findings, Kind, Severity, Source
from nertagger.corpus.formats.fields import Record, Text, key_of, parse
from nertagger.corpus.formats.marks import Mark
from nertagger.corpus.formats.offsets import MarkedText, OffsetRule
from nertagger.corpus.formats.records import examples_of
from nertagger.corpus.serialising import meta_of
from nertagger.errors import UserError, quote
from nertagger.io.files import to_json
from nertagger.text.entity import Entity

UNANNOTATED = Kind(
    "unannotated", Severity.NOTE, "Tasks that were skipped or not yet done", "They are left out."
)
SEVERAL = Kind(
    "several-annotations",
    Severity.WARNING,
    "Tasks with more than one annotation",
    "The one marked as ground truth is read, or else the newest.",
)
PREDICTED = Kind(
    "predictions-only",
    Severity.SERIOUS,
    "Tasks that are read by their predictions, since no task has an annotation",
    "A model made these labels. Correct them in Label Studio before you train on them.",
)
NO_TYPE = Kind("no-type", Severity.WARNING, "Regions without a label", "They are left out.")
OTHER_RESULTS = Kind(
    "other-results", Severity.NOTE, "Choices, relations and other results", "They are skipped."
)

_BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}


class _Region(BaseModel):
    start: int
    end: int
    text: str | None = None
    labels: list[Text]


class _Result(BaseModel):
    type: str
    value: dict[str, Any] = {}


class _Annotation(BaseModel):
    id: int | None = None
    result: list[_Result]
    cancelled: bool = Field(False, validation_alias=AliasChoices("was_cancelled", "skipped"))
    ground_truth: bool = False


class _Export(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] = Field(
        [], validation_alias=AliasChoices("annotations", "completions")
    )


class _Text(BaseModel):
    text: Text


class _Task(NamedTuple):
    data: dict[str, Any]
    marks: list[Mark]
    location: Location
    annotation: int = 0
    """Its id in JSON-MIN. A newer one has a higher id."""


def read_label_studio(records: Iterable[Record], source: Source) -> tuple[list[Example], str]:
    """Return the examples of an export, and a description of its text field and offsets."""
    annotated: dict[object, _Task] = {}
    unannotated: list[Record] = []
    for number, (fields, location) in enumerate(records):
        full = isinstance(fields.get("data"), dict)
        read_task = _full_task if full else _minimal_task
        name = _name(fields)
        task = None
        with source.item(location):
            task = read_task(fields, location, source.findings)
            if not task:
                unannotated.append((fields, location))
        if not task:
            continue
        # Joined exports repeat ids, so only the same id with the same data is the same task.
        strings = [value for value in task.data.values() if isinstance(value, str)]
        identity = number if full or "id" not in fields else (name, *strings)
        if identity in annotated:
            source.findings.add(SEVERAL, location, name)
        annotated[identity] = max(
            annotated.get(identity, task), task, key=lambda one: one.annotation
        )
    tasks = list(annotated.values())
    for fields, location in unannotated:
        with source.item(location):
            task = None if annotated else _predicted_task(fields, location, source.findings)
            if task:
                tasks.append(task)
            kind = PREDICTED if task else UNANNOTATED
            source.findings.add(kind, location, _name(fields))
    key = str(source.named("text").get("text") or _text_key(tasks)) if tasks else ""
    labelled = {key for task in tasks for key, value in task.data.items() if holds_regions(value)}
    texts = []
    for data, marks, location, _ in tasks:
        with source.item(location):
            for cell in (v for k, v in data.items() if k != key and isinstance(v, str)):
                if cell.strip() and ('"labels":' in cell or cell in map(data.get, labelled)):
                    raise UserError(f"{location}: {quote(cell)} is no list of regions in JSON.")
            text = parse(_Text, {"text": data.get(key)}, location).text
            texts.append(MarkedText(text, marks, location))
    examples, rule = examples_of(texts, OffsetRule(), source)
    return examples, f"text {quote(key)}; {rule}"


def _name(fields: dict[str, Any]) -> str:
    return f"task {quote(fields['id'])}" if "id" in fields else "a task with no id"


def holds_regions(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(r, dict) and "labels" in r for r in value)


def _full_task(fields: dict[str, Any], location: Location, findings: Findings) -> _Task | None:
    export = parse(_Export, fields, location)
    done = [annotation for annotation in export.annotations if not annotation.cancelled]
    if not done:
        return None
    if len(done) > 1:
        findings.add(SEVERAL, location, _name(fields))
    chosen = max(reversed(done), key=lambda one: (one.ground_truth, one.id or 0))
    regions = []
    for result in chosen.result:
        kind = result.type.strip().lower()
        if kind == "labels":
            regions.append(result.value)
        elif kind.endswith("labels"):
            raise UserError(
                f"{location}: regions of type {quote(result.type)} have no offsets in plain text. "
                "Label with Label Studio's <Text> and <Labels> tags."
            )
        else:
            findings.add(OTHER_RESULTS, location, quote(result.type))
    return _Task(export.data, _marks(regions, location, findings), location)


def _predicted_task(fields: dict[str, Any], location: Location, findings: Findings) -> _Task | None:
    """Return a task read by its newest prediction, unless the file has only the ids of those."""
    given = fields.get("predictions")
    if fields.get("annotations") or not (given and isinstance(given, list)):
        return None
    newest = {"data": fields.get("data"), "annotations": given[-1:]}
    return _full_task(newest, location, findings) if isinstance(given[-1], dict) else None


def _minimal_task(fields: dict[str, Any], location: Location, findings: Findings) -> _Task | None:
    regions = [region for value in fields.values() if holds_regions(value) for region in value]
    given = fields.get(key_of(fields, "id", {"id": "annotation_id"}) or "")
    if not regions and given in (None, ""):
        return None
    data = {key: value for key, value in fields.items() if key not in _BOOKKEEPING}
    number = str(given)[:18]
    marks = _marks(regions, location, findings)
    return _Task(data, marks, location, int(number) if number.isdecimal() else 0)


def _marks(regions: list[Any], location: Location, findings: Findings) -> list[Mark]:
    marks = []
    for region in (parse(_Region, value, location) for value in regions):
        if not region.labels:
            findings.add(NO_TYPE, location, quote(region.text))
        shared = region.model_dump(exclude={"labels"})
        marks += [Mark(label=label, **shared) for label in region.labels]
    return marks


def _text_key(tasks: list[_Task]) -> str:
    """Return the field that was labelled. An export does not say, but the spans' text shows it."""

    def agreeing(key: str) -> int:
        texts = ((str(data.get(key)), marks) for data, marks, *_ in tasks[:1000])
        return sum(_fits(mark, text) for text, marks in texts for mark in marks)

    votes = {key: agreeing(key) for key, value in tasks[0].data.items() if isinstance(value, str)}
    most = max(votes.values(), default=0)
    best = [key for key in votes if votes[key] == most]
    if len(best) != 1 and "text" not in best:
        raise UserError(
            f"{tasks[0].location}: cannot tell which of {quote(list(tasks[0].data))} holds the "
            "text. Name it with --columns text=KEY, or data.columns in a config."
        )
    return "text" if "text" in best else best[0]


def _fits(mark: Mark, text: str) -> bool:
    return mark.end <= len(text) and (mark.text or "").strip() in text[mark.start : mark.end]


class Interface(NamedTuple):
    """A project's names. The defaults are those of Label Studio's template for named entities."""

    control: str = "label"
    target: str = "text"
    field: str = "text"
    labels: Mapping[str, str] | None = None
    """The project's label for each type that it has. None takes every type as it is."""


def interface_of(config: str | None, types: Sequence[str]) -> Interface:
    """Return the names in a labelling config: those of its first <Labels> for a <Text>."""
    if not config:
        return Interface()
    if "<!DOCTYPE" in config:  # Its entities could swell without bound.
        raise UserError("label_config cannot have a DOCTYPE.")
    try:
        view = ElementTree.fromstring(config)
    except ElementTree.ParseError as error:
        raise UserError(f"label_config is not valid XML: {error}.") from None
    texts = {text.get("name"): text for text in view.iter("Text")}
    for control in view.iter("Labels"):
        if (text := texts.get(control.get("toName"))) is not None:
            labels = {
                name.strip(): label.get("alias") or label.get("value", "")
                for label in control.iter("Label")
                for key in ("value", "alias", "predicted_values")
                for name in label.get(key, "").split(",")
            }
            if labels and labels.keys().isdisjoint(types):
                raise UserError(
                    f"no <Label> is for one of the model's types, {quote(list(types), 400)}. Name "
                    "each one's type in its predicted_values."
                )
            return Interface(
                control=control.get("name", ""),
                target=text.get("name", ""),
                field=text.get("value", "").lstrip("$"),
                labels=labels or None,
            )
    raise UserError(
        "label_config has no <Labels> for a <Text>, so there is nowhere to put entities."
    )


def prediction(entities: Sequence[Entity], interface: Interface, version: str) -> dict[str, Any]:
    """Return a task's prediction. Its score is the least confidence, to sort tasks by."""
    labels = interface.labels
    known = [entity for entity in entities if not labels or entity.label in labels]
    scores = [round(entity.confidence, 6) for entity in known]
    regions = annotation(known, interface)["result"]
    results = [region | {"score": score} for region, score in zip(regions, scores, strict=True)]
    return {"model_version": version, "score": min(scores, default=1.0), "result": results}


def annotation(entities: Sequence[Entity], interface: Interface) -> dict[str, Any]:
    """Return a task's annotation, whose offsets count code points."""
    labels = interface.labels or {entity.label: entity.label for entity in entities}
    regions = [
        {
            "id": f"e{number}",
            "from_name": interface.control,
            "to_name": interface.target,
            "type": "labels",
            "value": {"start": e.start, "end": e.end, "text": e.text, "labels": [labels[e.label]]},
        }
        for number, e in enumerate(entities)
    ]
    return {"result": regions}


def label_studio_lines(examples: Iterable[Example]) -> Iterator[str]:
    """Yield one JSON array, with a task on each line. A model's entities are its predictions."""
    interface = Interface()
    yield "["
    for number, example in enumerate(examples):
        task: dict[str, Any] = {"data": {interface.field: example.text} | meta_of(example)}
        if example.predicted is None:
            task["annotations"] = [annotation(example.entities, interface)]
        else:
            task["predictions"] = [prediction(example.predicted, interface, "nertagger")]
        yield (",\n" if number else "\n") + to_json(task)
    yield "\n]\n"
