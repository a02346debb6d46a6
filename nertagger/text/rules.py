"""A user's own rules: patterns and names that are entities, and texts that are none."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import regex
from pydantic import Field, ValidationError

from nertagger.config.loading import read_yaml
from nertagger.config.section import LISTED, Section
from nertagger.errors import UserError, quote
from nertagger.files import read_lines
from nertagger.text.names import MAX_NAME, Names
from nertagger.text.nesting import longest_apart
from nertagger.text.spans import Span

RulesSource = str | os.PathLike[str] | Mapping[str, Any]

# A pattern is given a second for each text, and another for each so many characters.
_CHARACTERS_A_SECOND = 200_000
_Type = Annotated[str, Field(pattern=r"\S")]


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
