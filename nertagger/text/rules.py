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
from nertagger.text.characters import UNSPACED, Classifier, code_points
from nertagger.text.spans import Span, longest_apart

_MAX_NAME = 200  # characters

# A text is searched a window at a time. A match that starts in a window may end in its margin.
_WINDOW = 2**16
_MARGIN = 5 * _MAX_NAME
_NAMES_AT_ONCE = 2**14
_BASE = 0x9E3779B97F4A7C15
_POWERS = np.full(_WINDOW + _MARGIN, _BASE, np.uint64).cumprod()
_INVERSES = np.full(_WINDOW + _MARGIN, pow(_BASE, -1, 2**64), np.uint64).cumprod()
_SPACE, _IN_WORD, _ALONE = 1, 2, 3
# The bits of the filter: a hash may be that of a whole name, or of a name's first words.
_WHOLE, _PREFIX = 1, 2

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
        """Each name has single spaces between its words, and none around them."""
        self._names = names
        bits = min(len(names).bit_length() + 6, 26)
        self._shift = np.uint64(64 - bits)
        self._filter = np.zeros(2**bits, np.uint8)
        parts = []
        for start in range(0, len(names), _NAMES_AT_ONCE):
            whole, prefixes = _hashes(names[start : start + _NAMES_AT_ONCE])
            self._filter[whole >> self._shift] |= _WHOLE
            self._filter[prefixes >> self._shift] |= _PREFIX
            parts.append(whole)
        hashes = np.concatenate(parts)
        self._order = hashes.argsort(kind="stable")
        self._hashes = hashes[self._order]

    def find(self, text: str) -> Iterator[tuple[int, int, int]]:
        """Yield the start, the end and the name's index of every match, in no order."""
        for offset in range(0, len(text), _WINDOW):
            part = text[offset : offset + _WINDOW + _MARGIN]
            before = text[max(offset - 1, 0) : offset]
            for start, end, rank in self._candidates(part, before):
                if start >= _WINDOW:  # The next window finds it.
                    continue
                words = " ".join(part[start:end].split())
                name_hash = self._hashes[rank]
                while rank < len(self._hashes) and self._hashes[rank] == name_hash:
                    index = self._order[rank]
                    if self._names[index] == words:
                        yield offset + start, offset + end, int(index)
                    rank += 1

    def _candidates(self, text: str, before: str) -> Iterator[tuple[int, int, int]]:
        """Yield the start and end of each run that has a name's hash, and that hash's rank."""
        offsets, edges = _words(text, before)
        sums = _prefix_sums(_codes(text)[offsets] * _POWERS[: len(offsets)])[edges]
        inverses = _INVERSES[edges[:-1]] * _POWERS[0]
        growing = np.arange(len(edges) - 1)  # The first word of each run that may yet be a name.
        words = 1
        while len(growing) and words <= _MAX_NAME:
            hashes = (sums[growing + words] - sums[growing]) * inverses[growing]
            flags = self._filter[hashes >> self._shift]
            whole = np.flatnonzero(flags & _WHOLE)
            ranks = self._hashes.searchsorted(hashes[whole]).clip(0, len(self._hashes) - 1)
            known = self._hashes[ranks] == hashes[whole]
            firsts = growing[whole[known]]
            starts = offsets[edges[firsts]]
            ends = offsets[edges[firsts + words] - 1] + 1
            yield from zip(starts.tolist(), ends.tolist(), ranks[known].tolist(), strict=True)
            words += 1
            growing = growing[(flags & _PREFIX > 0) & (growing + words < len(edges))]


def _words(text: str, before: str = "") -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the offsets of all but white space, and the words' edges as indices into those."""
    classes = _classes((before or " ") + text)
    offsets = np.flatnonzero(classes[1:] != _SPACE)
    joined = ((classes[1:] == _IN_WORD) & (classes[:-1] == _IN_WORD))[offsets]
    return offsets, np.append(np.flatnonzero(~joined), len(offsets))


