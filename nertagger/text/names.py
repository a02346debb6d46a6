"""Finding any of a million names in a text, in a time that hardly depends on their number.

A run of whole words is hashed by a polynomial over its characters. All runs grow at once, a word at
a time, while a table of hashes says that some name begins so. The few that it takes for whole names
are compared with the names themselves.
"""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from nertagger.text.characters import UNSPACED, Classifier

MAX_NAME = 200
"""In characters."""

_WINDOW, _MARGIN, _NAMES_AT_ONCE = 2**16, 5 * MAX_NAME, 2**14
_BASE = 0x9E3779B97F4A7C15
_POWERS, _INVERSES = (
    np.full(_WINDOW + _MARGIN, base, np.uint64).cumprod() for base in (_BASE, pow(_BASE, -1, 2**64))
)
_SPACE, _IN_WORD, _ALONE = 1, 2, 3
_WHOLE, _BEGUN = 1, 2


def _class_of(character: str) -> int:
    if character.isspace():
        return _SPACE
    in_word = character.isalnum() or unicodedata.category(character)[0] == "M"
    return _IN_WORD if in_word and not UNSPACED.match(character) else _ALONE


_classes = Classifier(_class_of)


class Names:
    """A name matches whole words, in its own letter case, whatever white space parts them."""

    def __init__(self, names: Sequence[str]) -> None:
        """Each has single spaces between its words, and none around them."""
        self._names, bits = names, min(len(names).bit_length() + 6, 26)
        self._shift, self._possible = np.uint64(64 - bits), np.zeros(2**bits, np.uint8)
        parts = []
        for start in range(0, len(names), _NAMES_AT_ONCE):
            whole, begun = _hashes(names[start : start + _NAMES_AT_ONCE])
            self._possible[whole >> self._shift] |= _WHOLE
            self._possible[begun >> self._shift] |= _BEGUN
            parts.append(whole)
        hashes = np.concatenate(parts)
        self._order = hashes.argsort(kind="stable")
        self._hashes = hashes[self._order]

    def find(self, text: str) -> Iterator[tuple[int, int, int]]:
        """The start, the end and the number of every match, in no order."""
        for offset in range(0, len(text), _WINDOW):
            part = text[offset : offset + _WINDOW + _MARGIN]
            for start, end, rank in self._candidates(part, text[max(offset - 1, 0) : offset]):
                words, own = " ".join(part[start:end].split()), self._hashes[rank]
                while start < _WINDOW and rank < len(self._hashes) and self._hashes[rank] == own:
                    if self._names[number := self._order[rank]] == words:
                        yield offset + start, offset + end, int(number)
                    rank += 1

    def _candidates(self, text: str, before: str) -> Iterator[tuple[int, int, int]]:
        """Runs that have a name's hash, each with that hash's first rank."""
        places, edges = _words(text, before)
        sums = _sums(_codes(text)[places] * _POWERS[: len(places)])[edges]
        inverses = _INVERSES[edges[:-1]] * _POWERS[0]
        growing, words = np.arange(len(edges) - 1), 1
        while len(growing) and words <= MAX_NAME:
            hashes = (sums[growing + words] - sums[growing]) * inverses[growing]
            possible = self._possible[hashes >> self._shift]
            whole = np.flatnonzero(possible & _WHOLE)
            ranks = self._hashes.searchsorted(hashes[whole]).clip(0, len(self._hashes) - 1)
            known = self._hashes[ranks] == hashes[whole]
            firsts = growing[whole[known]]
            starts, ends = places[edges[firsts]], places[edges[firsts + words] - 1] + 1
            yield from zip(starts.tolist(), ends.tolist(), ranks[known].tolist(), strict=True)
            words += 1
            growing = growing[(possible & _BEGUN > 0) & (growing + words < len(edges))]


def _words(text: str, before: str = "") -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The places of all but white space, and the edges of the words among those places."""
    classes = _classes((before or " ") + text)
    places = np.flatnonzero(classes[1:] != _SPACE)
    joined = ((classes[1:] == _IN_WORD) & (classes[:-1] == _IN_WORD))[places]
    return places, np.append(np.flatnonzero(~joined), len(places))


def _hashes(names: Sequence[str]) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Of the names, and of each one's first word, first two words, and so on short of all."""
    places, edges = _words(text := " ".join(names))
    lengths = np.fromiter((len(name) - name.count(" ") for name in names), np.int64)
    stops = lengths.cumsum()
    firsts = (stops - lengths).repeat(lengths)
    sums = _sums(_codes(text)[places] * _POWERS[np.arange(len(places)) - firsts])
    inner = np.setdiff1d(edges[1:], stops, assume_unique=True)
    return sums[stops] - sums[stops - lengths], sums[inner] - sums[firsts[inner]]


def _sums(terms: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return np.append(np.uint64(0), terms.cumsum())


def _codes(text: str) -> NDArray[np.uint64]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.uint64) + 1
