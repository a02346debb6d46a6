"""The sentences as the page's script reads them: lists, not records, to keep the page small."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from nertagger.corpus.sentence import Passage, Sentence
from nertagger.report.cases import Case
from nertagger.text.joining import join_tokens, token_offsets
from nertagger.text.spans import Span


def listing(cases: Sequence[Case], types: Sequence[str]) -> dict[str, Any]:
    """A sentence is [text, file, where in it, matches, stretches of unknown label].

    A match is [kind, gold spans, predicted spans, confidence], and a span [start, end, type].
    Offsets count the code points of that text; files and types go by number.
    """
    where = list(places(cases))
    files, labels = _numbered([file for file, _ in where]), _numbered(types)
    sentences = [
        _sentence(case, files[file], place, labels)
        for case, (file, place) in zip(cases, where, strict=True)
    ]
    return {"files": list(files), "types": list(labels), "sentences": sentences}


def places(cases: Sequence[Case]) -> Iterator[tuple[str, str]]:
    """Each one's file, and where it is in that."""
    for _, group in groupby(cases, lambda case: id(case.example)):
        own = list(group)
        example, starts = own[0].example, [case.start for case in own]
        if isinstance(example, Passage) and example.verbatim:
            yield from ((place.file, f"line {place.line}") for place in example.places(starts))
        else:
            file = example.place.file
            where = str(example.place).removeprefix(f"{file}, ")
            yield from ((file, f"{where}, offset {start}" if start else where) for start in starts)


def _numbered(names: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


def _sentence(case: Case, file: int, where: str, labels: dict[str, int]) -> list[Any]:
    example = case.example
    if isinstance(example, Sentence):
        text, (starts, ends) = join_tokens(example.tokens), token_offsets(example.tokens)
        unknown = [(starts[token], ends[token]) for token in example.unknown]
    else:
        text, unknown = example.content[case.start : case.end].rstrip(), []

    def located(span: Span) -> tuple[int, int, int]:
        if isinstance(example, Sentence):
            return starts[span.start], ends[span.end - 1], labels[span.label]
        return span.start - case.start, span.end - case.start, labels[span.label]

    matches = [
        (match.kind, *([*map(located, side)] for side in match), round(case.confidence(match), 5))
        for match in case.matches
    ]
    return [text, file, where, matches, unknown]
