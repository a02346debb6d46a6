"""What Prodigy's `db-out` writes."""

from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import BaseModel, Field

from nertagger.corpus.findings import Kind, Severity
from nertagger.corpus.formats.json_stream import Record, parse
from nertagger.corpus.formats.offsets import Mark, Text, place_marks
from nertagger.corpus.merging import version_of
from nertagger.corpus.sentence import Passage
from nertagger.corpus.source import Source

NOT_ACCEPTED = Kind(
    "not-accepted", Severity.NOTE, "Records or spans that were not accepted", "They are left out."
)
BINARY = Kind(
    "binary-answers",
    Severity.SERIOUS,
    "Yes-or-no answers about single spans",
    "The rest of such a text may hold entities too. Train with data.unlabelled: unknown.",
)

Answer = Literal["accept", "reject", "ignore"]


class _Span(Mark):
    answer: Answer = "accept"


class _Task(BaseModel):
    text: Text
    spans: list[_Span] | None = None
    answer: Answer = "accept"
    view: str | None = Field(None, alias="_view_id")


def read_prodigy(records: Iterable[Record], source: Source) -> Iterator[Passage]:
    for fields, place in records:
        task = parse(_Task, fields, place)
        spans = task.spans or []
        for answer in (task.answer, *(span.answer for span in spans)):
            if answer != "accept":
                source.findings.add(NOT_ACCEPTED, place, f"the answer is {answer}")
        if task.answer == "accept":
            if task.view == "ner":
                source.findings.add(BINARY, place, "its _view_id is ner, not ner_manual")
            accepted = (span for span in spans if span.answer == "accept")
            passage = place_marks(task.text, accepted, place, source)
            # Scripts write `spans` too, and a text that they repeat is another example.
            if fields.keys() & {"answer", "_input_hash"}:
                passage = version_of(passage, ("prodigy", source.repeat))
            yield passage
