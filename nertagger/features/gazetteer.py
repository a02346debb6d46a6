"""Lists of known names, and where they stand in a sentence."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path

from nertagger.errors import UserError
from nertagger.features.attributes import folded, word
from nertagger.io.files import read_lines
from nertagger.text.spacing import unmarked
from nertagger.text.tokenizer import Tokenizer

_MAX_TOKENS = 64


class Gazetteer:
    """An entry is the `word` of each of its tokens, joined by spaces."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.entries = sorted(set(entries))
        # A flat trie: every prefix of an entry, and whether it is an entry itself.
        self._is_entry = {
            prefix: False
            for entry in self.entries
            for prefix in accumulate(entry.split(" "), "{} {}".format)
        }
        self._is_entry |= dict.fromkeys(self.entries, True)

    @classmethod
    def read(
        cls, path: Path, tokenizer: Tokenizer, encoding: str | None, fold: bool
    ) -> "Gazetteer":
        """Return the gazetteer in a file that has one name on each line."""
        entries = []
        for number, line in read_lines(path, encoding):
            tokens = unmarked(tokenizer.tokens(line))
            if len(tokens) > _MAX_TOKENS or "\t" in line.strip():
                raise UserError(
                    f"{path}, line {number}: a gazetteer has one name on a line, of at most "
                    f"{_MAX_TOKENS} tokens, and no other column. Give each kind of name its own "
                    "file."
                )
            if tokens:
                entries.append(" ".join(map(word, folded(tokens) if fold else tokens)))
        if not entries:
            raise UserError(f"{path}: the gazetteer is empty.")
        return cls(entries)

    def roles(self, words: Sequence[str]) -> list[str]:
        """Return each word's tags from B, I, E and S, over all the entries that match there."""
        roles: list[set[str]] = [set() for _ in words]
        for first, phrase in enumerate(words):
            last = first
            while (is_entry := self._is_entry.get(phrase)) is not None:
                if is_entry:
                    marks = "S" if first == last else "B" + "I" * (last - first - 1) + "E"
                    for index, mark in enumerate(marks, first):
                        roles[index].add(mark)
                last += 1
                if last == len(words):
                    break
                phrase = f"{phrase} {words[last]}"
        return ["".join(sorted(marks)) for marks in roles]
