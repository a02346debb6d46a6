"""Finding the static vectors of any token, seen in training or not.

A word takes its row of the table, or else the rows of its pieces. A Chinese character takes the
rows of the words that cover it: see `word_sets`.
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

# In front of an entry that continues a word, like WordPiece's ##.
CONTINUES = " "

# Vowel signs are marks, not letters. Indic and Persian words also hold zero-width joiners.
IN_WORD = regex.compile(r"[\p{L}\p{M}\p{N}\u200c\u200d]")

_PARTS = regex.compile(r"[\p{L}\p{M}\p{N}]+|\S")
_JOINED_PARTS = regex.compile(rf"{IN_WORD.pattern}+|\S")
_MAX_TOKEN_LENGTH = 48
_MAX_PIECE_LENGTH = 18

SETS = 4
_BEGIN, _MIDDLE, _END = range(1, SETS)
_MAX_WORD_LENGTH = 8


@dataclass(frozen=True)
class Normaliser:
    """What an encoder's tokenizer does to text before it splits it, as plain data."""

    characters: dict[str, str]
    """The text that replaces each character that changes."""
    composes: bool
    """Whether the result is then put in NFC."""

    def apply(self, text: str) -> str:
        text = "".join(self.characters.get(character, character) for character in text)
        return normalize("NFC", text) if self.composes else text


class Lexicon:
    """The words, and any pieces of words, of a table of vectors. Row 0 is for none of them.

    Args:
        entries: The words and pieces, for rows 1 and up.
        size: The width of a vector.
        normaliser: What the source's tokenizer does to text. Without one, pieces that have no
            capitals are taken to have no accents either.
        shared_rows: Each entry's row, where several entries have the same.
        covers: Whether tokens are characters, which get the vectors of the words that cover them.
    """

    def __init__(
        self,
        entries: Iterable[str],
        size: int,
        normaliser: Normaliser | None = None,
        shared_rows: list[int] | None = None,
        covers: bool = False,
    ) -> None:
        self.entries = list(entries)
        self.size = size
        self.normaliser = normaliser
        self.shared_rows = shared_rows
        self.covers = covers
        self._rows = dict(zip(self.entries, shared_rows or count(1), strict=False))
        self._length = 1 + (max(shared_rows) if shared_rows else len(self.entries))
        pieces = "".join(entry for entry in self.entries if entry.startswith(CONTINUES))
        self._has_pieces = bool(pieces)
        self._cased = pieces != pieces.lower()

    def __len__(self) -> int:
        """Return the number of rows in its table."""
        return self._length

    def exact_rows(self, words: Iterable[str]) -> Integers:
        """Return each word's row, or 0."""
        return np.fromiter(map(self._rows.get, words, repeat(0)), np.int64)

    def loose_rows(self, words: Sequence[str]) -> Integers:
        """Return each word's row, or else that of the word in another letter case, or 0."""
        rows = self.exact_rows(words)
        for index in np.flatnonzero(rows == 0).tolist():
            rows[index] = self._find_word(words[index]) or 0
        return rows

    def rows(self, token: str) -> list[int]:
        """Return the rows whose mean is the token's vector: its own, or else its pieces'."""
        token = token[:_MAX_TOKEN_LENGTH].strip()
        parts = _PARTS
        if self.normaliser is not None:
            token = self.normaliser.apply(token).strip()
            parts = _JOINED_PARTS
        if row := self._find_word(token):
            return [row]
        return [row for part in parts.findall(token) for row in self._find_pieces(part)] or [0]

    def _find_word(self, token: str) -> int | None:
        # A headline's capitals say less about a word than its usual spelling does.
        if len(token) > 3 and token.isupper() and (row := self._rows.get(token.title())):
            return row
        find = self._rows.get
        return find(token) or find(token.lower()) or find(token.title()) or find(word(token))

    def _find_pieces(self, part: str) -> list[int]:
        """Return rows by greedy longest match, like WordPiece, so tagging needs no tokenizer."""
        if row := self._find_word(part):
            return [row]
        if self.normaliser is None and not self._cased:
            letters = normalize("NFD", part.lower())
            part = "".join(letter for letter in letters if unicodedata.category(letter) != "Mn")
        elif part.isupper():
            part = part.title()
        rows = []
        start = 0
        prefix = ""
        while start < len(part) and self._has_pieces:
            for end in range(min(len(part), start + _MAX_PIECE_LENGTH), start, -1):
                if row := self._rows.get(prefix + part[start:end]):
                    rows.append(row)
                    break
            start = end
            prefix = CONTINUES
        return rows


def word_sets(lexicon: Lexicon, characters: Sequence[str], lengths: Integers) -> Ragged:
    """Return, for each character, `set * len(lexicon) + row` of each word that covers it.

    As in SoftLexicon, a character has four sets of words: itself, those that begin at it, those
    that have it in the middle, and those that end at it. So the model sees every way to segment the
    sentence, and needs no segmenter.
    """
    remaining = lengths.repeat(lengths) - positions(lengths)
    positions_covered = [np.arange(len(characters))]
    values = [lexicon.loose_rows(characters)]
    ngrams = characters
    for length in range(2, min(_MAX_WORD_LENGTH, lengths.max()) + 1):
        ngrams = list(map(add, ngrams, characters[length - 1 :]))
        rows = lexicon.exact_rows(ngrams)
        starts = np.flatnonzero((rows > 0) & (remaining[: len(rows)] >= length))
        for offset, role in enumerate([_BEGIN, *[_MIDDLE] * (length - 2), _END]):
            positions_covered.append(starts + offset)
            values.append(role * len(lexicon) + rows[starts])
    character_ids = np.concatenate(positions_covered)
    order = character_ids.argsort(kind="stable")
    return Ragged(np.bincount(character_ids), np.concatenate(values)[order])


def members(words: Ragged, table_rows: int) -> tuple[Integers, Integers]:
    """Return the row of each value of `word_sets`, and its set's index over all characters."""
    sets, rows = np.divmod(words.values, table_rows)
    return rows, SETS * np.arange(len(words.lengths)).repeat(words.lengths) + sets
