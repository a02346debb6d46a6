"""From tokens back to text."""

from collections.abc import Sequence
from itertools import accumulate

import regex

from nertagger.text.characters import UNSPACED
from nertagger.text.spacing import JOINED, NEW_LINE

_WIDE = regex.compile(rf"{UNSPACED.pattern}|[\u3000-\u303f\uff00-\uffef]")


def gaps(tokens: Sequence[str]) -> list[str]:
    """What stands before each token in a text: a space, or nothing in scripts that have none."""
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


def token_offsets(tokens: Sequence[str]) -> tuple[list[int], list[int]]:
    """Where each token starts and ends in `join_tokens(tokens)`."""
    ends = list(
        accumulate(len(gap + token) for gap, token in zip(gaps(tokens), tokens, strict=True))
    )
    return [end - len(token) for end, token in zip(ends, tokens, strict=True)], ends


def bare(content: Sequence[str]) -> str:
    """What is the same in a text whatever its tokenisation, letter case or punctuation."""
    return "".join(filter(str.isalnum, "".join(content).casefold()))
