"""What stands before a token in its text, for a tokenizer that cuts inside words.

A token that follows a space is as it is written. Any other begins with a mark, as WordPiece's
pieces begin with `##`. The marks are white space, so no token of a text begins with one by itself.
"""

from collections.abc import Iterable, Sequence

JOINED = "\x1f"
"""It carries on a word, as `years` does in `45years`."""
NEW_LINE = "\x1e"
"""It begins a line, but no sentence."""

_MARKS = JOINED + NEW_LINE
_NAMES = {JOINED: "joined", NEW_LINE: "line"}


def mark_joined(pieces: Sequence[str]) -> list[str]:
    """Mark the pieces that carry on a word.

    Punctuation before and after the word has no mark, so `Oslo,` is read as `Oslo ,` is.
    """
    first = 0
    stop = len(pieces)
    while first < stop and not pieces[first][:1].isalnum():
        first += 1
    while first < stop - 1 and not pieces[stop - 1][:1].isalnum():
        stop -= 1
    inner = [JOINED + piece for piece in pieces[first + 1 : stop]]
    return [*pieces[: first + 1], *inner, *pieces[stop:]]


def unmarked(tokens: Iterable[str]) -> list[str]:
    return [token.lstrip(_MARKS) for token in tokens]


def mark_of(token: str) -> str:
    return token[0] if token[:1] in _NAMES else ""


def spacings(tokens: Iterable[str]) -> list[str]:
    """Return `space`, `joined` or `line` for each token."""
    return [_NAMES.get(token[:1], "space") for token in tokens]
