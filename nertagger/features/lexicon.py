"""Finding the static vectors of any token, seen in training or not.

A character has four sets of words: itself, those that begin at it, those that run through it, and
those that end at it. So the model sees every way to cut the sentence, and needs no segmenter.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count, repeat
from operator import add

import numpy as np
import regex

from nertagger.features.attributes import word
from nertagger.features.batch import Ragged, positions
from nertagger.kernels.arrays import Integers
from nertagger.text.characters import normalize

# In front of an entry that carries on a word, like WordPiece's ##.
CONTINUES = " "

# Vowel signs are marks, not letters. Indic and Persian words also hold zero-width joiners.
IN_WORD = regex.compile(r"[\p{L}\p{M}\p{N}\u200c\u200d]")

_PARTS = regex.compile(r"[\p{L}\p{M}\p{N}]+|\S")
_JOINED_PARTS = regex.compile(rf"{IN_WORD.pattern}+|\S")
_LONGEST_TOKEN, _LONGEST_PIECE = 48, 18

SETS = 4
_BEGINS, _RUNS_THROUGH, _ENDS = range(1, SETS)
_LONGEST_WORD = 8


@dataclass(frozen=True)
class Normaliser:
    """What an encoder's tokenizer does to text before it cuts it, as plain data."""

    characters: dict[str, str]
    """The text that replaces each character that changes."""
    composes: bool
    """Whether the result is then put in NFC."""

    def apply(self, text: str) -> str:
        text = "".join(self.characters.get(character, character) for character in text)
        return normalize("NFC", text) if self.composes else text


class Lexicon:
    """The words, and any pieces of words, of a table of vectors. Row 0 is for none of them.

    Without a `normaliser`, pieces that have no capitals are taken to have no accents either.
    """

    def __init__(
        self,
        entries: Iterable[str],
        size: int,
        normaliser: Normaliser | None = None,
        shared_rows: list[int] | None = None,
        covers: bool = False,
    ) -> None:
        """`shared_rows` has each entry's row, where some have the same. With `covers`, tokens are
        characters, and get the vectors of the words that cover them: see `word_sets`."""
        self.entries, self.size, self.normaliser = list(entries), size, normaliser
        self.shared_rows, self.covers = shared_rows, covers
        self._rows = dict(zip(self.entries, shared_rows or count(1), strict=False))
        self._length = 1 + (max(shared_rows) if shared_rows else len(self.entries))
        pieces = "".join(entry for entry in self.entries if entry.startswith(CONTINUES))
        self._has_pieces, self._cased = bool(pieces), pieces != pieces.lower()

    def __len__(self) -> int:
        """The rows of its table."""
        return self._length

    def exact_rows(self, words: Iterable[str]) -> Integers:
        return np.fromiter(map(self._rows.get, words, repeat(0)), np.int64)

    def loose_rows(self, words: Sequence[str]) -> Integers:
        """A word that has no row may take that of another spelling."""
        rows = self.exact_rows(words)
        for number in np.flatnonzero(rows == 0).tolist():
            rows[number] = self._whole(words[number]) or 0
        return rows

    def rows(self, token: str) -> list[int]:
        """The rows whose mean is the token's vector: its own, or else those of its parts."""
        token, parts = token[:_LONGEST_TOKEN].strip(), _PARTS
        if self.normaliser is not None:
            token, parts = self.normaliser.apply(token).strip(), _JOINED_PARTS
        if row := self._whole(token):
            return [row]
        return [row for part in parts.findall(token) for row in self._cut(part)] or [0]

    def _whole(self, token: str) -> int | None:
        # A headline's capitals say less about a word than its usual spelling does.
        if len(token) > 3 and token.isupper() and (row := self._rows.get(token.title())):
            return row
        find = self._rows.get
        return find(token) or find(token.lower()) or find(token.title()) or find(word(token))

    def _cut(self, part: str) -> list[int]:
        """Longest piece first, as WordPiece cuts. No tokenizer is needed to tag."""
        if row := self._whole(part):
            return [row]
        if self.normaliser is None and not self._cased:
            letters = normalize("NFD", part.lower())
            part = "".join(letter for letter in letters if unicodedata.category(letter) != "Mn")
        elif part.isupper():
            part = part.title()
        rows, start, mark = [], 0, ""
        while start < len(part) and self._has_pieces:
            for end in range(min(len(part), start + _LONGEST_PIECE), start, -1):
                if row := self._rows.get(mark + part[start:end]):
                    rows.append(row)
                    break
            start, mark = end, CONTINUES
        return rows


def word_sets(lexicon: Lexicon, characters: Sequence[str], lengths: Integers) -> Ragged:
    """For each character, `set * len(lexicon) + row` of each word in each of its sets."""
    left = lengths.repeat(lengths) - positions(lengths)
    holders, values = [np.arange(len(characters))], [lexicon.loose_rows(characters)]
    runs = characters
    for length in range(2, min(_LONGEST_WORD, lengths.max()) + 1):
        runs = list(map(add, runs, characters[length - 1 :]))
        rows = lexicon.exact_rows(runs)
        starts = np.flatnonzero((rows > 0) & (left[: len(rows)] >= length))
        for offset, role in enumerate([_BEGINS, *[_RUNS_THROUGH] * (length - 2), _ENDS]):
            holders.append(starts + offset)
            values.append(role * len(lexicon) + rows[starts])
    owner = np.concatenate(holders)
    return Ragged(np.bincount(owner), np.concatenate(values)[owner.argsort(kind="stable")])


def members(words: Ragged, table_rows: int) -> tuple[Integers, Integers]:
    """For each of `word_sets`' values: its row, and its set's number among all characters' sets."""
    sets, rows = np.divmod(words.values, table_rows)
    return rows, SETS * np.arange(len(words.lengths)).repeat(words.lengths) + sets
