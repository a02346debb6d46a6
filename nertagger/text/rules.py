"""A user's rules: patterns and names that are entities, and texts that never are.

A run of whole words is hashed by a polynomial over its characters. All runs grow at once, a word at
a time, while a table of hashes says that some name begins so. The few that it takes for whole names
are compared with the names themselves.
"""

import os
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray
from pydantic import Field, ValidationError

from nertagger.config.loading import read_yaml
from nertagger.config.section import LISTED, Section
from nertagger.errors import UserError, quote
from nertagger.io.files import read_lines
from nertagger.text.characters import UNSPACED, Classifier
from nertagger.text.spans import Span, longest_apart

MAX_NAME = 200
"""In characters."""

_WINDOW, _MARGIN, _NAMES_AT_ONCE = 2**16, 5 * MAX_NAME, 2**14
_BASE = 0x9E3779B97F4A7C15
_POWERS, _INVERSES = (
    np.full(_WINDOW + _MARGIN, base, np.uint64).cumprod() for base in (_BASE, pow(_BASE, -1, 2**64))
)
_SPACE, _IN_WORD, _ALONE = 1, 2, 3
_WHOLE, _BEGUN = 1, 2

RulesSource = str | os.PathLike[str] | Mapping[str, Any]

# A pattern is given a second for each text, and another for each so many characters.
_CHARACTERS_A_SECOND = 200_000
_Type = Annotated[str, Field(pattern=r"\S")]


def _class_of(character: str) -> int:
    if character.isspace():
        return _SPACE
    in_word = character.isalnum() or unicodedata.category(character)[0] == "M"
    return _IN_WORD if in_word and not UNSPACED.match(character) else _ALONE


_classes = Classifier(_class_of)


class Names:
    """A name matches whole words, in its own letter case, whatever white space parts them."""

    def __init__(self, names: Sequence[str]) -> None:
        """Each has single spaces between its words, and none around them."""
        self._names, bits = names, min(len(names).bit_length() + 6, 26)
        self._shift, self._possible = np.uint64(64 - bits), np.zeros(2**bits, np.uint8)
        parts = []
        for start in range(0, len(names), _NAMES_AT_ONCE):
            whole, begun = _hashes(names[start : start + _NAMES_AT_ONCE])
            self._possible[whole >> self._shift] |= _WHOLE
            self._possible[begun >> self._shift] |= _BEGUN
            parts.append(whole)
        hashes = np.concatenate(parts)
        self._order = hashes.argsort(kind="stable")
        self._hashes = hashes[self._order]

    def find(self, text: str) -> Iterator[tuple[int, int, int]]:
        """The start, the end and the number of every match, in no order."""
        for offset in range(0, len(text), _WINDOW):
            part = text[offset : offset + _WINDOW + _MARGIN]
            for start, end, rank in self._candidates(part, text[max(offset - 1, 0) : offset]):
                words, own = " ".join(part[start:end].split()), self._hashes[rank]
                while start < _WINDOW and rank < len(self._hashes) and self._hashes[rank] == own:
                    if self._names[number := self._order[rank]] == words:
                        yield offset + start, offset + end, int(number)
                    rank += 1

    def _candidates(self, text: str, before: str) -> Iterator[tuple[int, int, int]]:
        """Runs that have a name's hash, each with that hash's first rank."""
        places, edges = _words(text, before)
        sums = _sums(_codes(text)[places] * _POWERS[: len(places)])[edges]
        inverses = _INVERSES[edges[:-1]] * _POWERS[0]
        growing, words = np.arange(len(edges) - 1), 1
        while len(growing) and words <= MAX_NAME:
            hashes = (sums[growing + words] - sums[growing]) * inverses[growing]
            possible = self._possible[hashes >> self._shift]
            whole = np.flatnonzero(possible & _WHOLE)
            ranks = self._hashes.searchsorted(hashes[whole]).clip(0, len(self._hashes) - 1)
            known = self._hashes[ranks] == hashes[whole]
            firsts = growing[whole[known]]
            starts, ends = places[edges[firsts]], places[edges[firsts + words] - 1] + 1
            yield from zip(starts.tolist(), ends.tolist(), ranks[known].tolist(), strict=True)
            words += 1
            growing = growing[(possible & _BEGUN > 0) & (growing + words < len(edges))]


def _words(text: str, before: str = "") -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The places of all but white space, and the edges of the words among those places."""
    classes = _classes((before or " ") + text)
    places = np.flatnonzero(classes[1:] != _SPACE)
    joined = ((classes[1:] == _IN_WORD) & (classes[:-1] == _IN_WORD))[places]
    return places, np.append(np.flatnonzero(~joined), len(places))


def _hashes(names: Sequence[str]) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Of the names, and of each one's first word, first two words, and so on short of all."""
    places, edges = _words(text := " ".join(names))
    lengths = np.fromiter((len(name) - name.count(" ") for name in names), np.int64)
    stops = lengths.cumsum()
    firsts = (stops - lengths).repeat(lengths)
    sums = _sums(_codes(text)[places] * _POWERS[np.arange(len(places)) - firsts])
    inner = np.setdiff1d(edges[1:], stops, assume_unique=True)
    return sums[stops] - sums[stops - lengths], sums[inner] - sums[firsts[inner]]


