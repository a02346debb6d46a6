"""Splitting text into tokens, the way that a corpus was split. `splitting` finds the sentences."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, pairwise
from string import ascii_lowercase
from typing import NamedTuple

import regex

from nertagger.config.models import Unit

# Scripts that are written without spaces between words.
_UNSPACED = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}ー]"
)
_KINDS = {"a": r"[\p{L}\p{M}]", "0": r"\p{N}"}
_APOSTROPHES = "'’"

UNSPACED = regex.compile(_UNSPACED)
# In a run of flags, \X counts back to the run's start, so only the last flag is left to it.
_FLAG_HALF = r"[\U0001F1E6-\U0001F1FF]"
_GRAPHEME = regex.compile(rf"{_FLAG_HALF}{{2}}(?={_FLAG_HALF})|(?!\s)\X|\S")
# Where a sentence begins straight after a full stop, as in `London.Peter`. An address has none.
RUN_ON = r"(?<=[\p{L}\p{M}\p{N}]{2}[.．])(?=\p{Lu}\p{Ll})"
_RUN_ON = regex.compile(RUN_ON, regex.V1)
_ADDRESS = "@", "/", "www."

TITLES = "Dr", "Gen", "Gov", "Jr", "Mr", "Mrs", "Ms", "Mt", "Prof", "Rev", "Sen", "Sr", "St"
# These mean nothing else in another case, as MS and rev do.
_IN_ANY_CASE = "dr.", "jr.", "mr.", "mrs.", "mt.", "prof.", "st."
# Full-width letters and digits, and the marks that occur inside words.
_NARROW = {
    code + 0xFEE0: code for code in range(128) if chr(code).isalnum() or chr(code) in ".'-&@/"
}
# Most words are this simple, and `re` takes a tenth of the time that the whole pattern does.
_PLAIN = re.compile(r'([A-Za-z]+)([.,;:!?]?[")]?)')
_MOST_WORDS, _LONGEST_WORD = 100_000, 40


class Tokens(NamedTuple):
    """One sentence of a text, with each token's offsets in that text."""

    tokens: Sequence[str]
    starts: Sequence[int]
    ends: Sequence[int]


