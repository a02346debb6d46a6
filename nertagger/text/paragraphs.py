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


def _width(line: str) -> int:
    if line.isascii():
        return len(line)
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in line)


def paragraph_blocks(
    blocks: Iterable[Sequence[str]], name: str, *, exact: bool = False
) -> Iterator[list[str]]:
    """Turn blocks of lines into blocks of paragraphs, which empty lines separate.

    With `exact`, the lines have their own line ends and the empty ones are kept, so the paragraphs
    add up to the file. Without it, the lines before an error are still yielded.
    """
    separator = "" if exact else "\n"
    pending: list[str] = []
    size = 0
    line_number = 0
    try:
        for lines in blocks:
            paragraphs = []
            for line in lines:
                line_number += 1
                is_empty = not line.strip()
                if exact or not is_empty:
                    pending.append(line)
                    size += len(line) + len(separator)
                if is_empty and pending:
                    paragraphs.append(separator.join(pending))
                    pending = []
                    size = 0
            if paragraphs:
                yield paragraphs
            if size > MAX_LINE:
                if exact:
                    raise UserError(f"{name}: a document is over the limit of 16 MB. Split it.")
                first_line = line_number - len(pending) + 1
                pending = []
                raise UserError(
                    f"{name}, line {first_line}: the document is over the limit of 16 MB. Part it "
                    "with empty lines."
                )
    except UserError:
        if pending and not exact:
            yield [separator.join(pending)]
        raise
    if pending or exact:
        yield [separator.join(pending)]
