"""Splitting text into tokens. `splitting` finds the sentences.

A model of tokenised data splits text as that data was split. A model of raw text cuts finely, at
every change in the class of character, so that any span can be a run of its tokens.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import regex

from nertagger.config.models import Unit
from nertagger.kernels.hashing import salted_hash
from nertagger.text.characters import UNSPACED
from nertagger.text.spacing import JOINED, gaps, mark_joined

_KINDS = {"a": r"[\p{L}\p{M}]", "0": r"\p{N}"}
_APOSTROPHES = "'’"
SPELLING_MARKS = ".．:'’＇"
"""Abbreviations, clitics and URLs hold one. In any other word, the rules treat a to z alike."""

# In a run of flags, \X counts back to the run's start, so only the last flag is left to it.
_FLAG_HALF = r"[\U0001F1E6-\U0001F1FF]"
_GRAPHEME = regex.compile(rf"{_FLAG_HALF}{{2}}(?={_FLAG_HALF})|(?!\s)\X|\S")
# Where a sentence begins straight after a full stop, as in `London.Peter`. An address has none.
_RUN_ON = regex.compile(r"(?<=(?:[\p{L}\p{N}]\p{M}{0,3}){2}[.．])(?=\p{Lu}\p{M}{0,3}\p{Ll})")
_RUN_ON_BEFORE_VERSION_3 = regex.compile(r"(?<=[\p{L}\p{M}\p{N}]{2}[.．])(?=\p{Lu}\p{Ll})")
_ADDRESS = "@", "/", "www."
# It ends before whatever encloses it, or parts it from the next field.
_URL = (
    r"(?:https?://|www\.)(?:[0-9A-Za-z_!#$%&*+./:;=?@~-]|'(?=[a-z])|,(?![A-Z])|\([!#-'*-;A-z]*+\))*"
    r"(?:[\w/=#]|\([!#-'*-;A-z]*+\))"
)
_URL_BEFORE_VERSION_3 = r"(?:https?://|www\.)[!-~]*[\w/=#]"

_MARKS = r"[\p{M}\u200c\u200d]*+"
_CAPITAL = rf"[\p{{Lu}}\p{{Lt}}]{_MARKS}"
_SMALL = rf"[\p{{Lowercase}}&&\p{{L}}]{_MARKS}"
_CASELESS = rf"[\p{{L}}--\p{{Cased}}--{UNSPACED.pattern}]{_MARKS}"
# `DRAlberto` is `DR` and `Alberto`, `McCoy` is `Mc` and `Coy`, and `URLs` is whole.
_CHARACTER_RUN = regex.compile(
    rf"{_CAPITAL}(?:{_CAPITAL}(?!{_SMALL}{_SMALL}))*+(?:{_SMALL})*+|(?:{_SMALL})++"
    rf"|(?:{_CASELESS})++|\d++(?!\p{{M}})|\.{{2,}}|-{{2,}}|{_GRAPHEME.pattern}",
    regex.V1,
)
# Where a sentence may begin without a space before it.
_STOPS = "。！？｡።!?"
_AFTER_STOP = regex.compile(rf"(?<=[{_STOPS}])(?=[\p{{L}}\p{{N}}\p{{P}}])")

TITLES = "Dr", "Gen", "Gov", "Jr", "Mr", "Mrs", "Ms", "Mt", "Prof", "Rev", "Sen", "Sr", "St"
# These mean nothing else in another case, as MS and rev do.
_IN_ANY_CASE = "dr.", "jr.", "mr.", "mrs.", "mt.", "prof.", "st."
# A learned abbreviation has up to six letters, and in another case up to three times as many.
_MAY_BE_LISTED = regex.compile(r"[\p{L}\p{M}]{1,18}+\.")
# Full-width letters and digits, and the marks that occur inside words.
_NARROW = {
    code + 0xFEE0: code for code in range(128) if chr(code).isalnum() or chr(code) in ".'-&@/"
}
# Most words are this simple, and `re` takes a tenth of the time that the whole pattern does.
_PLAIN = re.compile(r'([A-Za-z]+)([.,;:!?]?[")]?)')
_MAX_CACHED_WORDS = 100_000
_MAX_CACHED_LENGTH = 40


class Tokens(NamedTuple):
    """One sentence of a text, with each token's offsets in that text."""

    tokens: Sequence[str]
    starts: Sequence[int]
    ends: Sequence[int]


