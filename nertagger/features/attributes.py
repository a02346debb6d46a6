"""The attributes of a token that a model can read. Each value is a string.

A saved model holds the hashes of these strings, so what an attribute returns must never change.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import count, groupby, pairwise, repeat
from operator import itemgetter
from zlib import crc32

import numpy as np

from nertagger import kernels
from nertagger.kernels.arrays import Integers, Keys
from nertagger.kernels.hashing import salted_hash
from nertagger.text.batch import edges_of
from nertagger.text.characters import code_points, normalize
from nertagger.text.spacing import spacings

_DIGIT = re.compile(r"\d")
_ZEROS = str.maketrans("123456789", "0" * 9)

UNKNOWN = 0
_NO_KEYS = np.empty(0, np.uint64)
_FIXED_SALT = 2**63  # With 0, a string's leading NULs would leave no trace.
_LONGEST_REMEMBERED = 40


def word(token: str) -> str:
    """Return the token in lower case, with every digit as 0."""
    lower = token.lower()
    return lower.translate(_ZEROS) if lower.isascii() else _DIGIT.sub("0", lower)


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
    parts = word("\n".join(tokens)).split("\n")
    return parts if len(parts) == len(tokens) else list(map(word, tokens))


def shapes(tokens: Sequence[str]) -> list[str]:
    """Return each token's `shape`, computed once for each pattern of letters and digits."""
    joined = "\n".join(tokens).encode(errors="surrogatepass").translate(_ASCII_CLASSES)
    patterns: Sequence[str] = joined.decode(errors="surrogatepass").split("\n")
    if len(patterns) != len(tokens):
        patterns = tokens
    shape_of = {pattern: shape(pattern) for pattern in set(patterns)}
    return list(map(shape_of.__getitem__, patterns))


def _affixes(size: int, tokens: Sequence[str]) -> list[str]:
    part = slice(size) if size > 0 else slice(size, None)
    return words(list(map(itemgetter(part), tokens)))


def folded(tokens: Sequence[str]) -> Sequence[str]:
    """Return the tokens in NFKC, so that a letter has one width and one form of its accents."""
    if "".join(tokens).isascii():
        return tokens
    return list(map(partial(normalize, "NFKC"), tokens))


SPACING = "spacing"
"""The only attribute that is read from a token's spacing mark. The others never see the mark."""

SLICES = {
    "word": 0,
    **{f"prefix{size}": size for size in range(1, 5)},
    **{f"suffix{size}": -size for size in range(1, 5)},
}
"""The attributes that are the `word` of a slice: so many first characters, minus last, or all."""

# Attributes of the token alone, which are computed once for each distinct token.
OF_TOKEN: dict[str, Callable[[Sequence[str]], Iterable[str]]] = {
    "token": list,
    "word": words,
    "shape": shapes,
    SPACING: spacings,
    **{name: partial(_affixes, size) for name, size in SLICES.items() if size},
}


def _bigrams(words: Sequence[str]) -> list[str]:
    return list(map(" ".join, pairwise(words)))


# Attributes that look at a token's neighbours. They are given the `word` of each token.
OF_SENTENCE: dict[str, Callable[[Sequence[str]], list[str]]] = {
    "bigram": lambda words: _bigrams([*words, ""]),
    "previous-bigram": lambda words: _bigrams(["", *words]),
}


class Vocabulary:
    """Maps its values to ids from 1, and any other string to `UNKNOWN`.

    The first ids are those of `keys`: values that are known only by their `salted_hash`, as in a
    saved model. The ids of the `entries`, which are in clear, come after them.
    """

    def __init__(
        self, entries: Iterable[str] = (), keys: Keys = _NO_KEYS, salt: int | None = None
    ) -> None:
        self.entries = list(entries)
        self.keys = keys
        self.salt = salt

    def __len__(self) -> int:
        return len(self.keys) + len(self.entries) + 1

    def __contains__(self, value: str) -> bool:
        return self._id_of(value) != UNKNOWN

    def plus(self, values: Iterable[str]) -> "Vocabulary":
        """Return a vocabulary with any new values appended, commonest first.

        Ties go by a checksum. In the order of the text, the saved list would spell passages of it.
        """
        counts = Counter(values)
        new = [value for value in counts if value not in self]
        new.sort(key=lambda value: (-counts[value], crc32(value.encode(errors="surrogatepass"))))
        return Vocabulary([*self.entries, *new], self.keys, self.salt)

    def hashed(self, salt: int) -> "Vocabulary":
        """Return the same vocabulary with nothing in clear. Any keys must have this salt."""
        assert self.salt in (None, salt)
        return Vocabulary(keys=np.append(self.keys, _hashes(self.entries, salt)), salt=salt)

    def hashed_like(self, other: "Vocabulary") -> "Vocabulary":
        """Return it hashed with the other's salt, or with a fixed one if that has none."""
        return self.hashed(_FIXED_SALT if other.salt is None else other.salt)

    def number(self, values: Iterable[str]) -> Integers:
        """Return the id of each value."""
        if len(self.keys):
            return np.fromiter(map(self._id_of, values), np.int64)
        return np.fromiter(map(self._ids.get, values, repeat(UNKNOWN)), np.int64)

    def number_characters(self, text: str) -> Integers:
        """Return `number(text)` of entries in clear, without a step in Python for each one."""
        return self._by_code_point.take(code_points(text), mode="clip")

    def _id_of(self, value: str) -> int:
        if value in self._ids or not len(self.keys):
            return self._ids.get(value, UNKNOWN)
        assert self.salt is not None
        hash_of = _remembered_hash if len(value) <= _LONGEST_REMEMBERED else salted_hash
        return self._ids_by_key.get(hash_of(value, self.salt), UNKNOWN)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return dict(zip(self.entries, count(len(self.keys) + 1)))

    @cached_property
    def _ids_by_key(self) -> dict[int, int]:
        return dict(zip(self.keys.tolist(), count(1)))

    @cached_property
    def _by_code_point(self) -> Integers:
        codes = list(map(ord, self.entries))
        table = np.full(max(codes, default=0) + 2, UNKNOWN, np.int64)
        table[codes] = range(1, len(self))
        return table


_remembered_hash = lru_cache(2**17)(salted_hash)


def _hashes(strings: Sequence[str], salt: int) -> Keys:
    if not (strings and kernels.compiles()):
        return np.array([salted_hash(string, salt) for string in strings], np.uint64)
    from nertagger.kernels.keys import hashes

    edges = edges_of(strings)
    return hashes(code_points("".join(strings)), edges[:-1], edges[1:], salt)