def _sums(terms: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return np.append(np.uint64(0), terms.cumsum())


def _codes(text: str) -> NDArray[np.uint64]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.uint64) + 1


class _Typed(Section):
    """As the user writes them. In place of a list of names, a string is the path of a file."""

    patterns: dict[_Type, Annotated[list[str], LISTED]] | None = None
    always: dict[_Type, list[str] | str] | None = None
    never: list[str] | str | None = None


class Match(NamedTuple):
    span: Span
    rule: str
    """`patterns` or `always`."""


class Rules:
    def __init__(
        self, patterns: dict[str, list[str]], always: dict[str, list[str]], never: list[str]
    ) -> None:
        self.patterns, self.always, self.never = patterns, always, never
        self._never = frozenset(never)
        self._compiled = [(t, _compiled(p, t)) for t, own in patterns.items() for p in own]
        self._types, self._stops = list(always), list(accumulate(map(len, always.values())))

    @property
    def types(self) -> list[str]:
        return [*self.patterns, *self.always]

    def to_json(self) -> dict[str, Any]:
        return {"patterns": self.patterns, "always": self.always, "never": self.never}

    def forbids(self, text: str) -> bool:
        return " ".join(text.split()) in self._never

    def find(self, texts: Sequence[str]) -> dict[int, list[Match]]:
        """By the number of each text that has any. Of overlapping ones, the longest stays."""
        found: defaultdict[int, dict[Span, str]] = defaultdict(dict)
        for owner, span in self._listed(texts):
            found[owner].setdefault(span, "always")
        for owner, span in self._matching(texts):
            found[owner].setdefault(span, "patterns")
        return {n: [Match(s, own[s]) for s in longest_apart(own)] for n, own in found.items()}

    @cached_property
    def _names(self) -> Names | None:
        names = list(chain.from_iterable(self.always.values()))
        return Names(names) if names else None

    def _listed(self, texts: Sequence[str]) -> Iterator[tuple[int, Span]]:
        if self._names is None:
            return
        offsets = list(accumulate((len(text) + 1 for text in texts), initial=0))
        for start, end, number in self._names.find("\0".join(texts)):
            owner, kind = bisect_right(offsets, start) - 1, bisect_right(self._stops, number)
            if end < offsets[owner + 1]:
                yield owner, Span(start - offsets[owner], end - offsets[owner], self._types[kind])

    def _matching(self, texts: Sequence[str]) -> Iterator[tuple[int, Span]]:
        for label, pattern in self._compiled:
            for owner, text in enumerate(texts):
                try:
                    matches = [
                        *pattern.finditer(text, timeout=1 + len(text) / _CHARACTERS_A_SECOND)
                    ]
                except TimeoutError:
                    raise UserError(
                        f"the pattern {quote(pattern.pattern)} for {label} was stopped, as it "
                        f"backtracks too long on {quote(text)}. Avoid a repeat inside a repeat."
                    ) from None
                for match in matches:
                    if (words := match[0].strip()) and not self.forbids(words):
                        start = match.end() - len(match[0].lstrip())
                        yield owner, Span(start, start + len(words), label)


def read_rules(source: RulesSource) -> Rules:
    """From a YAML file, or a mapping with the same keys. Paths start at that file's folder."""
    name, folder = "rules", Path()
    if not isinstance(source, Mapping):
        name, folder = str(source), Path(source).parent
        source = read_yaml(Path(source), nulls=[""]) or {}  # Null is a surname too.
    try:
        typed = _Typed.model_validate(source)
        always = {label: _names(own, folder) for label, own in (typed.always or {}).items()}
        rules = Rules(typed.patterns or {}, always, _names(typed.never or [], folder))
    except ValidationError as error:
        fault = error.errors()[0]
        raise UserError(
            f"{name}: {'.'.join(map(str, fault['loc'][:2])) or 'the file'} cannot be "
            f"{quote(fault['input'])}. Expected `patterns: {{TYPE: REGEX}}`, "
            "`always: {TYPE: [NAME, ...]}` and `never: [TEXT, ...]`."
        ) from None
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    seen = set(rules.never)
    for label, own in always.items():
        if both := seen.intersection(own):
            raise UserError(f"{name}: {quote(min(both))} is under {label} and elsewhere. Keep one.")
        seen.update(own)
    return rules


def _names(given: list[str] | str, folder: Path) -> list[str]:
    if isinstance(given, str):
        if not (path := folder / Path(given).expanduser()).is_file():
            raise UserError(f"{quote(given)} is no file. If it is a name, put it in [brackets].")
        given = [line for _, line in read_lines(path)]
    if odd := next((n for n in given if len(n) > MAX_NAME or "\t" in n.strip()), None):
        raise UserError(
            f"{quote(odd)} has a tab, or is over the limit of {MAX_NAME} characters for a name."
        )
    return [name for name in map(" ".join, map(str.split, given)) if name]


def _compiled(pattern: str, label: str) -> regex.Pattern[str]:
    if "\b" in pattern:
        raise UserError(
            f"the pattern for {label} has a backspace, as YAML reads \\b in double quotes. Put it "
            "in single quotes."
        )
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError) as error:
        raise UserError(
            f"the pattern {quote(pattern)} for {label} is not valid: {error}."
        ) from None