@dataclass(frozen=True)
class Tokenizer:
    """Scripts without spaces always split into characters; with that `unit`, everything does."""

    unit: Unit = "word"
    infixes: tuple[str, ...] = ("0,0", "0.0", "0:0", "a&a", "a'a", "a.a", "a’a")
    """Punctuation that stays inside a word, between letters (`a`) or digits (`0`)."""
    prefixes: str = ""
    """Marks such as # and @ that stay on the front of a word."""
    clitics: tuple[str, ...] = ("'s",)
    """Pieces with an apostrophe that are tokens of their own, in lower case."""
    abbreviations: tuple[str, ...] = tuple(f"{title}." for title in TITLES)
    """Words that keep their full stop. If there are any, so do initials and acronyms."""
    forbidden_boundaries: tuple[str, ...] = ()
    """For characters: the kinds of `word_interiors` at which no entity begins or ends."""
    fine: bool = False
    """Whether it cuts at every change of class, in place of the rules for words above. Its tokens
    then bear the marks of `spacing`."""
    joined_prefixes: tuple[str, ...] = ()
    joined_suffixes: tuple[str, ...] = ()
    """What a fine tokenizer also cuts from a run of letters, such as Arabic's و or Korean's 은."""
    special_cases: tuple[str, ...] = ()
    """The further tokens that it cuts: each with spaces at its cuts, or its hash and offsets."""
    non_breaking: tuple[str, ...] = ()
    """The `splitting.break_contexts` in which no sentence ends."""
    markup: tuple[str, ...] = ()
    """The kinds of markup that are taken out of raw text before it is split."""
    salt: int | None = None
    """With one, the words in `abbreviations`, `special_cases` and `non_breaking` are hashes."""
    emoji_entities: bool = True
    """Whether an emoji can be part of an entity."""
    version: int = 3
    """Of the rules. In version 1, only a stop before a space and a capital ends a sentence."""

    def tokens(self, text: str) -> list[str]:
        """Return the text's tokens. Every character but white space lands in exactly one."""
        return list(chain.from_iterable(map(self._word_cache.__getitem__, text.split())))

    def split_word(self, word: str) -> Sequence[str]:
        """Return the tokens of a word, which here is whatever lies between white space."""
        return self._split_finely(word) if self.fine else self._split_by_rules(word)

    def is_non_breaking(self, context: str) -> bool:
        return self._key(context) in self._non_breaking

    def hashed(self, salt: int) -> "Tokenizer":
        """Return the same tokenizer without its words in clear, unless it already has none."""
        if self.salt is not None:
            return self
        key = replace(self, salt=salt)._key
        cases = (" ".join([key(run), *map(str, cuts)]) for run, cuts in self._special_cuts.items())
        return replace(
            self,
            salt=salt,
            abbreviations=tuple(sorted(map(key, self.abbreviations))),
            special_cases=tuple(sorted(cases)),
            non_breaking=tuple(sorted(map(key, self.non_breaking))),
        )

    def _key(self, text: str) -> str:
        return text if self.salt is None else f"{salted_hash(text, self.salt):016x}"

    def splits_any(self, tokens: Sequence[str]) -> bool:
        """Whether some of these given tokens may hold several of the model's units."""
        if self.fine:
            return True
        joined = "".join(tokens)
        if self.unit == "character":
            return len(joined) > len(tokens) or not all(tokens)
        return not joined.isascii() and bool(UNSPACED.search(joined))

    def units(self, tokens: Sequence[str]) -> Tokens:
        """Return given tokens as the model's units, whose offsets count the given tokens."""
        if not self.splits_any(tokens):
            return Tokens(tokens, range(len(tokens)), range(1, len(tokens) + 1))
        pieces = [self._pieces(token) for token in tokens]
        if self.fine:
            _mark_touching(pieces, gaps(tokens))
        units = [part for parts in pieces for part in parts]
        starts = [index for index, parts in enumerate(pieces) for _ in parts]
        return Tokens(units, starts, ends=[start + 1 for start in starts])

    def _pieces(self, token: str) -> list[str]:
        if self.fine:
            return self.tokens(token) or [token]
        if len(token) > 1 and (self.unit == "character" or UNSPACED.search(token)):
            return self._find_tokens(token) or [token]
        return [token]

    @property
    def run_on(self) -> regex.Pattern[str]:
        """Matches where a sentence begins straight after a full stop."""
        return _RUN_ON if self.version > 2 else _RUN_ON_BEFORE_VERSION_3

    @cached_property
    def _non_breaking(self) -> frozenset[str]:
        return frozenset(self.non_breaking)

    @cached_property
    def _word_cache(self) -> "_WordCache":
        return _WordCache(self.split_word)

    @cached_property
    def _abbreviations(self) -> frozenset[str]:
        return frozenset(self.abbreviations)

    def _split_finely(self, word: str) -> Sequence[str]:
        parts = [word]
        if not word.isalnum():
            clauses = _AFTER_STOP.split(word)
            parts = [part for clause in clauses for part in self._cut_run_ons(clause)]
        pattern = _GRAPHEME if self.unit == "character" else _CHARACTER_RUN
        tokens: list[str] = []
        for part in parts:
            pieces = pattern.findall(part)
            if self.joined_prefixes or self.joined_suffixes or self.special_cases:
                pieces = [piece for run in pieces for piece in self._cut_run(run)]
            tokens += mark_joined(pieces) if len(pieces) > 1 else pieces
        return tokens

    def _cut_run_ons(self, word: str) -> list[str]:
        if "." in word[:-2] and not any(mark in word for mark in _ADDRESS):
            return self.run_on.split(word)
        return [word]

    def _cut_run(self, run: str) -> Sequence[str]:
        """Cut at every affix that fits, since the longest need not be the one that is meant."""
        cuts = set(self._special_cuts.get(self._key(run), ()) if self.special_cases else ())
        if run.startswith(self.joined_prefixes) or run.endswith(self.joined_suffixes):
            cuts.update(len(prefix) for prefix in self.joined_prefixes if has_prefix(run, prefix))
            cuts.update(
                len(run) - len(suffix) for suffix in self.joined_suffixes if has_suffix(run, suffix)
            )
        if not cuts:
            return [run]
        return [run[start:end] for start, end in pairwise([0, *sorted(cuts), len(run)])]

    @cached_property
    def _special_cuts(self) -> dict[str, list[int]]:
        cases = (case.split() for case in self.special_cases)
        if self.salt is not None:
            return {key: list(map(int, cuts)) for key, *cuts in cases}
        return {"".join(pieces): list(accumulate(map(len, pieces[:-1]))) for pieces in cases}

    def _split_by_rules(self, word: str) -> Sequence[str]:
        if self.unit == "word" and (plain := _PLAIN.fullmatch(word)):
            letters, marks = plain.groups()
            if marks[:1] != "." or not self._may_be_abbreviation(f"{letters}."):
                return letters, *marks
        if self.version == 1 or self.unit == "character":
            return self._find_tokens(word)
        narrow = word if word.isascii() else word.translate(_NARROW)
        tokens = tuple(chain.from_iterable(map(self._find_tokens, self._cut_run_ons(narrow))))
        if narrow == word:
            return tokens
        offsets = accumulate(map(len, tokens), initial=0)
        return [word[start:end] for start, end in pairwise(offsets)]

    def _may_be_abbreviation(self, word: str) -> bool:
        is_built_in = len(word) == 2 or word.lower() in _IN_ANY_CASE
        return is_built_in or self._is_listed(word)

    def _is_listed(self, word: str) -> bool:
        return self._key(word) in self._abbreviations

    def _find_tokens(self, word: str) -> list[str]:
        """Return the pattern's matches, or a listed abbreviation where one begins a token."""
        if self.unit == "character" or "." not in word or not _MAY_BE_LISTED.search(word):
            return self._pattern.findall(word)
        tokens = []
        done = 0
        while match := self._pattern.search(word, done):
            listed = _MAY_BE_LISTED.match(word, match.start())
            is_listed = listed and self._is_listed(listed[0])
            if listed and is_listed and not self._url_or_acronym.match(word, match.start()):
                match = listed
            tokens.append(match[0])
            done = match.end()
        return tokens

    @cached_property
    def _url_or_acronym(self) -> regex.Pattern[str]:
        url = _URL if self.version > 2 else _URL_BEFORE_VERSION_3
        stop = r"\p{M}{0,3}\." if self.version > 2 else r"\."
        acronym = rf"(?:\p{{L}}{stop}){{2,12}}|\p{{Lu}}{stop}"
        return regex.compile(f"{url}|{acronym}" if self.abbreviations else url, regex.V1)

    @cached_property
    def _pattern(self) -> regex.Pattern[str]:
        if self.unit == "character":
            return _GRAPHEME
        letter = rf"[[\w\u00ad]--{UNSPACED.pattern}]"
        opening = rf"[[\p{{L}}\p{{N}}_]--{UNSPACED.pattern}]"
        # Some clitics begin a word, as l' does. The others end one.
        proclitics = [clitic for clitic in self.clitics if clitic[-1] == "'"]
        enclitics = [clitic for clitic in self.clitics if clitic[-1] != "'"]
        endings = _any_of(enclitics) + rf"(?!{letter})"
        # A word stops short of a clitic, which may begin with a letter, as n't does.
        run = rf"{letter}*+"
        if any(clitic[0] != "'" for clitic in enclitics):
            run = rf"(?:{letter}*+(?!['’])|(?:(?!{endings}){letter})*+)"
        infixes = "|".join(
            rf"(?<={_KINDS[left]}){regex.escape(mark)}(?={_KINDS[right]})"
            for left, mark, right in map(tuple, self.infixes)
        )
        word = (
            rf"{opening}{run}(?:(?=[\p{{P}}+])(?!{endings})(?:{infixes or '(?!)'}){opening}{run})*+"
        )
        initial_or_title = rf"^[\p{{Lu}}\p{{Ll}}]\p{{M}}*+\.$|{_any_of(_IN_ANY_CASE)}"
        alternatives = [
            self._url_or_acronym.pattern,
            initial_or_title if self.abbreviations and self.version > 1 else "(?!)",
            endings,
            _any_of(proclitics),
            rf"[{regex.escape(self.prefixes)}]?{word}" if self.prefixes else word,
            r"\.{2,}|-{2,}",
            _GRAPHEME.pattern,
        ]
        return regex.compile("|".join(alternatives), regex.V1)


