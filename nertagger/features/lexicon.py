"""Finding the static vectors of any token, seen in training or not.

A word takes its row of the table, or else the rows of its pieces. A Chinese character takes the
rows of the words that cover it: see `word_sets`.
"""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Final, Literal

import numpy as np
import regex

from nertagger.features.attributes import Vocabulary, word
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


@dataclass(frozen=True)
class Lexicon:
    """The words, and any pieces of words, of a table of vectors. Row 0 is for none of them."""

    words: Vocabulary
    """The words and pieces, for rows 1 and up."""
    size: int
    """The width of a vector."""
    pieces: Literal["none", "cased", "uncased"]
    """Whether some continue a word, and whether any of those has a capital."""
    normaliser: Normaliser | None = None
    """What the source's tokenizer does to text. Without one, uncased pieces have no accents."""
    shared_rows: list[int] | None = None
    """Each word's row, where several have the same."""
    covers: bool = False
    """Whether tokens are characters, which get the vectors of the words that cover them."""

    @classmethod
    def of(
        cls,
        entries: Iterable[str],
        size: int,
        normaliser: Normaliser | None = None,
        shared_rows: list[int] | None = None,
        covers: bool = False,
    ) -> "Lexicon":
        words = Vocabulary(entries)
        text = "".join(entry for entry in words.entries if entry.startswith(CONTINUES))
        pieces: Final = "none" if not text else "uncased" if text == text.lower() else "cased"
        return cls(words, size, pieces, normaliser, shared_rows, covers)

    def hashed(self, salt: int) -> "Lexicon":
        return replace(self, words=self.words.hashed(salt))

    def __len__(self) -> int:
        """Return the number of rows in its table."""
        return self._length

    @cached_property
    def _length(self) -> int:
        return 1 + int(self.row_of_word.max())

    @cached_property
    def row_of_word(self) -> Integers:
        return np.array([0, *self.shared_rows]) if self.shared_rows else np.arange(len(self.words))

    def exact_rows(self, words: Iterable[str]) -> Integers:
        """Return each word's row, or 0."""
        return self.row_of_word[self.words.number(words)]

    def loose_rows(self, words: Sequence[str]) -> Integers:
        """Return each word's row, or else that of the word in another letter case, or 0."""
        return self._first_rows(words, (str, *_SPELLINGS))

    def rows(self, tokens: Sequence[str]) -> Ragged:
        """Return the rows whose mean is each token's vector: its own, or else its pieces'."""
        tokens = [token[:_MAX_TOKEN_LENGTH].strip() for token in tokens]
        pattern = _PARTS
        if self.normaliser is not None:
            tokens = [self.normaliser.apply(token).strip() for token in tokens]
            pattern = _JOINED_PARTS
        whole = self._first_rows(tokens, _SPELLINGS).tolist()
        parts = [() if row else pattern.findall(t) for t, row in zip(tokens, whole, strict=True)]
        rows_of = self._rows_of_parts(list(dict.fromkeys(chain.from_iterable(parts))))
        return Ragged.of(
            [row] if row else [row for part in of_token for row in rows_of[part]] or [0]
            for row, of_token in zip(whole, parts, strict=True)
        )

    def _first_rows(
        self, words: Sequence[str], spellings: Iterable[Callable[[str], str]]
    ) -> Integers:
        """Return the row of each word's first spelling that has one, or 0."""
        rows = np.zeros(len(words), np.int64)
        for spelling in spellings:
            if not len(missing := np.flatnonzero(rows == 0)):
                break
            rows[missing] = self.exact_rows(map(spelling, map(words.__getitem__, missing.tolist())))
        return rows

    def _rows_of_parts(self, parts: Sequence[str]) -> dict[str, list[int]]:
        """Return rows by greedy longest match, like WordPiece, so tagging needs no tokenizer."""
        whole = self._first_rows(parts, _SPELLINGS).tolist()
        rows = {part: [row] if row else [] for part, row in zip(parts, whole, strict=True)}
        if self.pieces == "none":
            return rows
        # Each round takes one piece from the rest of every part.
        rests = {part: self._as_pieces(part) for part in parts if not rows[part]}
        prefix = ""
        while rests := {part: rest for part, rest in rests.items() if rest}:
            sizes = [range(min(len(rest), _MAX_PIECE_LENGTH), 0, -1) for rest in rests.values()]
            pairs = zip(rests.values(), sizes, strict=True)
            pieces = [prefix + rest[:size] for rest, of_rest in pairs for size in of_rest]
            found = iter(self.exact_rows(pieces).tolist())
            for part, of_rest in zip(rests, sizes, strict=True):
                known = [(size, row) for size, row in zip(of_rest, found, strict=False) if row]
                rows[part] += [row for _, row in known[:1]]
                rests[part] = rests[part][known[0][0] if known else 1 :]
            prefix = CONTINUES
        return rows

    def _as_pieces(self, part: str) -> str:
        """Return the part as the pieces are spelt."""
        if self.normaliser is None and self.pieces == "uncased":
            letters = normalize("NFD", part.lower())
            return "".join(letter for letter in letters if unicodedata.category(letter) != "Mn")
        return part.title() if part.isupper() else part


def _outside_headlines(token: str) -> str:
    """A headline's capitals say less about a word than its usual spelling does."""
    return token.title() if len(token) > 3 and token.isupper() else token


_SPELLINGS = _outside_headlines, str, str.lower, str.title, word


def word_sets(lexicon: Lexicon, characters: Sequence[str], lengths: Integers) -> Ragged:
    """Return, for each character, `set * len(lexicon) + row` of each word that covers it.

    As in SoftLexicon, a character has four sets of words: itself, those that begin at it, those
    that have it in the middle, and those that end at it. So the model sees every way to segment the
    sentence, and needs no segmenter.
    """

    def rows_of_runs(length: int) -> Integers:
        runs = zip(*(characters[offset:] for offset in range(length)), strict=False)
        return lexicon.exact_rows(map("".join, runs))

    return sets_of(lexicon, lexicon.loose_rows(characters), rows_of_runs, lengths)


def sets_of(
    lexicon: Lexicon, own_rows: Integers, rows_of_runs: Callable[[int], Integers], lengths: Integers
) -> Ragged:
    """Return `word_sets` from each character's row, and those of the runs that start at each."""
    remaining = lengths.repeat(lengths) - positions(lengths)
    positions_covered = [np.arange(len(own_rows))]
    values = [own_rows]
    for length in range(2, min(_MAX_WORD_LENGTH, lengths.max()) + 1):
        rows = rows_of_runs(length)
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
