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
    """Return the token in lower case, with every digit as 0."""
    return token.lower() if token.isalpha() else _DIGIT.sub("0", token.lower())


def shape(token: str) -> str:
    """Return the word shape, with runs collapsed: `McCoy-19` is `XxXx-0`."""
    if token.islower() and token.isalpha():
        return "x"
    if token.istitle() and token.isalpha() and token[1:].islower():
        return "Xx"
    return "".join(symbol for symbol, _ in groupby(map(_character_class, token[:32])))[:8]


def _character_class(character: str) -> str:
    if not character.isalpha():
        return "0" if character.isdigit() else character
    if character.isupper():
        return "X"
    return "x" if character.islower() else "c"  # c is for a letter without case.


_ASCII_CLASSES = bytes(
    ord(_character_class(chr(code))) if code < 128 else code for code in range(256)
)


def words(tokens: Sequence[str]) -> list[str]:
    """Return each token's `word`. For speed, tokens are joined, unless one holds a line break."""
    joined = "\n".join(tokens).lower()
    joined = joined.translate(_ZEROS) if joined.isascii() else _DIGIT.sub("0", joined)
    parts = joined.split("\n")
    return parts if len(parts) == len(tokens) else list(map(word, tokens))


def shapes(tokens: Sequence[str]) -> list[str]:
    """Return each token's `shape`, computed once for each pattern of letters and digits."""
    joined = "\n".join(tokens).encode(errors="surrogatepass").translate(_ASCII_CLASSES)
    patterns: Sequence[str] = joined.decode(errors="surrogatepass").split("\n")
    if len(patterns) != len(tokens):
        patterns = tokens
    shape_of = {pattern: shape(pattern) for pattern in set(patterns)}
    return list(map(shape_of.__getitem__, patterns))


def _affixes(part: slice, tokens: Sequence[str]) -> list[str]:
    return words(list(map(itemgetter(part), tokens)))


def folded(tokens: Sequence[str]) -> Sequence[str]:
    """Return the tokens in NFKC, so that a letter has one width and one form of its accents."""
    if "".join(tokens).isascii():
        return tokens
    return list(map(partial(normalize, "NFKC"), tokens))


SPACING = "spacing"
"""The only attribute that is read from a token's spacing mark. The others never see the mark."""

# Attributes of the token alone, which are computed once for each distinct token.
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
    """Maps its entries to ids from 1, and any other string to `UNKNOWN`."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.entries = list(entries)
        self._ids = {entry: number for number, entry in enumerate(self.entries, 1)}

    def plus(self, values: Iterable[str]) -> "Vocabulary":
        """Return a vocabulary with any new values appended, commonest first."""
        counts = Counter(value for value in values if value not in self._ids)
        return Vocabulary([*self.entries, *(value for value, _ in counts.most_common())])

    def __len__(self) -> int:
        return len(self.entries) + 1

    def number(self, values: Iterable[str]) -> NDArray[np.int64]:
        """Return the id of each value."""
        return np.fromiter(map(self._ids.get, values, repeat(UNKNOWN)), np.int64)

    def number_characters(self, text: str) -> NDArray[np.int64]:
        """Return `number(text)`, without a step in Python for each character."""
        return self._by_code_point.take(code_points(text), mode="clip")

    @cached_property
    def _by_code_point(self) -> NDArray[np.int64]:
        codes = list(map(ord, self.entries))
        table = np.full(max(codes, default=0) + 2, UNKNOWN, np.int64)
        table[codes] = range(1, len(self))
        return table