def _hashes(names: Sequence[str]) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Return the hashes of the names, and of their prefixes: a first word, two words, and so on."""
    text = " ".join(names)
    offsets, edges = _words(text)
    lengths = np.fromiter((len(name) - name.count(" ") for name in names), np.int64)
    stops = lengths.cumsum()
    firsts = (stops - lengths).repeat(lengths)
    sums = _prefix_sums(_codes(text)[offsets] * _POWERS[np.arange(len(offsets)) - firsts])
    inner = np.setdiff1d(edges[1:], stops, assume_unique=True)
    return sums[stops] - sums[stops - lengths], sums[inner] - sums[firsts[inner]]


def _prefix_sums(terms: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return np.append(np.uint64(0), terms.cumsum())


def _codes(text: str) -> NDArray[np.uint64]:
    return code_points(text).astype(np.uint64) + 1


class _RulesFile(Section):
    """The rules as a user writes them. In place of a list of names, a string is a file's path."""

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
        self.patterns = patterns
        self.always = always
        self.never = never
        self._never = frozenset(never)
        self._compiled = [
            (label, _compiled(pattern, label)) for label in patterns for pattern in patterns[label]
        ]
        # All names are numbered together, one type's after another's.
        self._types = list(always)
        self._type_ends = list(accumulate(map(len, always.values())))

    @property
    def types(self) -> list[str]:
        return [*self.patterns, *self.always]

    def to_json(self) -> dict[str, Any]:
        return {"patterns": self.patterns, "always": self.always, "never": self.never}

    def forbids(self, text: str) -> bool:
        return " ".join(text.split()) in self._never

    def find(self, texts: Sequence[str]) -> dict[int, list[Match]]:
        """Return the matches by text id, for the texts that have any. Of overlaps, the longest."""
        found: defaultdict[int, dict[Span, str]] = defaultdict(dict)
        for text_id, span in self._name_matches(texts):
            found[text_id].setdefault(span, "always")
        for text_id, span in self._pattern_matches(texts):
            found[text_id].setdefault(span, "patterns")
        return {
            text_id: [Match(span, rule_of[span]) for span in longest_apart(rule_of)]
            for text_id, rule_of in found.items()
        }

    @cached_property
    def _names(self) -> Names | None:
        names = list(chain.from_iterable(self.always.values()))
        return Names(names) if names else None

    def _name_matches(self, texts: Sequence[str]) -> Iterator[tuple[int, Span]]:
        if self._names is None:
            return
        offsets = list(accumulate((len(text) + 1 for text in texts), initial=0))
        for start, end, index in self._names.find("\0".join(texts)):
            text_id = bisect_right(offsets, start) - 1
            if end < offsets[text_id + 1]:
                label = self._types[bisect_right(self._type_ends, index)]
                yield text_id, Span(start - offsets[text_id], end - offsets[text_id], label)

    def _pattern_matches(self, texts: Sequence[str]) -> Iterator[tuple[int, Span]]:
        for label, pattern in self._compiled:
            for text_id, text in enumerate(texts):
                timeout = 1 + len(text) / _CHARACTERS_A_SECOND
                try:
                    matches = list(pattern.finditer(text, timeout=timeout))
                except TimeoutError:
                    raise UserError(
                        f"the pattern {quote(pattern.pattern)} for {label} was stopped, as it "
                        f"backtracks too long on {quote(text)}. Avoid a repeat inside a repeat."
                    ) from None
                for match in matches:
                    words = match[0].strip()
                    if words and not self.forbids(words):
                        start = match.end() - len(match[0].lstrip())
                        yield text_id, Span(start, start + len(words), label)


def read_rules(source: RulesSource) -> Rules:
    """Return the rules of a YAML file, or of a mapping with the same keys.

    Paths start at that file's folder.
    """
    name = "rules"
    folder = Path()
    if not isinstance(source, Mapping):
        name = str(source)
        folder = Path(source).parent
        source = read_yaml(Path(source), nulls=[""]) or {}  # Null is a surname too.
    try:
        parsed = _RulesFile.model_validate(source)
        always = {
            label: _read_names(names, folder) for label, names in (parsed.always or {}).items()
        }
        rules = Rules(parsed.patterns or {}, always, _read_names(parsed.never or [], folder))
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
    for label, names in always.items():
        if both := seen.intersection(names):
            raise UserError(f"{name}: {quote(min(both))} is under {label} and elsewhere. Keep one.")
        seen.update(names)
    return rules


def _read_names(given: list[str] | str, folder: Path) -> list[str]:
    """Return the names of a list, or of the file that a string names, with single spaces."""
    if isinstance(given, str):
        path = folder / Path(given).expanduser()
        if not path.is_file():
            raise UserError(f"{quote(given)} is no file. If it is a name, put it in [brackets].")
        given = [line for _, line in read_lines(path)]
    for name in given:
        if len(name) > _MAX_NAME or "\t" in name.strip():
            raise UserError(
                f"{quote(name)} has a tab, or is over the limit of {_MAX_NAME} characters for a "
                "name."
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
