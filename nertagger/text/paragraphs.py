"""Text whose lines were broken to fit a width, as in e-mail and text from PDFs."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from unicodedata import east_asian_width

import regex

from nertagger.errors import UserError
from nertagger.io.files import MAX_LINE

_WIDTHS = range(40, 133)
# Only so much is looked at.
_TEXTS, _LINES, _CHARACTERS = 8, 200, 4000
_FINISHED = regex.compile(r"""[\p{STerm}:][\p{Pe}\p{Pf}"']*$""")


def looks_wrapped(lines: Sequence[str]) -> bool:
    """Whether most of the first lines stop in mid-sentence, where the next word would not fit."""
    lines = [line[: _WIDTHS.stop].rstrip() for line in lines[:_LINES]]
    pairs = [(line, following) for line, following in pairwise(lines) if line and following]
    if len(pairs) < 2 or not any(map(_FINISHED.search, lines)):
        return False
    # A few lines, such as addresses, may overhang.
    widths = [_width(line) for line, _ in pairs]
    width = sorted(widths)[len(pairs) * 9 // 10]
    broken = sum(
        own + 1 + len(following.split()[0]) > width and not _FINISHED.search(line)
        for own, (line, following) in zip(widths, pairs, strict=True)
    )
    return width in _WIDTHS and broken >= max(2, len(pairs) / 2)


def _width(line: str) -> int:
    if line.isascii():
        return len(line)
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in line)


def holds_wrapped(contents: Sequence[object]) -> bool:
    """Whether one of the first few texts looks wrapped. The cost does not grow with them."""
    openings = [text[:_CHARACTERS] for text in contents[:_TEXTS] if isinstance(text, str)]
    return any(looks_wrapped(opening.split("\n")) for opening in openings if "\n" in opening)


def paragraph_blocks(blocks: Iterable[Sequence[str]], name: str) -> Iterator[list[str]]:
    """Blocks of lines as blocks of the texts that empty lines part.

    If the lines end in an error, all that came before it is yielded first.
    """
    pending: list[str] = []
    size = number = 0
    try:
        for lines in blocks:
            paragraphs = []
            for line in lines:
                number += 1
                if line.strip():
                    pending.append(line)
                    size += len(line) + 1
                elif pending:
                    paragraphs.append("\n".join(pending))
                    pending, size = [], 0
            if paragraphs:
                yield paragraphs
            if size > MAX_LINE:
                first, pending = number - len(pending) + 1, []
                raise UserError(
                    f"{name}, line {first}: the document is over the limit of 16 MB. Part it with "
                    "empty lines."
                )
    except UserError:
        if pending:
            yield ["\n".join(pending)]
        raise
    if pending:
        yield ["\n".join(pending)]
