"""Text whose lines were broken to fit a width, as in e-mail and text from PDFs."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import regex

from nertagger.errors import UserError
from nertagger.files import MAX_LINE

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
    width = sorted(len(line) for line, _ in pairs)[len(pairs) * 9 // 10]
    broken = sum(
        len(line) + 1 + len(following.split()[0]) > width and not _FINISHED.search(line)
        for line, following in pairs
    )
    return width in _WIDTHS and broken >= max(2, len(pairs) / 2)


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
