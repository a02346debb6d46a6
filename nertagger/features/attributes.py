"""The attributes of a token that a model can read. Each value is a string.

A saved model's vocabularies hold these strings, so what an attribute returns must never change.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby, pairwise

_DIGIT = re.compile(r"\d")


def word(token: str) -> str:
    """In lower case, with every digit as 0."""
    return token.lower() if token.isalpha() else _DIGIT.sub("0", token.lower())


def shape(token: str) -> str:
    """The runs of capitals, small letters and digits: `McCoy-19` is `XxXx-0`."""
    if token.islower() and token.isalpha():
        return "x"
    if token.istitle() and token.isalpha() and token[1:].islower():
        return "Xx"
    return "".join(kind for kind, _ in groupby(map(_kind, token[:32])))[:8]


def _kind(character: str) -> str:
    if character.isalpha():
        return "X" if character.isupper() else "x" if character.islower() else "c"
    return "0" if character.isdigit() else character


def _affix(part: slice, token: str) -> str:
    return word(token[part])


# Attributes of the token alone, which are worked out once for each distinct token.
OF_TOKEN: dict[str, Callable[[str], str]] = {
    "token": str,
    "word": word,
    "shape": shape,
    **{f"prefix{n}": partial(_affix, slice(n)) for n in range(1, 5)},
    **{f"suffix{n}": partial(_affix, slice(-n, None)) for n in range(1, 5)},
}


def _bigrams(words: Sequence[str]) -> list[str]:
    return [f"{a} {b}" for a, b in pairwise(words)]


# Attributes that look at a token's neighbours. They are given the `word` of each token.
OF_SENTENCE: dict[str, Callable[[Sequence[str]], list[str]]] = {
    "bigram": lambda words: _bigrams([*words, ""]),
    "previous-bigram": lambda words: _bigrams(["", *words]),
}
