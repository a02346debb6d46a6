"""Finding the static vectors of any token, seen in training or not."""

import unicodedata
from collections.abc import Iterable

import regex

from nertagger.features.attributes import word

# In front of an entry that carries on a word, like WordPiece's ##.
CONTINUES = " "

_PARTS = regex.compile(r"[\p{L}\p{M}\p{N}]+|\S")
_LONGEST_TOKEN, _LONGEST_PIECE = 48, 18


class Lexicon:
    """The words, and any pieces of words, of a table of vectors. Row 0 is for none of them."""

    def __init__(self, entries: Iterable[str], size: int) -> None:
        self.entries, self.size = list(entries), size
        self._rows = {entry: row for row, entry in enumerate(self.entries, 1)}
        pieces = "".join(entry for entry in self.entries if entry.startswith(CONTINUES))
        self._has_pieces, self._cased = bool(pieces), pieces != pieces.lower()

    def __len__(self) -> int:
        return len(self.entries) + 1

    def rows(self, token: str) -> list[int]:
        """The rows whose mean is the token's vector: its own, or else those of its parts."""
        token = token[:_LONGEST_TOKEN].strip()
        if row := self._whole(token):
            return [row]
        return [row for part in _PARTS.findall(token) for row in self._cut(part)] or [0]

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
        if not self._cased:
            letters = unicodedata.normalize("NFD", part.lower())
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
