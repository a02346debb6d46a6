"""What a file's offsets count. The spans' own text decides, or else how they fit the words."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nertagger.corpus.example import Location
from nertagger.corpus.findings import Findings, Kind, Severity, Source
from nertagger.corpus.formats.marks import EntityString, Mark
from nertagger.errors import UserError, count, quote
from nertagger.text.characters import UNSPACED, cuts_word
from nertagger.text.copies import Offsets, find_copies
from nertagger.text.spans import Span

UTF16 = Kind(
    "utf-16-offsets",
    Severity.NOTE,
    "Spans whose offsets are read as UTF-16 units, in which an emoji counts twice",
    "Browser tools count so. If a script wrote code points, give --offsets code-points.",
)
CODE_POINTS = Kind(
    "code-point-offsets",
    Severity.WARNING,
    "Spans that fit their words only if an emoji counts once, but were read as if it counts twice",
    "If a script wrote this file, give --offsets code-points.",
)
OTHER_RULE = Kind(
    "offset-rule",
    Severity.NOTE,
    "Files whose spans fit best by an unusual rule",
    "It is used. To insist on another, give --offsets and --ends.",
)
PAST_END = Kind(
    "end-past-text", Severity.NOTE, "Spans that end past their text", "Their own text shows where."
)

# For each unit but tokens: what it counts otherwise than Python does, and by how much more.
_UNITS: dict[str, dict[str, int]] = {
    "code-points": {},
    "utf-16": {"[\U00010000-\U0010ffff]": 1},
    "code-points, CRLF as one": {"\r(?=\n)": -1},
    "utf-16, CRLF as one": {"[\U00010000-\U0010ffff]": 1, "\r(?=\n)": -1},
    "code-points, LF as two": {"(?<!\r)\n": 1},
    "bytes": {"[^\0-\x7f]": 1, "[^\0-\u07ff]": 1, "[^\0-\uffff]": 1},
}
_CHARACTER_UNITS = list(_UNITS)[:-1]
Located = tuple[int, int] | None

REPEATED_STRING = Kind(
    "repeated-string",
    Severity.NOTE,
    "Strings that occur in their text more often than they are listed",
    "Each occurrence becomes an entity. To choose among them, give offsets.",
)


class MarkedText(NamedTuple):
    """A text on its way from a reader to an `Example`, while its offsets may count anything."""

    text: str
    marks: list[Mark]
    location: Location
    tokens: Sequence[str] = ()
    raw: bool = False
    """Whether it stays raw text, though it has tokens."""
    document: int = 0
    unknown: Sequence[int | Offsets] = ()
    """The indices of tokens, or starts and ends in raw text."""
    key: Hashable = None
    """What it shares with an annotation tool's other records of the same document."""
    located: Sequence[Span] = ()
    """Further spans, which were given as strings and are placed already."""
    unknown_types: tuple[str, ...] = ()


class OffsetRule(NamedTuple):
    unit: str = "code-points"
    inclusive: bool = False

    def __str__(self) -> str:
        return f"offsets count {self.unit}, with {'in' if self.inclusive else 'ex'}clusive ends"


def choose_rule(texts: Sequence[MarkedText], usual: OffsetRule, source: Source) -> OffsetRule:
    """Return the format's `usual` rule, unless the user names another or one fits far better."""
    options = source.options
    unit = usual.unit if options.offsets == "auto" else options.offsets
    usual = OffsetRule(
        unit, usual.inclusive if options.ends == "auto" else options.ends == "inclusive"
    )
    usual_placements = _placements(texts, usual)
    if all(fits for _, fits in usual_placements):
        return usual
    spans_have_text = any(mark.text is not None for text in texts for mark in text.marks)
    units = [unit]
    if options.offsets == "auto" and unit != "tokens":
        # A named format says whether an emoji counts twice.
        units += [other for other in _CHARACTER_UNITS if other.startswith(unit)]
        if options.format == "auto":
            units += _CHARACTER_UNITS
        if spans_have_text:
            units += [*_UNITS, "tokens"]
    ends = [usual.inclusive]
    if options.ends == "auto" and (spans_have_text or unit == "tokens"):
        ends.append(not usual.inclusive)

    def gain(rule: OffsetRule) -> int:
        pairs = zip(usual_placements, _placements(texts, rule), strict=True)
        changes = [(old, new) for old, new in pairs if old != new]
        before = sum(fits for (_, fits), _ in changes)
        after = sum(fits for _, (_, fits) in changes)
        return after - before if after >= 0.75 * len(changes) else 0

    best = max(
        (OffsetRule(u, inclusive) for inclusive in ends for u in dict.fromkeys(units)), key=gain
    )
    if not spans_have_text and best.unit != "tokens" and options.offsets == options.ends == "auto":
        _check_fit(texts, best)
    if best != usual:
        source.findings.add(OTHER_RULE, texts[0].location, str(best))
    return best


