"""Lists of known names, and where they stand in a sentence."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path

from nertagger.errors import UserError
from nertagger.features.attributes import folded, word
from nertagger.io.files import read_lines
from nertagger.text.spacing import unmarked
from nertagger.text.tokenizer import Tokenizer

MAX_ENTRY = 64


class Gazetteer:
    """An entry is the `word` of each of its tokens, joined by spaces."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.entries = sorted(set(entries))
        # Every beginning of an entry, and whether it is a whole one.
        parts = (accumulate(entry.split(" "), "{} {}".format) for entry in self.entries)
        self._whole = {beginning: False for beginnings in parts for beginning in beginnings}
        self._whole |= dict.fromkeys(self.entries, True)

    @classmethod
    def read(
        cls, path: Path, tokenizer: Tokenizer, encoding: str | None, fold: bool
    ) -> "Gazetteer":
        entries = []
        for number, line in read_lines(path, encoding):
            tokens = unmarked(tokenizer.tokens(line))
            if len(tokens) > MAX_ENTRY or "\t" in line.strip():
                raise UserError(
                    f"{path}, line {number}: a gazetteer has one name on a line, of at most "
                    f"{MAX_ENTRY} tokens, and no other column. Give each kind of name its own file."
                )
            if tokens:
                entries.append(" ".join(map(word, folded(tokens) if fold else tokens)))
        if not entries:
            raise UserError(f"{path}: the gazetteer is empty.")
        return cls(entries)

    def roles(self, words: Sequence[str]) -> list[str]:
        """For each word, whether entries begin at it, run through it, end at it, or are it."""
        roles: list[set[str]] = [set() for _ in words]
        for first, phrase in enumerate(words):
            last = first
            while (whole := self._whole.get(phrase)) is not None:
                if whole:
                    marks = "S" if first == last else "B" + "I" * (last - first - 1) + "E"
                    for index, mark in enumerate(marks, first):
                        roles[index].add(mark)
                if (last := last + 1) == len(words):
                    break
                phrase = f"{phrase} {words[last]}"
        return ["".join(sorted(marks)) for marks in roles]
