"""A user's rules: patterns and names that are entities, and texts that never are."""

import logging
import os
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import regex
from pydantic import Field, ValidationError

from nertagger.config.loading import read_yaml
from nertagger.config.section import LISTED, Section
from nertagger.errors import UserError, count, quote
from nertagger.text.name_lists import read_names, read_typed_names
from nertagger.text.names import MAX_NAME, Names, crosses_a_stop, folded, other_orders
from nertagger.text.spans import Span, longest_apart

log = logging.getLogger(__name__)

RulesSource = str | os.PathLike[str] | Mapping[str, Any]

# A pattern is given a second for each text, and another for each so many characters.
_CHARACTERS_A_SECOND = 200_000
_Type = Annotated[str, Field(pattern=r"\S")]


class _RulesFile(Section):
    """The rules as a user writes them. In place of a list of names, a string is a file's path."""

    patterns: dict[_Type, Annotated[list[str], LISTED]] | None = None
    always: dict[_Type, list[str] | str] | str | None = None
    never: list[str] | str | None = None
    unsure: list[str] | str | None = None
    ignore_case: bool = False


class Match(NamedTuple):
    span: Span
    rule: str
    """`patterns` or `always`."""


class Rules:
    def __init__(
        self,
        patterns: dict[str, list[str]],
        always: dict[str, list[str]],
        never: list[str],
        unsure: Sequence[str] = (),
        ignore_case: bool = False,
        ambiguous: Sequence[str] = (),
    ) -> None:
        """`unsure` names may be entities of any type, and only `prelabel` looks for them.

        `ambiguous` are names under `always` that are unsure too. Redaction still hides them.
        """
        self.patterns = patterns
        self.always = always
        self.never = never
        self.unsure = unsure
        self.ignore_case = ignore_case
        self.ambiguous = ambiguous
        self._never = frozenset(never)
        self._ambiguous = frozenset(ambiguous)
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
        rules = {"patterns": self.patterns, "always": self.always, "never": self.never}
        more = {"ignore_case": self.ignore_case, "ambiguous": self.ambiguous}
        return rules | {key: value for key, value in more.items() if value}

    def forbids(self, text: str) -> bool:
        return " ".join(text.split()) in self._never

    def find(self, texts: Sequence[str]) -> dict[int, list[Match]]:
        """Return the matches by text id, for the texts that have any. Of overlaps, the longest."""
        found: defaultdict[int, dict[Span, str]] = defaultdict(dict)
        for text_id, span in self.name_matches(texts):
            if span.label:
                found[text_id].setdefault(span, "always")
        for text_id, span in self.pattern_matches(texts):
            found[text_id].setdefault(span, "patterns")
        return {
            text_id: [Match(span, rule_of[span]) for span in longest_apart(rule_of)]
            for text_id, rule_of in found.items()
        }

    def name_matches(
        self, texts: Sequence[str], every_type: bool = False
    ) -> Iterator[tuple[int, Span]]:
        """Yield each listed name with its text id, whatever it overlaps.

        An ambiguous name has an empty label, unless `every_type` of it is wanted.
        """
        for text_id, start, end, index in self._names.find(texts):
            if not self.forbids(texts[text_id][start:end]):
                is_typed = every_type or self._names.names[index] not in self._ambiguous
                label = self._types[bisect_right(self._type_ends, index)] if is_typed else ""
                yield text_id, Span(start, end, label)

    def loose_name_matches(self, texts: Sequence[str]) -> Iterator[tuple[int, Span]]:
        """Yield the same in any letter case, Unicode form, punctuation and order of words."""
        for label, (names, as_listed) in self._folded_names.items():
            for text_id, start, end, index in names.find_loosely(texts):
                if index < as_listed or not crosses_a_stop(texts[text_id][start:end]):
                    yield text_id, Span(start, end, label)

    @cached_property
    def _names(self) -> Names:
        return Names(list(chain.from_iterable(self.always.values())), self.ignore_case)

    @cached_property
    def _folded_names(self) -> dict[str, tuple[Names, int]]:
        """Each type's names, and how many of the first of them have their words as listed."""

        def index(names: list[str]) -> tuple[Names, int]:
            # Of `C++`, too little is left.
            usable = [name for name in map(folded, names) if 1 < len(name) <= MAX_NAME]
            return Names([*usable, *chain.from_iterable(map(other_orders, usable))]), len(usable)

        return {label: index(names) for label, names in self.always.items()}

    def pattern_matches(self, texts: Sequence[str]) -> Iterator[tuple[int, Span]]:
        """Yield each pattern's matches with their text ids."""
        for label, pattern in self._compiled:
            for text_id, text in enumerate(texts):
                timeout = 1 + len(text) / _CHARACTERS_A_SECOND
                try:
                    matches = list(pattern.finditer(text, timeout=timeout))
                except TimeoutError:
                    raise UserError(
                        f"the pattern {quote(pattern.pattern)} for {label} was stopped, as it "
                        "backtracks too long. Avoid a repeat inside a repeat."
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
        rules = _rules_of(parsed, folder)
    except ValidationError as error:
        fault = error.errors()[0]
        keys = [str(key) for key in fault["loc"] if "[" not in str(key)]  # Less pydantic's types.
        is_unknown = fault["type"] == "extra_forbidden"
        problem = "is no key of rules" if is_unknown else f"cannot be {quote(fault['input'])}"
        raise UserError(
            f"{name}: {'.'.join(keys[:2]) or 'the file'} {problem}. Expected "
            "`patterns: {TYPE: REGEX}`, `always: {TYPE: [NAME, ...]}` or `always: FILE`, "
            "`never: [TEXT, ...]`, `unsure: [NAME, ...]` and `ignore_case: true`."
        ) from None
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    seen = set(rules.never)
    for label, names in rules.always.items():
        if both := seen.intersection(names).difference(rules.ambiguous):
            raise UserError(f"{name}: {quote(min(both))} is under {label} and elsewhere. Keep one.")
        seen.update(names)
    return rules


def _rules_of(parsed: _RulesFile, folder: Path) -> Rules:
    """A file of names may be somebody else's, so it gives way to what the rules themselves list."""
    never = read_names(parsed.never or [], folder)
    unsure = read_names(parsed.unsure or [], folder)
    if isinstance(parsed.always, str):
        always = read_typed_names(parsed.always, folder)
        from_files = list(always)
    else:
        lists = parsed.always or {}
        always = {label: read_names(names, folder) for label, names in lists.items()}
        from_files = [label for label, names in lists.items() if isinstance(names, str)]

    overruled = set(never).union(*(always[label] for label in always.keys() - from_files))
    for label in from_files:
        always[label] = [name for name in dict.fromkeys(always[label]) if name not in overruled]
    types = Counter(name for label in from_files for name in always[label])
    if shared := [name for name, number in types.items() if number > 1]:
        log.warning(
            f"The files of names give several types to {count(len(shared), 'name')}, such as "
            f"{quote(shared[0])}. Those count as `unsure`."
        )
    in_case = str.casefold if parsed.ignore_case else str
    doubted = set(map(in_case, unsure)) if isinstance(parsed.unsure, list) else set()
    ambiguous = [name for name in types if types[name] > 1 or in_case(name) in doubted]
    return Rules(parsed.patterns or {}, always, never, unsure, parsed.ignore_case, ambiguous)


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
