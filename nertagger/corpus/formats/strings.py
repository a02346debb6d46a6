"""Finding entities that are given as strings without offsets, as a language model writes them."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.corpus.formats.marks import EntityString
from nertagger.corpus.sentence import Place
from nertagger.errors import UserError, count, quote
from nertagger.text.characters import normalize
from nertagger.text.seams import cuts_word
from nertagger.text.spans import Span

REPEATED_STRING = Kind(
    "repeated-string",
    Severity.NOTE,
    "Strings that occur in their text more often than they are listed",
    "Each occurrence becomes an entity. To choose among them, give offsets.",
)

_CHARACTER = re.compile(r"\s+|.", re.S)
_PLAIN_PUNCTUATION = str.maketrans("‘’“”‐‑–—", "''\"\"----")
_HANGUL = re.compile("[가-힣]")

Offsets = tuple[int, int]


def find_strings(
    text: str, entities: Sequence[EntityString], place: Place, findings: Findings
) -> list[Span]:
    """Return a span for each occurrence of each string, but for those inside a longer one."""
    if not entities:
        return []
    labels: defaultdict[str, list[str]] = defaultdict(list)
    for entity in entities:
        labels[entity.text.strip()].append(entity.label)
    occurrences = _occurrences(text, {_fold(string) for string in labels})
    covered = bytearray(len(text))
    spans = []
    for string in sorted(labels, key=len, reverse=True):
        found = _best(text, string, occurrences[_fold(string)])
        if not found:
            raise UserError(
                f"{place}: the entity {quote(string)} is not among the words of its text. Spell "
                "it as the text does, or remove it."
            )
        # A string that occurs only inside longer ones is nested in them.
        found = [(start, end) for start, end in found if not any(covered[start:end])] or found
        types = _types(string, labels[string], len(found), place)
        if len(found) > len(labels[string]):
            findings.add(REPEATED_STRING, place, f"{quote(string)} occurs {len(found):,} times")
        for (start, end), label in zip(found, types, strict=True):
            covered[start:end] = b"\1" * (end - start)
            spans.append(Span(start, end, label))
    return spans


def _fold(text: str) -> str:
    """Return the text without the differences of case, spacing and typography that a copy has."""
    decomposed = normalize("NFD", text.casefold().translate(_PLAIN_PUNCTUATION))
    return re.sub(r"\s+", " ", decomposed)


def _occurrences(text: str, strings: Collection[str]) -> defaultdict[str, list[Offsets]]:
    """Find all folded strings in one pass over the text."""
    pieces = []
    offsets = {}  # From each boundary in the folded text to that in the text.
    size = 0
    for match in _CHARACTER.finditer(text):
        offsets[size] = match.start()
        pieces.append(_fold(match[0]))
        size += len(pieces[-1])
    offsets[size] = len(text)
    folded = "".join(pieces)
    lengths = defaultdict(set)
    for string in filter(None, strings):
        lengths[string[0]].add(len(string))
    found = defaultdict(list)
    for start in offsets:
        for length in lengths.get(folded[start : start + 1], ()):
            end = start + length
            if end in offsets and folded[start:end] in strings:
                found[folded[start:end]].append((offsets[start], offsets[end]))
    return found


def _best(text: str, string: str, found: list[Offsets]) -> list[Offsets]:
    """Whole words are preferred to parts of words, and the exact spelling to any other."""
    whole = [
        (start, end)
        for start, end in found
        if not _in_word(text, start) and (not _in_word(text, end) or _HANGUL.match(text, end))
    ]
    found = whole or [pair for pair in found if not any(_in_run(text, edge) for edge in pair)]
    exact = [(start, end) for start, end in found if text[start:end] == string]
    return exact or found


def _in_word(text: str, edge: int) -> bool:
    """Whether the offset lies inside a word, a number or a code such as `B12`."""
    pair = text[edge - 1 : edge + 1]
    return cuts_word(text, edge) or (len(pair) == 2 and pair.isascii() and pair.isalnum())


def _in_run(text: str, edge: int) -> bool:
    """Whether the offset lies between two digits, or two letters of a script with case."""
    pair = text[edge - 1 : edge + 1]
    return len(pair) == 2 and (pair.isdecimal() or all(c.islower() or c.isupper() for c in pair))


def _types(string: str, labels: list[str], occurrences: int, place: Place) -> list[str]:
    """The type of each occurrence, in order."""
    if len({*labels}) == 1:
        return labels[:1] * occurrences
    if len(labels) != occurrences:
        raise UserError(
            f"{place}: {quote(string)} is listed as {quote(labels)}, but its text has it "
            f"{count(occurrences, 'time')}. List it once for each, in order, or give offsets."
        )
    return labels
