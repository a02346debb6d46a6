"""Finding any of a million names in a text, in a time that hardly depends on their number.

Every run of whole words is hashed at once, by a polynomial over its characters. A table of bits
rules out nearly all runs, and the few that are left are compared with the names themselves.
"""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from nertagger.text.characters import Classifier
from nertagger.text.tokenizer import UNSPACED

MAX_NAME = 200
"""In characters."""

_WINDOW, _MARGIN, _NAMES_AT_ONCE = 2**16, 5 * MAX_NAME, 2**14
_BASE = 0x9E3779B97F4A7C15
_POWERS, _INVERSES = (
    np.full(_WINDOW + _MARGIN, base, np.uint64).cumprod() for base in (_BASE, pow(_BASE, -1, 2**64))
)
_SPACE, _IN_WORD, _ALONE = 1, 2, 3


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
        self._names, self._longest = names, max(map(len, names))
        starts = range(0, len(names), _NAMES_AT_ONCE)
        hashes = np.concatenate([_hashes(names[n : n + _NAMES_AT_ONCE]) for n in starts])
        self._order = hashes.argsort(kind="stable")
        self._hashes = hashes[self._order]
        bits = min(len(names).bit_length() + 6, 26)
        self._shift, self._possible = np.uint64(64 - bits), np.zeros(2**bits, bool)
        self._possible[hashes >> self._shift] = True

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
        classes = _classes((before or " ") + text)
        places = np.flatnonzero(classes[1:] != _SPACE)
        joined = ((classes[1:] == _IN_WORD) & (classes[:-1] == _IN_WORD))[places]
        edges = np.append(np.flatnonzero(~joined), len(places))
        sums = np.zeros(len(places) + 1, np.uint64)
        np.cumsum(_codes(text)[places] * _POWERS[: len(places)], out=sums[1:])
        sums, inverses = sums[edges], _INVERSES[edges[:-1]] * _POWERS[0]
        for words in range(1, len(edges)):
            if (edges[words:] - edges[:-words]).min() > self._longest:
                return
            hashes = (sums[words:] - sums[:-words]) * inverses[: len(edges) - words]
            firsts = np.flatnonzero(self._possible[hashes >> self._shift])
            ranks = self._hashes.searchsorted(hashes[firsts]).clip(0, len(self._hashes) - 1)
            known = self._hashes[ranks] == hashes[firsts]
            firsts = firsts[known]
            starts, ends = places[edges[firsts]], places[edges[firsts + words] - 1] + 1
            yield from zip(starts.tolist(), ends.tolist(), ranks[known].tolist(), strict=True)


def _hashes(names: Sequence[str]) -> NDArray[np.uint64]:
    squeezed = [name.replace(" ", "") for name in names]
    lengths = np.fromiter(map(len, squeezed), np.int64)
    firsts = lengths.cumsum() - lengths
    positions = np.arange(lengths.sum()) - firsts.repeat(lengths)
    return np.add.reduceat(_codes("".join(squeezed)) * _POWERS[positions], firsts)


def _codes(text: str) -> NDArray[np.uint64]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.uint64) + 1
