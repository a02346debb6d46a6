"""Paragraphs whose lines were broken to fit a width, as in e-mail and text from PDFs."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from unicodedata import east_asian_width

import regex

from nertagger.errors import UserError
from nertagger.io.files import MAX_LINE

_WIDTHS = range(40, 133)
# Only the start of the input is looked at, so the check takes constant time.
_SAMPLE_TEXTS = 8
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 4000
_SENTENCE_END = regex.compile(r"""[\p{STerm}:][\p{Pe}\p{Pf}"']*$""")

_ENDED_LINE = regex.compile(
    r"""(?r)(?<!\b\p{Lu}\p{Ll}{0,3})\p{STerm}[\p{Pe}\p{Pf}"']{0,3}\s*+"""  # Not `Dr.` or `J.`
)

WRAPPED = (
    "The text looks wrapped, and each line break ends a sentence. Give --newlines space to read "
    "across them, or --newlines break if they are meant."
)


def looks_wrapped(lines: Sequence[str]) -> bool:
    """Whether most of the first lines stop in mid-sentence, where the next word would not fit."""
    lines = [line[: _WIDTHS.stop].rstrip() for line in lines[:_SAMPLE_LINES]]
    pairs = [(line, following) for line, following in pairwise(lines) if line and following]
    if len(pairs) < 2 or not any(map(_SENTENCE_END.search, lines)):
        return False
    # A few lines, such as addresses, may overhang.
    widths = [_width(line) for line, _ in pairs]
    wrap_width = sorted(widths)[len(pairs) * 9 // 10]
    broken = sum(
        width + 1 + len(following.split()[0]) > wrap_width and not _SENTENCE_END.search(line)
        for width, (line, following) in zip(widths, pairs, strict=True)
    )
    return wrap_width in _WIDTHS and broken >= max(2, len(pairs) / 2)


def holds_wrapped(contents: Sequence[object]) -> bool:
    """Whether one of the first few texts looks wrapped."""
    openings = [
        text[:_SAMPLE_CHARACTERS] for text in contents[:_SAMPLE_TEXTS] if isinstance(text, str)
    ]
    return any(looks_wrapped(opening.split("\n")) for opening in openings if "\n" in opening)


def runs_of_open_lines(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each run of lines in which a sentence may cross every break."""
    lines = text.split("\n")
    start = end = 0
    is_run = False
    for line, following in pairwise([*lines, ""]):
        end += len(line) + 1
        if line.strip() and following.strip() and not _ENDED_LINE.match(line):
            is_run = True
            continue
        if is_run:
            yield start, end - 1
        start = end
        is_run = False


def _width(line: str) -> int:
    if line.isascii():
        return len(line)
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in line)


def sections(lines: Iterable[str], size: int) -> Iterator[str]:
    """Yield the lines joined into parts of about that size, cut where no sentence goes on."""
    pending: list[str] = []
    length = 0
    for line in lines:
        pending.append(line)
        length += len(line)
        if length > size and (length > 2 * size or not line.strip() or _ENDED_LINE.match(line)):
            yield "".join(pending)
            pending = []
            length = 0
    if pending:
        yield "".join(pending)


def paragraph_blocks(blocks: Iterable[Sequence[str]], name: str) -> Iterator[list[str]]:
    """Turn blocks of lines into blocks of paragraphs, which empty lines separate.

    The lines before an error are still yielded.
    """
    pending: list[str] = []
    size = 0
    line_number = 0
    try:
        for lines in blocks:
            paragraphs = []
            for line in lines:
                line_number += 1
                if line.strip():
                    pending.append(line)
                    size += len(line) + 1
                elif pending:
                    paragraphs.append("\n".join(pending))
                    pending = []
                    size = 0
            if paragraphs:
                yield paragraphs
            if size > MAX_LINE:
                first_line = line_number - len(pending) + 1
                pending = []
                raise UserError(
                    f"{name}, line {first_line}: the document is over the limit of 16 MB. Part it "
                    "with empty lines."
                )
    except UserError:
        if pending:
            yield ["\n".join(pending)]
        raise
    if pending:
        yield ["\n".join(pending)]
