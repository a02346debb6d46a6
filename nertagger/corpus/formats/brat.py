"""brat's standoff format: a text in a .txt file, and its spans in the .ann file beside it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nertagger.corpus.example import Example, Location
from nertagger.corpus.findings import Kind, Severity, Source
from nertagger.corpus.formats.offsets import without_spaces
from nertagger.corpus.passages import make_passage
from nertagger.errors import UserError, quote
from nertagger.io.files import read_lines, read_text
from nertagger.text.spans import Span

NOT_ENTITIES = Kind(
    "not-entities",
    Severity.NOTE,
    "Events, their triggers, relations and notes",
    "They are skipped.",
)
DISCONTINUOUS = Kind(
    "discontinuous", Severity.WARNING, "Spans in several parts", "Each part becomes an entity."
)

_PART = r"\d{1,12}\s++\d{1,12}"
# A type may hold spaces only between two tabs.
_SPAN = re.compile(rf"(T\S*+)\s++(\S++|[^\t]++)\s++((?:{_PART};\s*+)*{_PART})(?:\s(.*))?", re.S)
_ID = re.compile(r"(?:[TREAMN#]\d+|\*)\t")
_OTHER = re.compile(r"(?:[REAMN#]\d*|\*)\S*\s+(\S+).*", re.S)


class _Annotation(NamedTuple):
    label: str
    parts: list[tuple[int, int]]
    text: str
    location: Location

    def covered_text(self, text: str) -> str:
        return " ".join(text[start:end] for start, end in self.parts)

    def matches(self, text: str) -> bool:
        inside = all(start <= end <= len(text) for start, end in self.parts)
        return inside and without_spaces(self.covered_text(text)) == without_spaces(self.text)


def is_brat(source: Source) -> bool:
    return is_annotations(source.path)


def is_annotations(path: Path) -> bool:
    return path.suffix.lower() == ".ann"


def annotations_of(path: Path) -> Path | None:
    """Return the .ann file beside a .txt file, if there is one."""
    return _beside(path, ".ann") if path.suffix.lower() == ".txt" else None


def text_of(annotations: Path) -> Path:
    return _beside(annotations, ".txt") or annotations.with_suffix(".txt")


def _beside(path: Path, suffix: str) -> Path | None:
    return next(filter(Path.is_file, map(path.with_suffix, (suffix, suffix.upper()))), None)


def read_brat(source: Source) -> tuple[list[Example], str]:
    """Return the one example of an .ann file and its text, and the format's name."""
    annotations = _annotations(source)
    saved = read_text(text_of(source.path), source.options.encoding)
    # brat counts a byte-order mark and both halves of CRLF, but either may have come or gone
    # since. The spans' own text shows which.
    plain = saved.replace("\r\n", "\n")
    texts = [
        mark + text for text in (saved, plain, plain.replace("\n", "\r\n")) for mark in ("", " ")
    ]
    text = max(texts, key=lambda text: sum(annotation.matches(text) for annotation in annotations))
    spans = [
        (span, annotation.location)
        for annotation in annotations
        for span in _spans(annotation, text, source)
    ]
    origin = Location(str(text_of(Path(source.at(1).file))), 1)
    passage = make_passage(text, spans, origin, source.findings, source.options.nested)
    return [passage.replace(verbatim=True)], "brat"


def _joined_lines(source: Source) -> Iterator[tuple[int, str]]:
    """Yield each entry with its line number. A span's text may run on over several lines."""
    entries: list[tuple[int, list[str]]] = []
    missing = 0  # How many characters the last span has beyond those that are quoted so far.
    for number, line in read_lines(source.path, source.options.encoding):
        match = _SPAN.fullmatch(line)
        if not match and not _ID.match(line) and len(line.strip()) < missing:
            entries[-1][1].append(line)
            missing -= len(line.strip())
            continue
        entries.append((number, [line]))
        missing = 0
        if match:
            length = sum(end - start for start, end in _parts(match[3]))
            missing = length - len((match[4] or "").strip())
    return ((number, "\n".join(lines)) for number, lines in entries)


def _parts(offsets: str) -> list[tuple[int, int]]:
    return [(int(start), int(end)) for start, end in map(str.split, offsets.split(";"))]


def _annotations(source: Source) -> list[_Annotation]:
    annotations = []
    triggers = set()
    for number, line in _joined_lines(source):
        if match := _SPAN.fullmatch(line):
            annotation = _Annotation(match[2], _parts(match[3]), match[4] or "", source.at(number))
            annotations.append((match[1], annotation))
        elif match := _OTHER.fullmatch(line):
            if line[0] == "E":
                triggers.add(match[1].rpartition(":")[2])
            source.findings.add(NOT_ENTITIES, source.at(number), quote(line))
        elif line.strip():
            raise UserError(
                f"{source.at(number)}: {quote(line)} is not a brat annotation. Expected an id, a "
                "tab, `PER 0 3`, a tab and the text."
            )
    return [annotation for name, annotation in annotations if name not in triggers]


def _spans(annotation: _Annotation, text: str, source: Source) -> Iterator[Span]:
    label, parts, quoted, location = annotation
    if not annotation.matches(text):
        raise UserError(
            f"{location}: the span should be {quote(quoted)}, but the text there is "
            f"{quote(annotation.covered_text(text))}. Was the text changed after it was labelled?"
        )
    # brat cuts a span at a line break. Such parts are one entity.
    start, end = parts[0]
    for next_start, next_end in parts[1:]:
        if next_start < end or text[end:next_start].strip():
            source.findings.add(DISCONTINUOUS, location, quote(quoted))
            yield Span(start, end, label)
            start = next_start
        end = next_end
    yield Span(start, end, label)
