"""Spans as annotation tools write them, and their offsets, which tools count in two ways."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from typing import Annotated

from pydantic import AliasChoices, BaseModel, Field, StringConstraints

from nertagger.corpus.findings import Kind, Severity
from nertagger.corpus.passages import make_passage
from nertagger.corpus.sentence import Passage, Place
from nertagger.corpus.source import Source
from nertagger.errors import UserError, quote
from nertagger.text.spans import Span
from nertagger.text.tokenizer import UNSPACED

UTF16 = Kind(
    "utf-16-offsets",
    Severity.NOTE,
    "Spans whose offsets are read as UTF-16 units, in which an emoji counts twice",
    "Browser tools count so. If a script wrote code points, give --format records.",
)
CODE_POINTS = Kind(
    "code-point-offsets",
    Severity.WARNING,
    "Spans that fit their words only if an emoji counts once, but were read as if it counts twice",
    "If a script wrote this file, give --format records.",
)

# The constraint makes pydantic refuse half of a surrogate pair, which no file could hold.
Text = Annotated[str, StringConstraints(min_length=0)]
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")


class Mark(BaseModel):
    start: int = Field(validation_alias=AliasChoices("start", "start_offset"))
    end: int = Field(validation_alias=AliasChoices("end", "end_offset"))
    label: Text
    text: str | None = None

    def agrees(self, text: str, start: int, end: int) -> bool:
        """Tools trim a span's text, and write its line breaks as spaces or as a literal `\\n`."""
        if not 0 <= start <= end <= len(text):
            return False
        return self.text is None or _squeezed(self.text) == _squeezed(text[start:end])


def place_marks(
    text: str, marks: Iterable[Mark], place: Place, source: Source, utf16: bool = False
) -> Passage:
    """`utf16` says how offsets count, but a span's own text has the last word."""
    # Where the second unit of each two-unit character lies.
    halves = [match.end() + n for n, match in enumerate(_TWO_UNITS.finditer(text))]
    spans, findings = [], source.findings
    for mark in marks:
        given = mark.start, mark.end
        converted = _code_point(mark.start, halves), _code_point(mark.end, halves)
        readings = [converted, given] if utf16 else [given, converted]
        readings = readings[: 1 if mark.text is None else 2]
        found = next((reading for reading in readings if mark.agrees(text, *reading)), None)
        if found is None:
            raise _misplaced(text, mark, place, split=-1 in readings[0] and min(given) >= 0)
        if found != given:
            read = quote(text[found[0] : found[1]])
            if mark.text is None and _is_neat(text, *given) and not _is_neat(text, *found):
                findings.add(
                    CODE_POINTS, place, f"{read}, not {quote(text[mark.start : mark.end])}"
                )
            else:
                findings.add(UTF16, place, read)
        spans.append((Span(*found, mark.label), place))
    return make_passage(text, spans, place, findings, source.options.nested)


def _code_point(unit: int, halves: list[int]) -> int:
    """-1 for an offset in the middle of a character."""
    before = bisect_left(halves, unit)
    return -1 if halves[before : before + 1] == [unit] else unit - before


def _is_neat(text: str, start: int, end: int) -> bool:
    """Whether a span has a letter or digit at each end, and cuts no word."""
    if not (start < end <= len(text) and (text[start] + text[end - 1]).isalnum()):
        return False
    pairs = (text[edge - 1 : edge + 1] for edge in (start, end) if 0 < edge < len(text))
    return not any(pair.isalnum() and not UNSPACED.search(pair) for pair in pairs)


def _squeezed(text: str) -> str:
    return "".join(text.replace("\\n", "").split())


def _misplaced(text: str, mark: Mark, place: Place, split: bool) -> UserError:
    if split:
        fault = "cuts an emoji in half as UTF-16. If it counts code points, give --format records."
    elif mark.text is not None and 0 <= mark.start <= mark.end <= len(text):
        fault = (
            f"should be {quote(mark.text)}, but the text there is "
            f"{quote(text[mark.start : mark.end])}. Was the text changed after it was labelled?"
        )
    else:
        fault = f"does not fit its text of {len(text):,} characters. Mend its offsets."
    return UserError(f"{place}: the span from {mark.start} to {mark.end} {fault}")