def has_prefix(run: str, prefix: str) -> bool:
    """Whether a stem of two characters or more follows it, and not a mark on its last letter."""
    return len(run) > len(prefix) + 1 and run.startswith(prefix) and run[len(prefix)].isalpha()


def has_suffix(run: str, suffix: str) -> bool:
    return len(run) > len(suffix) + 1 and run.endswith(suffix)


def _mark_touching(pieces: Sequence[list[str]], spaces: Sequence[str]) -> None:
    """Mark each given token that touches the one before, as characters of a text do."""
    for (before, after), space in zip(pairwise(pieces), spaces[1:], strict=True):
        if not space and before[-1].strip() and after[0].strip(_STOPS).strip():
            after[0] = JOINED + after[0]


class _WordCache(dict[str, Sequence[str]]):
    """Each word's tokens, in bounded memory."""

    def __init__(self, split: Callable[[str], Sequence[str]]) -> None:
        self._split = split

    def __missing__(self, word: str) -> Sequence[str]:
        tokens = self._split(word)
        if len(word) <= _MAX_CACHED_LENGTH:
            if len(self) >= _MAX_CACHED_WORDS:
                self.clear()
            self[word] = tokens
        return tokens


def _any_of(words: Iterable[str]) -> str:
    """Return a pattern for any of the words, in any case and with either apostrophe."""
    escaped = (regex.escape(word).replace("'", f"[{_APOSTROPHES}]") for word in words)
    return f"(?i:{'|'.join(escaped) or '(?!)'})"
