"""The sentences as the page's script reads them: lists, not records, to keep the page small."""

from collections.abc import Sequence
from typing import Any

from nertagger.corpus.sentence import Sentence
from nertagger.report.cases import Case
from nertagger.text.joining import join_tokens, token_offsets
from nertagger.text.spans import Span


def listing(cases: Sequence[Case], types: Sequence[str]) -> dict[str, Any]:
    """A sentence is [text, file, where in it, matches, stretches of unknown label].

    A match is [kind, gold spans, predicted spans, confidence], and a span [start, end, type].
    Offsets count the code points of that text; files and types go by number.
    """
    files = _numbered([case.example.place.file for case in cases])
    labels = _numbered(types)
    sentences = [_sentence(case, files, labels) for case in cases]
    return {"files": list(files), "types": list(labels), "sentences": sentences}


def _numbered(names: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


def _sentence(case: Case, files: dict[str, int], labels: dict[str, int]) -> list[Any]:
    example, place = case.example, case.example.place
    where = str(place).removeprefix(f"{place.file}, ")
    if isinstance(example, Sentence):
        text, (starts, ends) = join_tokens(example.tokens), token_offsets(example.tokens)
        unknown = [(starts[token], ends[token]) for token in example.unknown]
    else:
        text, unknown = example.content[case.start : case.end].rstrip(), []
        if case.start:
            where += f", offset {case.start}"

    def located(span: Span) -> tuple[int, int, int]:
        if isinstance(example, Sentence):
            return starts[span.start], ends[span.end - 1], labels[span.label]
        return span.start - case.start, span.end - case.start, labels[span.label]

    matches = [
        (match.kind, *([*map(located, side)] for side in match), round(case.confidence(match), 5))
        for match in case.matches
    ]
    return [text, files[place.file], where, matches, unknown]
