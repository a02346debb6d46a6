"""The attributes of a token that a model can read. Each value is a string.

A saved model's vocabularies hold these strings, so what an attribute returns must never change.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import groupby, pairwise, repeat
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from nertagger.text.characters import code_points, normalize
from nertagger.text.spacing import spacings

_DIGIT = re.compile(r"\d")
_ZEROS = str.maketrans("123456789", "0" * 9)

UNKNOWN = 0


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


_ASCII_KINDS = bytes(ord(_kind(chr(code))) if code < 128 else code for code in range(256))


def words(tokens: Sequence[str]) -> list[str]:
    """The `word` of each, worked out in one string wherever line breaks can part them."""
    joined = "\n".join(tokens).lower()
    joined = joined.translate(_ZEROS) if joined.isascii() else _DIGIT.sub("0", joined)
    parts = joined.split("\n")
    return parts if len(parts) == len(tokens) else list(map(word, tokens))


def shapes(tokens: Sequence[str]) -> list[str]:
    """The `shape` of each. Tokens far outnumber their patterns of letters and digits."""
    joined = "\n".join(tokens).encode(errors="surrogatepass").translate(_ASCII_KINDS)
    patterns: Sequence[str] = joined.decode(errors="surrogatepass").split("\n")
    if len(patterns) != len(tokens):
        patterns = tokens
    known = {pattern: shape(pattern) for pattern in set(patterns)}
    return list(map(known.__getitem__, patterns))


def _affixes(part: slice, tokens: Sequence[str]) -> list[str]:
    return words(list(map(itemgetter(part), tokens)))


def folded(tokens: Sequence[str]) -> Sequence[str]:
    """In NFKC, which gives each letter one width and one way to write its accents."""
    if "".join(tokens).isascii():
        return tokens
    return list(map(partial(normalize, "NFKC"), tokens))


SPACING = "spacing"
"""The only attribute that is read from a token's mark. The others never see the mark."""

# Attributes of the token alone, which are worked out once for each distinct token.
OF_TOKEN: dict[str, Callable[[Sequence[str]], Iterable[str]]] = {
    "token": list,
    "word": words,
    "shape": shapes,
    SPACING: spacings,
    **{f"prefix{n}": partial(_affixes, slice(n)) for n in range(1, 5)},
    **{f"suffix{n}": partial(_affixes, slice(-n, None)) for n in range(1, 5)},
}


def _bigrams(words: Sequence[str]) -> list[str]:
    return list(map(" ".join, pairwise(words)))


# Attributes that look at a token's neighbours. They are given the `word` of each token.
OF_SENTENCE: dict[str, Callable[[Sequence[str]], list[str]]] = {
    "bigram": lambda words: _bigrams([*words, ""]),
    "previous-bigram": lambda words: _bigrams(["", *words]),
}


class Vocabulary:
    """Numbers its entries from 1, and gives `UNKNOWN` for any other string."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.entries = list(entries)
        self._numbers = {entry: number for number, entry in enumerate(self.entries, 1)}

    def plus(self, values: Iterable[str]) -> "Vocabulary":
        """These entries, and after them any new values, commonest first."""
        counts = Counter(value for value in values if value not in self._numbers)
        return Vocabulary([*self.entries, *(value for value, _ in counts.most_common())])

    def __len__(self) -> int:
        return len(self.entries) + 1

    def number(self, values: Iterable[str]) -> NDArray[np.int64]:
        return np.fromiter(map(self._numbers.get, values, repeat(UNKNOWN)), np.int64)

    def number_characters(self, text: str) -> NDArray[np.int64]:
        """`number(text)`, without a step in Python for each character."""
        return self._by_code_point.take(code_points(text), mode="clip")

    @cached_property
    def _by_code_point(self) -> NDArray[np.int64]:
        codes = list(map(ord, self.entries))
        table = np.full(max(codes, default=0) + 2, UNKNOWN, np.int64)
        table[codes] = range(1, len(self))
        return table