def is_unchecked(texts: Sequence[MarkedText], rule: OffsetRule) -> bool:
    """Return whether most spans lack their text, and end in a script that has no spaces."""
    lasts = [
        t.text[m.end - 1 : m.end] if m.text is None else "" for t in texts[:200] for m in t.marks
    ]
    return rule.unit != "tokens" and 2 * len(UNSPACED.findall("".join(lasts))) > len(lasts)


def _check_fit(texts: Sequence[MarkedText], rule: OffsetRule) -> None:
    """Refuse offsets that miss the words, if a cause shows. Some spans do end inside a word."""
    marks = [(text, mark) for text in texts for mark in text.marks]
    pairs = zip(marks, _placements(texts, rule), strict=True)
    misfits = [(text, mark, found) for (text, mark), (found, fits) in pairs if not fits]
    empty = sum(mark.start == mark.end for _, mark in marks)
    if len(misfits) < 3 or (2 * len(misfits) <= len(marks) and 50 * empty <= len(marks)):
        return
    inclusive = rule._replace(inclusive=True)
    causes = {
        inclusive: "The ends seem to be inclusive. If so, give --ends inclusive",
        OffsetRule("bytes"): "They seem to count bytes. If so, give --offsets bytes",
        OffsetRule(
            "tokens", bool(empty)
        ): "They seem to count tokens and not characters. If so, give "
        "--offsets tokens" + (" --ends inclusive" if empty else ""),
    }
    likely = (
        cause
        for other, cause in causes.items()
        if sum(fits for _, fits in _placements(texts, other)) >= len(marks) - len(misfits) / 10
    )
    shifted = sum(not found or cuts_word(text.text, found[0]) for text, _, found in misfits)
    changed = "Was the text changed after it was labelled? If not, give --offsets code-points"
    from_one = all(
        text.text[mark.start - 1 : mark.start].strip() and not cuts_word(text.text, mark.start - 1)
        for text, mark, _ in misfits
    )
    if from_one:
        changed = "They seem to count from 1. If so, make them count from 0"
    if cause := next(likely, changed if 3 * shifted > len(marks) else None):
        text, mark, _ = misfits[0]
        raise UserError(
            f"{text.location}: the offsets do not fit the words, in {len(misfits):,} of "
            f"{len(marks):,} spans, as in {quote(text.text[mark.start : mark.end])} from "
            f"{mark.start} to {mark.end}. {cause}. A config has data.offsets and data.ends."
        )


def place_marks(text: MarkedText, rule: OffsetRule, source: Source) -> Iterator[Span]:
    """Yield the spans in code points. A span's text overrules `rule`, since files get joined."""
    yield from text.located
    locate = _locator(text, rule)
    other_locators = None
    for mark in text.marks:
        found = locate(mark.start, mark.end)
        if mark.text is not None and not _fits(text.text, mark, found):
            other_locators = other_locators or [
                _locator(text, rule._replace(unit=unit)) for unit in _CHARACTER_UNITS
            ]
            placements = (
                other(mark.start, mark.end) for other in other_locators if rule.unit != "tokens"
            )
            corrected = next(
                (offsets for offsets in placements if _fits(text.text, mark, offsets)), None
            )
            if not (corrected or found):
                corrected = locate(mark.start, mark.end - 1)
                if _fits(text.text, mark, corrected):
                    source.findings.add(PAST_END, text.location, quote(mark.text))
            if not _fits(text.text, mark, corrected):
                raise _misplaced(text, mark, found, rule)
            found = corrected
        if found is None:
            raise _misplaced(text, mark, found, rule)
        if found[0] < mark.start and rule.unit in ("utf-16", "code-points"):
            read = text.text[found[0] : found[1]]
            given = text.text[mark.start : mark.end]
            if mark.text is None and _is_name(given) and not _is_name(read):
                source.findings.add(
                    CODE_POINTS, text.location, f"{quote(read)}, not {quote(given)}"
                )
            else:
                source.findings.add(UTF16, text.location, quote(read))
        yield Span(*found, mark.label)


def _placements(texts: Sequence[MarkedText], rule: OffsetRule) -> list[tuple[Located, bool]]:
    """Return where each span lies under a rule, and whether it fits there."""
    placements = []
    for text in texts:
        if not text.marks:
            continue
        locate = _locator(text, rule)
        for mark in text.marks:
            found = locate(mark.start, mark.end)
            whole = rule.unit == "tokens" and mark.text is None and found and found[0] < found[1]
            placements.append((found, bool(whole) or _fits(text.text, mark, found)))
    return placements


