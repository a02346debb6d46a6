"""Splitting raw text into sentences and tokens, the way that a corpus was split."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import regex

from nertagger.config.models import Unit
from nertagger.limits import MAX_TOKENS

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
_JOINT = regex.compile(r"(?<=([\p{L}\p{M}\p{N}]))[\p{P}+](?=([\p{L}\p{N}]))")
_CLITIC = regex.compile(r"(?i)n?['’]\p{L}{1,2}|\p{L}{1,2}['’]")
_ABBREVIATION = regex.compile(r"\p{L}{1,6}\.")
# A sentence ends at a line break; after a full-width stop; or after another stop and a space,
# unless a small letter follows. Closing quotes and brackets stay with it. A run of stops is tried
# only from its first, since it would fail in the same way from each of the others.
_CLOSERS = r"""[\p{Pe}\p{Pf}"']*+"""
_BREAK = regex.compile(
    r"[\n\r\v\f\x85\u2028\u2029]"
    rf"|[。！？｡።][\p{{STerm}}]*+{_CLOSERS}"
    r"|(?P<stop>\p{STerm}(?<!\p{STerm}{2})\p{STerm}*+)"
    rf"{_CLOSERS}(?=\s++[^\p{{Ll}}])"
)


class Tokens(NamedTuple):
    """One sentence of a text, with each token's offsets in that text."""

    tokens: Sequence[str]
    starts: Sequence[int]
    ends: Sequence[int]

    def part(self, cut: slice) -> "Tokens":
        return Tokens(self.tokens[cut], self.starts[cut], self.ends[cut])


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
    abbreviations: tuple[str, ...] = ("Dr.", "Jr.", "Mr.", "Mrs.", "Ms.", "Prof.", "St.")
    """Words that keep their full stop. If there are any, so do initials and acronyms."""

    def sentences(self, text: str) -> Iterator[Tokens]:
        """Every character that is not white space lands in exactly one token."""
        breaks = _BREAK.finditer(text)
        boundary = next(breaks, None)
        tokens: list[str] = []
        starts: list[int] = []
        ends: list[int] = []
        for match in self._pattern.finditer(text):
            start, end = match.span()
            finished = len(tokens) == MAX_TOKENS
            while boundary and boundary.end() <= start:
                finished = finished or (bool(tokens) and _ends_sentence(boundary, starts))
                boundary = next(breaks, None)
            if finished:
                yield Tokens(tokens, starts, ends)
                tokens, starts, ends = [], [], []
            tokens.append(text[start:end])
            starts.append(start)
            ends.append(end)
        if tokens:
            yield Tokens(tokens, starts, ends)

    def units(self, tokens: Sequence[str]) -> Tokens:
        """Split given tokens into the model's units. Each unit's offsets count the given tokens."""
        joined = "".join(tokens)
        if self.unit == "word" and (joined.isascii() or not UNSPACED.search(joined)):
            return Tokens(tokens, range(len(tokens)), range(1, len(tokens) + 1))
        pieces = [self._pieces(token) for token in tokens]
        starts = [index for index, parts in enumerate(pieces) for _ in parts]
        return Tokens([part for parts in pieces for part in parts], starts, [i + 1 for i in starts])

    def _pieces(self, token: str) -> list[str]:
        if len(token) > 1 and (self.unit == "character" or UNSPACED.search(token)):
            return self._pattern.findall(token) or [token]
        return [token]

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
        alternatives = [
            r"[A-Za-z]++(?= )",  # The commonest case, tried first for speed.
            r"""(?:https?://|www\.)[!-~]*[\w/=#]""",
            rf"(?:\p{{L}}\.){{2,12}}|\p{{Lu}}\.|{_any(self.abbreviations, '')}"
            if self.abbreviations
            else "(?!)",
            endings,
            _any(c for c in self.clitics if c[-1] == "'"),
            rf"[{regex.escape(self.sigils)}]?{word}" if self.sigils else word,
            r"\.{2,}|-{2,}",
            _GRAPHEME.pattern,
        ]
        return regex.compile("|".join(alternatives), regex.V1)


def learn_tokenizer(sentences: Sequence[Sequence[str]], unit: Unit) -> Tokenizer:
    """A tokenizer with the habits of a tokenised corpus."""
    if unit == "character":
        return Tokenizer(unit)
    counts = Counter(token for sentence in sentences for token in sentence)
    inside: Counter[str] = Counter()
    apart: Counter[str] = Counter()
    for token, count in counts.items():
        for match in _JOINT.finditer(token):
            inside[_joint(match[1], match[0], match[2])] += count
    for sentence in sentences:
        for left, mark, right in zip(sentence, sentence[1:], sentence[2:], strict=False):
            if len(mark) == 1 and not mark.isalnum() and left[-1:].isalnum() & right[:1].isalnum():
                apart[_joint(left[-1], mark, right[0])] += 1

    # Dashes and stops that stood between spaces count as apart too, so `inside` is favoured.
    joints = {joint for joint in inside if 2 * inside[joint] > apart[joint]}
    joints |= {joint for joint in Tokenizer.joints if not apart[joint]}
    sigils = [s for s in "#@" if sum(n for t, n in counts.items() if t[:1] == s) > 2 * counts[s]]
    clitics = {t.lower().replace("’", "'") for t, n in counts.items() if n > 1 and _is_clitic(t)}
    abbreviations = [
        token
        for token, count in counts.items()
        if _ABBREVIATION.fullmatch(token) and 2 * count >= counts[token[:-1]]
    ]
    return Tokenizer(
        unit,
        tuple(sorted(joints)),
        "".join(sigils),
        tuple(sorted(clitics)),
        tuple(sorted(abbreviations)),
    )


def choose_unit(texts: Iterable[str]) -> Unit:
    """Characters, if scripts without spaces make up a third of the letters or more."""
    counts = Counter(character for text in texts for character in set(text[:1000]))
    letters = sum(count for character, count in counts.items() if character.isalpha())
    unspaced = sum(count for character, count in counts.items() if UNSPACED.match(character))
    return "character" if 3 * unspaced >= letters > 0 else "word"


def _is_clitic(token: str) -> bool:
    return bool(_CLITIC.fullmatch(token))


def _joint(left: str, mark: str, right: str) -> str:
    return f"{'0' if left.isnumeric() else 'a'}{mark}{'0' if right.isnumeric() else 'a'}"


def _any(words: Iterable[str], flags: str = "i") -> str:
    """A pattern for any of the words, with either apostrophe."""
    escaped = (regex.escape(word).replace("'", f"[{_APOSTROPHES}]") for word in words)
    return f"(?{flags}:{'|'.join(escaped) or '(?!)'})"


def _ends_sentence(boundary: regex.Match[str], starts: list[int]) -> bool:
    """A stop that is part of a word, as in `Dr.`, ends no sentence."""
    stop = boundary.start("stop")
    for start in reversed(starts):
        if start <= stop or stop < 0:
            return start == stop or stop < 0
    return True
