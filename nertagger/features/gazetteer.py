"""Lists of known names, and where they stand in a sentence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from nertagger.errors import UserError
from nertagger.features.attributes import Vocabulary, folded, word
from nertagger.io.files import read_lines
from nertagger.text.spacing import unmarked
from nertagger.text.tokenizer import Tokenizer

_MAX_TOKENS = 64


@dataclass(frozen=True)
class Gazetteer:
    """A name is the `word` of each of its tokens, joined by spaces."""

    names: Vocabulary
    prefixes: Vocabulary
    """The first word, the first two, and so on, of each name that has more."""

    @classmethod
    def of(cls, names: Iterable[str]) -> "Gazetteer":
        names = sorted(set(names))
        prefixes = (
            prefix for name in names for prefix in accumulate(name.split(" ")[:-1], "{} {}".format)
        )
        return cls(Vocabulary(names), Vocabulary(dict.fromkeys(prefixes)))

    def hashed(self, salt: int) -> "Gazetteer":
        return Gazetteer(self.names.hashed(salt), self.prefixes.hashed(salt))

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
        return cls.of(entries)

    def roles(self, words: Sequence[str]) -> list[str]:
        """Return each word's tags from B, I, E and S, over all the entries that match there."""
        roles: list[set[str]] = [set() for _ in words]
        for first, phrase in enumerate(words):
            for last in range(first, len(words)):
                if last > first:
                    phrase = f"{phrase} {words[last]}"
                if phrase in self.names:
                    marks = "S" if first == last else "B" + "I" * (last - first - 1) + "E"
                    for index, mark in enumerate(marks, first):
                        roles[index].add(mark)
                if phrase not in self.prefixes:
                    break
        return ["".join(sorted(marks)) for marks in roles]