def _locator(marked: MarkedText, rule: OffsetRule) -> Callable[[int, int], Located]:
    """Return a function from offsets to code points, or to None where they cannot be such."""
    text = marked.text
    size = len(text)
    starts: Any = range(size + 1)
    ends: Any = starts
    if rule.unit == "tokens":
        starts = []
        ends = [0]
        for token in marked.tokens or text.split():
            if (start := text.find(token, ends[-1])) < 0:
                break  # The tokens from here on are not this text's.
            starts.append(start)
            ends.append(start + len(token))
        starts.append(size)
    elif extra := _extra_widths(text, rule.unit):
        widths = np.ones(size + 1, np.int64)
        np.add.at(widths, *np.array(extra).T)
        offsets = widths.cumsum() - 1
        table = np.full(offsets[-1] + 1, -1)
        table[offsets[::-1]] = np.arange(size, -1, -1)
        starts = ends = table.tolist()

    def locate(start: int, end: int) -> Located:
        end += rule.inclusive
        if not 0 <= start <= end < len(ends) or min(starts[start], ends[end]) < 0:
            return None
        return starts[start], max(ends[end], starts[start])

    return locate


def _extra_widths(text: str, unit: str) -> list[tuple[int, int]]:
    """Return the end of each character that the unit does not count as one, and the difference."""
    return [
        (match.end(), extra)
        for pattern, extra in _UNITS[unit].items()
        for match in re.finditer(pattern, text)
    ]


def _fits(text: str, mark: Mark, found: Located) -> bool:
    """Return whether the text found is the span's, spaces apart, or else is whole words."""
    if found is None:
        return False
    if mark.text is not None:
        return without_spaces(mark.text) == without_spaces(text[found[0] : found[1]])
    return found[0] < found[1] and not any(cuts_word(text, edge) for edge in found)


def _is_name(text: str) -> bool:
    return (text[:1] + text[-1:]).isalnum()


def without_spaces(text: str) -> str:
    """Return the text without white space or a written-out `\\n`, for comparing a span's text."""
    return "".join(text.replace("\\n", "").split())


def _misplaced(marked: MarkedText, mark: Mark, found: Located, rule: OffsetRule) -> UserError:
    if found and mark.text is not None:
        fault = (
            f"should be {quote(mark.text)}, but the text there is "
            f"{quote(marked.text[found[0] : found[1]])}. Was the text changed after it was "
            "labelled?"
        )
    elif rule.unit == "utf-16" and 0 <= mark.start <= mark.end <= len(marked.text):
        fault = "cuts an emoji in half as UTF-16. If it is not that, give --offsets code-points."
    else:
        size = f"{len(marked.text):,} characters"
        where = "" if marked.text.isascii() and rule.unit != "tokens" else f", where {rule}"
        fault = f"does not fit its text of {size}{where}. Mend its offsets."
    return UserError(f"{marked.location}: the span from {mark.start} to {mark.end} {fault}")


def find_strings(
    text: str, entities: Sequence[EntityString], location: Location, findings: Findings
) -> list[Span]:
    """Return a span for each occurrence of each string, but for those inside a longer one."""
    if not entities:
        return []
    labels: defaultdict[str, list[str]] = defaultdict(list)
    for entity in entities:
        labels[entity.text.strip()].append(entity.label)
    occurrences = find_copies(text, labels)
    covered = bytearray(len(text))
    spans = []
    for string in sorted(labels, key=len, reverse=True):
        found = occurrences[string]
        if not found:
            raise UserError(
                f"{location}: the entity {quote(string)} is not among the words of its text. Spell "
                "it as the text does, or remove it."
            )
        # A string that occurs only inside longer ones is nested in them.
        found = [(start, end) for start, end in found if not any(covered[start:end])] or found
        types = _types(string, labels[string], len(found), location)
        if len(found) > len(labels[string]):
            findings.add(REPEATED_STRING, location, f"{quote(string)} occurs {len(found):,} times")
        for (start, end), label in zip(found, types, strict=True):
            covered[start:end] = b"\1" * (end - start)
            spans.append(Span(start, end, label))
    return spans


def _types(string: str, labels: list[str], occurrences: int, location: Location) -> list[str]:
    """Return the type of each occurrence, in order."""
    if len({*labels}) == 1:
        return labels[:1] * occurrences
    if len(labels) != occurrences:
        raise UserError(
            f"{location}: {quote(string)} is listed as {quote(labels)}, but its text has it "
            f"{count(occurrences, 'time')}. List it once for each, in order, or give offsets."
        )
    return labels
