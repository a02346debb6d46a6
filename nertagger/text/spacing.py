"""What stands before a token in its text, for a tokenizer that cuts inside words.

A token that follows a space is as it is written. Any other begins with a mark, as WordPiece's
pieces begin with `##`. The marks are white space, so no token of a text begins with one by itself.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import regex

from nertagger.text.characters import UNSPACED

JOINED = "\x1f"
"""It carries on a word, as `years` does in `45years`."""
NEW_LINE = "\x1e"
"""It begins a line, but no sentence."""

_MARKS = JOINED + NEW_LINE
_NAMES = {JOINED: "joined", NEW_LINE: "line"}

_PUNCTUATION = r"[\p{P}\p{S}]"
SPACE_AT_PUNCTUATION = regex.compile(rf"(?<={_PUNCTUATION})\s+|(?<!\s)\s++(?={_PUNCTUATION})")
"""White space that one tokenizer or writer puts in and another does not, as in `L - dopa`."""

_WIDE = regex.compile(rf"{UNSPACED.pattern}|[\u3000-\u303f\uff00-\uffef]")


def mark_joined(pieces: Sequence[str]) -> list[str]:
    """Return the pieces of a word, with a mark on each that continues it.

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
    """Return the token's mark of spacing, or an empty string."""
    return token[0] if token[:1] in _NAMES else ""


def spacings(tokens: Iterable[str]) -> list[str]:
    """Return `space`, `joined` or `line` for each token."""
    return [_NAMES.get(token[:1], "space") for token in tokens]


def gaps(tokens: Sequence[str]) -> list[str]:
    """Return what stands before each token in a text: a space, or nothing in unspaced scripts."""
    spaces = ["", *[" "] * (len(tokens) - 1)][: len(tokens)]
    joined = "".join(tokens)
    if joined.isascii() or not _WIDE.search(joined):
        return spaces
    if all(len(token) == 1 for token in tokens):
        return [""] * len(tokens)
    for index in range(1, len(tokens)):
        left, right = tokens[index - 1][-1:], tokens[index][:1]
        if left and right and (_WIDE.match(left) or _WIDE.match(right)):
            spaces[index] = ""
    return spaces


def join_tokens(tokens: Sequence[str]) -> str:
    text = " ".join(tokens)
    return text if text.isascii() else "".join(map(str.__add__, gaps(tokens), tokens))


def written(tokens: Sequence[str]) -> str:
    """Return a model's tokens as text for a message, without their marks of spacing."""
    return join_tokens(tokens).replace(f" {JOINED}", "").replace(JOINED, "").replace(NEW_LINE, "")


def spaced_text(tokens: Sequence[str]) -> tuple[str, list[int], list[int]]:
    """Return a text that has a model's tokens with their spacing, and their starts and ends."""
    forms = unmarked(tokens)
    by_mark = {JOINED: "", NEW_LINE: "\n"}
    pairs = zip(tokens, gaps(forms), strict=True)
    spaces = [by_mark.get(mark_of(token), gap) for token, gap in pairs]
    return "".join(map(str.__add__, spaces, forms)), *_offsets(spaces, forms)


def token_offsets(tokens: Sequence[str]) -> tuple[list[int], list[int]]:
    """Return where each token starts and ends in `join_tokens(tokens)`."""
    return _offsets(gaps(tokens), tokens)


def _offsets(spaces: Sequence[str], tokens: Sequence[str]) -> tuple[list[int], list[int]]:
    widths = (len(space + token) for space, token in zip(spaces, tokens, strict=True))
    ends = list(accumulate(widths))
    starts = [end - len(token) for end, token in zip(ends, tokens, strict=True)]
    return starts, ends


def tight(text: str) -> str:
    """Return the text without any white space at its punctuation."""
    return SPACE_AT_PUNCTUATION.sub("", text)


def dedup_key(content: Sequence[str]) -> str:
    """Return the casefolded letters and digits, for detecting duplicate texts."""
    return "".join(filter(str.isalnum, "".join(content).casefold()))