@dataclass(frozen=True)
class Tokenizer:
    """Scripts without spaces always split into characters; with that `unit`, everything does."""

    unit: Unit = "word"
    joints: tuple[str, ...] = ("0,0", "0.0", "0:0", "a&a", "a'a", "a.a", "a’a")
    """Punctuation that stays inside a word, between letters (`a`) or digits (`0`)."""
    sigils: str = ""
    """Marks such as # and @ that stay on the front of a word."""
    clitics: tuple[str, ...] = ("'s",)
    """Pieces with an apostrophe that are tokens of their own, in lower case."""
    abbreviations: tuple[str, ...] = tuple(f"{title}." for title in TITLES)
    """Words that keep their full stop. If there are any, so do initials and acronyms."""
    unbroken: tuple[str, ...] = ()
    """Where the unit is the character: the kinds of `seams` at which no entity begins or ends."""
    version: int = 2
    """Of the rules. In version 1, only a stop before a space and a capital ends a sentence."""

    def tokens(self, text: str) -> list[str]:
        """Every character that is not white space lands in exactly one token."""
        return list(chain.from_iterable(map(self._known_words.__getitem__, text.split())))

    def splits_any(self, tokens: Sequence[str]) -> bool:
        """Whether some of these given tokens may hold several of the model's units."""
        joined = "".join(tokens)
        if self.unit == "character":
            return len(joined) > len(tokens) or not all(tokens)
        return not joined.isascii() and bool(UNSPACED.search(joined))

    def units(self, tokens: Sequence[str]) -> Tokens:
        """Split given tokens into the model's units. Each unit's offsets count the given tokens."""
        if not self.splits_any(tokens):
            return Tokens(tokens, range(len(tokens)), range(1, len(tokens) + 1))
        pieces = [self._pieces(token) for token in tokens]
        starts = [index for index, parts in enumerate(pieces) for _ in parts]
        return Tokens([part for parts in pieces for part in parts], starts, [i + 1 for i in starts])

    def _pieces(self, token: str) -> list[str]:
        if len(token) > 1 and (self.unit == "character" or UNSPACED.search(token)):
            return self._pattern.findall(token) or [token]
        return [token]

    @cached_property
    def _known_words(self) -> "_Remembered":
        return _Remembered(self._split_word)

    @cached_property
    def _may_be_abbreviations(self) -> set[str]:
        initials = (f"{letter}." for letter in ascii_lowercase)
        return {*map(str.lower, self.abbreviations), *_IN_ANY_CASE, *initials}

    def _split_word(self, word: str) -> Sequence[str]:
        """Here a word is whatever lies between white space."""
        if self.unit == "word" and (plain := _PLAIN.fullmatch(word)):
            letters, marks = plain.groups()
            if marks[:1] != "." or f"{letters.lower()}." not in self._may_be_abbreviations:
                return letters, *marks
        if self.version == 1 or self.unit == "character":
            return tuple(self._pattern.findall(word))
        narrow = word if word.isascii() else word.translate(_NARROW)
        run_on = "." in narrow[:-2] and not any(mark in narrow for mark in _ADDRESS)
        parts = _RUN_ON.split(narrow) if run_on else [narrow]
        tokens = tuple(chain.from_iterable(map(self._pattern.findall, parts)))
        if narrow == word:
            return tokens
        return [word[a:b] for a, b in pairwise(accumulate(map(len, tokens), initial=0))]

    @cached_property
    def _pattern(self) -> regex.Pattern[str]:
        if self.unit == "character":
            return _GRAPHEME
        letter = rf"[[\w\u00ad]--{_UNSPACED}]"
        opening = rf"[[\p{{L}}\p{{N}}_]--{_UNSPACED}]"
        endings = _any(c for c in self.clitics if c[-1] != "'") + rf"(?!{letter})"
        # A word stops short of a clitic, which may begin with a letter, as n't does.
        run = rf"{letter}*+"
        stems = [c.partition("'")[0] for c in self.clitics if c[0] != "'" and c[-1] != "'"]
        if stems:
            run = rf"(?:{letter}*+(?!['’])|(?:(?!{endings}){letter})*+)"
        joints = "|".join(
            rf"(?<={_KINDS[left]}){regex.escape(mark)}(?={_KINDS[right]})"
            for left, mark, right in map(tuple, self.joints)
        )
        word = (
            rf"{opening}{run}(?:(?=[\p{{P}}+])(?!{endings})(?:{joints or '(?!)'}){opening}{run})*+"
        )
        abbreviation = rf"(?:\p{{L}}\.){{2,12}}|\p{{Lu}}\.|{_any(self.abbreviations, '')}"
        if self.version > 1:
            abbreviation += rf"|^[\p{{Lu}}\p{{Ll}}]\p{{M}}*+\.$|{_any(_IN_ANY_CASE)}"
        alternatives = [
            r"""(?:https?://|www\.)[!-~]*[\w/=#]""",
            abbreviation if self.abbreviations else "(?!)",
            endings,
            _any(c for c in self.clitics if c[-1] == "'"),
            rf"[{regex.escape(self.sigils)}]?{word}" if self.sigils else word,
            r"\.{2,}|-{2,}",
            _GRAPHEME.pattern,
        ]
        return regex.compile("|".join(alternatives), regex.V1)


class _Remembered(dict[str, Sequence[str]]):
    """Each word's tokens, in bounded memory."""

    def __init__(self, split: Callable[[str], Sequence[str]]) -> None:
        self._split = split

    def __missing__(self, word: str) -> Sequence[str]:
        tokens = self._split(word)
        if len(word) <= _LONGEST_WORD:
            if len(self) >= _MOST_WORDS:
                self.clear()
            self[word] = tokens
        return tokens


def _any(words: Iterable[str], flags: str = "i") -> str:
    """A pattern for any of the words, with either apostrophe."""
    escaped = (regex.escape(word).replace("'", f"[{_APOSTROPHES}]") for word in words)
    return f"(?{flags}:{'|'.join(escaped) or '(?!)'})"
