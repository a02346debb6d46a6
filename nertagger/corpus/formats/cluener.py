"""The CLUE benchmark's format: for each type, each mention's offsets, with inclusive ends."""

from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from nertagger.corpus.formats.json_stream import Record, parse
from nertagger.corpus.formats.offsets import Mark, Text, place_marks
from nertagger.corpus.sentence import Passage
from nertagger.corpus.source import Source


class _Record(BaseModel):
    text: Text
    label: dict[Text, dict[Text, list[tuple[int, int]]]]


def read_cluener(records: Iterable[Record], source: Source) -> Iterator[Passage]:
    for fields, place in records:
        record = parse(_Record, fields, place)
        marks = (
            Mark(start=first, end=last + 1, label=label, text=mention)
            for label, mentions in record.label.items()
            for mention, offsets in mentions.items()
            for first, last in offsets
        )
        yield place_marks(record.text, marks, place, source)
