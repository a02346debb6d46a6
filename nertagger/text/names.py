"""Finding any number of names in a text: as they are spelt, or in any way that people write them.

A run of whole words is hashed by a polynomial over its characters. All runs grow at once, a word at
a time, while a table of hashes says that some name begins so. The few that it takes for whole names
are compared with the names themselves.
"""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from operator import itemgetter

import numpy as np
import regex
from numpy.typing import NDArray

from nertagger.text.characters import UNSPACED, Classifier, code_points
from nertagger.text.spacing import tight

MAX_NAME = 200  # characters

# A text is searched a window at a time. A match that starts in a window may end in its margin.
_WINDOW = 2**16
_MARGIN = 5 * MAX_NAME
_NAMES_AT_ONCE = 2**14
_BASE = 0x9E3779B97F4A7C15
_POWERS = np.full(_WINDOW + _MARGIN, _BASE, np.uint64).cumprod()
_INVERSES = np.full(_WINDOW + _MARGIN, pow(_BASE, -1, 2**64), np.uint64).cumprod()
_SPACE, _IN_WORD, _ALONE = 1, 2, 3
# The bits of the filter: a hash may be that of a whole name, or of a name's first words.
_WHOLE, _PREFIX = 1, 2

# In folded letters, of which a Korean syllable has two or three.
_MAX_ENDING = 9
_MIN_STEM = 3
_ENDING = regex.compile(rf"[\p{{L}}\p{{M}}\p{{N}}--{UNSPACED.pattern}]*+", regex.V1)
_MARKS = regex.compile(r"\p{M}*+")
# Accents of the Latin, Greek and Cyrillic scripts, Hebrew and Arabic vowel points, and what is
# invisible. The marks of other scripts are part of a word's spelling.
_IGNORED = regex.compile(r"[\u0300-\u036f\u05b0-\u05bd\u064b-\u0652\u0640\p{Cf}\p{VS}]")
# Unicode does not take these apart.
_PLAIN_LETTERS = str.maketrans(
    dict(zip("ıłøđðħ", "iloddh", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
)
_SEPARATOR = regex.compile(r"[^\p{L}\p{M}\p{N}]|[\u02b9-\u02bf]")  # Those letters are apostrophes.
_STOP = regex.compile(r"\w\w[.!?;:]\W|\n\s*\n")

Mention = tuple[int, int, int, int]
"""The index of a text, the start and end in it, and the index of a name."""


def _class_of(character: str) -> int:
    if character.isspace():
        return _SPACE
    in_word = character.isalnum() or unicodedata.category(character)[0] == "M"
    return _IN_WORD if in_word and not UNSPACED.match(character) else _ALONE


_classes = Classifier(_class_of)


class Names:
    """Each name has single spaces between its words, none around them, and at most `MAX_NAME`."""

    def __init__(self, names: Sequence[str], ignore_case: bool = False) -> None:
        self.names = names
        self._in_case = _lower if ignore_case else str
        bits = min(len(names).bit_length() + 6, 26)
        self._shift = np.uint64(64 - bits)
        self._filter = np.zeros(2**bits, np.uint8)
        parts = [np.empty(0, np.uint64)]
        for start in range(0, len(names), _NAMES_AT_ONCE):
            whole, prefixes = _hashes([*map(self._in_case, names[start : start + _NAMES_AT_ONCE])])
            self._filter[whole >> self._shift] |= _WHOLE
            self._filter[prefixes >> self._shift] |= _PREFIX
            parts.append(whole)
        hashes = np.concatenate(parts)
        self._order = hashes.argsort(kind="stable")
        self._hashes = hashes[self._order]

    def find(self, texts: Sequence[str]) -> Iterator[Mention]:
        """Yield each match of whole words, with any white space between them or at punctuation.

        Of names that differ only in letter case, the one that is written as in the text is taken.
        """
        return _by_text(texts, self._matches("\0".join(texts)))

    def _matches(self, text: str) -> Iterator[tuple[int, int, int]]:
        candidates = self._candidates(self._in_case(text), 0)
        for (start, end), group in groupby(candidates, itemgetter(0, 1)):
            found = " ".join(text[start:end].split())
            indices = [index for *_, index in group]
            for key in (str, tight, lambda name: tight(self._in_case(name))):
                if equal := [index for index in indices if key(self.names[index]) == key(found)]:
                    yield from ((start, end, index) for index in equal)
                    break

    def find_loosely(self, texts: Sequence[str]) -> Iterator[Mention]:
        """Yield each match of the names, which are `folded`, in the folded texts.

        A text may also leave out a name's spaces, or join an ending to it.
        """
        return _by_text(texts, self._loose_matches("\0".join(texts)))

    def _loose_matches(self, text: str) -> Iterator[tuple[int, int, int]]:
        if not self.names:
            return
        plain = text.translate(_folds)
        ends = (_fold_lengths(text) - 1).cumsum(dtype=np.intp)  # [character]: the end of its fold
        for start, end, index in self._candidates(plain, _MAX_ENDING):
            name = self.names[index]
            if not _spells(plain[start:end], name):
                continue
            first, last = map(int, ends.searchsorted((start, end - 1), "right"))
            ending = "" if UNSPACED.match(name[-1]) else _ENDING.match(plain, end)[0]  # type: ignore[index]
            if ending and (ends[last] > end or not _takes(name, ending, text[first])):
                continue
            if ending and name.islower():  # It may be another name, as Petersen is beside Peter.
                last = int(ends.searchsorted(end + len(ending) - 1, "right"))
            yield first, _MARKS.match(text, last + 1).end(), index  # type: ignore[union-attr]

    def _candidates(self, text: str, max_ending: int) -> Iterator[tuple[int, int, int]]:
        """Yield the start and end of each run that has a name's hash, and that name's index."""
        for offset in range(0, len(text) if self.names else 0, _WINDOW):
            part = text[offset : offset + _WINDOW + _MARGIN]
            before = text[max(offset - 1, 0) : offset]
            for start, end, first, stop in self._hashed_runs(part, before, max_ending):
                if start < _WINDOW:  # The next window finds the others.
                    for index in self._order[first:stop].tolist():
                        yield offset + start, offset + end, index

    def _hashed_runs(self, text: str, before: str, max_ending: int) -> Iterator[list[int]]:
        """Yield the start and end of each such run, and the range of the hashes that equal its."""
        offsets, edges = _words(text, before)
        sums = _prefix_sums(_codes(text)[offsets] * _POWERS[: len(offsets)])

        def hashed(firsts: NDArray[np.intp], stops: NDArray[np.intp]) -> NDArray[np.uint64]:
            return (sums[stops] - sums[firsts]) * _INVERSES[firsts] * _POWERS[0]

        growing = np.arange(len(edges) - 1)  # The first word of each run that may yet be a name.
        words = 1
        while len(growing) and words <= MAX_NAME:
            firsts = edges[growing]
            stops = edges[growing + words]
            least_stops = edges[growing + words - 1] + _MIN_STEM
            for ending in range(max_ending + 1):
                hashes = hashed(firsts, stops)
                flags = self._filter[hashes >> self._shift]
                if not ending:
                    growing = growing[(flags & _PREFIX > 0) & (growing + words + 1 < len(edges))]
                if len(whole := np.flatnonzero(flags & _WHOLE)):
                    lows = self._hashes.searchsorted(hashes[whole])
                    highs = self._hashes.searchsorted(hashes[whole], "right")
                    columns = offsets[firsts[whole]], offsets[stops[whole] - 1] + 1, lows, highs
                    yield from np.stack(columns, 1)[lows < highs].tolist()
                if ending == max_ending or not len(longer := np.flatnonzero(stops > least_stops)):
                    break
                firsts = firsts[longer]
                stops = stops[longer] - 1
                least_stops = least_stops[longer]
            words += 1


def _by_text(texts: Sequence[str], matches: Iterator[tuple[int, int, int]]) -> Iterator[Mention]:
    """Yield the matches in the joined texts that lie in one of them, with offsets in that."""
    offsets = list(accumulate((len(text) + 1 for text in texts), initial=0))
    for start, end, index in matches:
        text_id = bisect_right(offsets, start) - 1
        if end < offsets[text_id + 1]:
            yield text_id, start - offsets[text_id], end - offsets[text_id], index


def _lower(text: str) -> str:
    """Return it in lower case, with one letter for each, so that no offset moves."""
    return text.replace("İ", "i").lower().replace("ς", "σ")


class _Folds(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        if not _SEPARATOR.match(character):  # NFKD would make letters of ™.
            character = unicodedata.normalize("NFKD", character).casefold()
            character = character.translate(_PLAIN_LETTERS)
        self[code] = _SEPARATOR.sub(" ", _IGNORED.sub("", character))
        return self[code]


_folds = _Folds()
_fold_lengths = Classifier(lambda character: len(_folds[ord(character)]) + 1)


def folded(name: str) -> str:
    """Return a name's words without letter case, accents and punctuation, for `find_loosely`."""
    return " ".join(name.translate(_folds).split())


def other_orders(name: str) -> list[str]:
    """Return each other way to put the surnames of a folded name first or last."""
    words = name.split()
    if len(words) > 4 or not all(map(str.isalpha, words)):
        return []
    return [" ".join(words[first:] + words[:first]) for first in range(1, len(words))]


def crosses_a_stop(mention: str) -> bool:
    """Whether it is two mentions, as `Pell. Ivo` is, rather than one name in another order."""
    return _STOP.search(mention) is not None


def _spells(found: str, name: str) -> bool:
    """Whether it has the name's letters, and no space inside a word: `nor a` is not Nora."""
    if found == name:
        return True
    found_words, name_words = found.split(), name.split()
    if "".join(found_words) != "".join(name_words):
        return False
    found_gaps = set(accumulate(map(len, found_words)))
    name_gaps = set(accumulate(map(len, name_words)))
    if found_gaps == name_gaps or UNSPACED.search(name):
        return True
    return found_gaps < name_gaps and len(name) > 6  # `at` is not A. T.


def _takes(name: str, ending: str, initial: str) -> bool:
    """Whether a name that is followed by this ending, and begins so, is likely still the name."""
    if name[-1].isdigit() or len(ending) > _MAX_ENDING:
        return False
    if " " in name or ending.isdigit():
        return True
    if not name.islower():  # Its script has no capitals to go by.
        return len(name) > _MIN_STEM
    return initial.isupper() and (ending == "s" or len(ending) <= 4 < len(name))


def _words(text: str, before: str = "") -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the offsets of all but white space, and the words' edges as indices into those."""
    classes = _classes((before or " ") + text)
    offsets = np.flatnonzero(classes[1:] != _SPACE)
    joined = ((classes[1:] == _IN_WORD) & (classes[:-1] == _IN_WORD))[offsets]
    return offsets, np.append(np.flatnonzero(~joined), len(offsets))


def _hashes(names: Sequence[str]) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Return the hashes of the names, and of their prefixes: a first word, two words, and so on."""
    text = " ".join(names)
    offsets, edges = _words(text)
    lengths = np.fromiter((len(name) - name.count(" ") for name in names), np.int64)
    stops = lengths.cumsum()
    firsts = (stops - lengths).repeat(lengths)
    sums = _prefix_sums(_codes(text)[offsets] * _POWERS[np.arange(len(offsets)) - firsts])
    inner = np.setdiff1d(edges[1:], stops, assume_unique=True)
    return sums[stops] - sums[stops - lengths], sums[inner] - sums[firsts[inner]]


def _prefix_sums(terms: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return np.append(np.uint64(0), terms.cumsum())


def _codes(text: str) -> NDArray[np.uint64]:
    return code_points(text).astype(np.uint64) + 1
