"""Where a text has a string that was copied out of it, by a person or by a language model."""

import re
from collections import defaultdict
from collections.abc import Collection

from nertagger.text.characters import cuts_word, normalize
from nertagger.text.spacing import SPACE_AT_PUNCTUATION, tight

Offsets = tuple[int, int]

_CHARACTER = re.compile(r"\s+|.", re.S)
_PLAIN_PUNCTUATION = str.maketrans("‘’“”‐‑–—", "''\"\"----")
_HANGUL = re.compile("[가-힣]")


def find_copies(text: str, strings: Collection[str]) -> dict[str, list[Offsets]]:
    """Return each string's best occurrences, in order. A string has no space at its ends."""
    folded = {string: _fold(tight(string)) for string in strings}
    occurrences = _occurrences(text, set(folded.values()))
    return {
        string: _best_occurrences(text, string, occurrences[folded[string]]) for string in strings
    }


def _fold(text: str) -> str:
    """Return the text without the differences of case, spacing and typography that a copy has."""
    decomposed = normalize("NFD", text.casefold().translate(_PLAIN_PUNCTUATION))
    return re.sub(r"\s+", " ", decomposed)


def _occurrences(text: str, strings: Collection[str]) -> defaultdict[str, list[Offsets]]:
    """Return where each folded string occurs, from one pass over the text."""
    pieces = []
    starts, ends = {}, {}  # From the boundaries in the folded text to those in the text.
    size = 0
    for match in _CHARACTER.finditer(text):
        if SPACE_AT_PUNCTUATION.match(text, match.start()):
            continue
        starts[size] = match.start()
        pieces.append(_fold(match[0]))
        size += len(pieces[-1])
        ends[size] = match.end()
    folded = "".join(pieces)
    lengths = defaultdict(set)
    for string in filter(None, strings):
        lengths[string[0]].add(len(string))
    found = defaultdict(list)
    for start in starts:
        for length in lengths.get(folded[start : start + 1], ()):
            end = start + length
            if end in ends and folded[start:end] in strings:
                found[folded[start:end]].append((starts[start], ends[end]))
    return found


def _best_occurrences(text: str, string: str, found: list[Offsets]) -> list[Offsets]:
    """Return the best occurrences: whole words before parts, the exact spelling before others."""
    whole = [
        (start, end)
        for start, end in found
        if not _in_word(text, start) and (not _in_word(text, end) or _HANGUL.match(text, end))
    ]
    found = whole or [pair for pair in found if not any(_in_run(text, edge) for edge in pair)]
    exact = [(start, end) for start, end in found if text[start:end] == string]
    return exact or found


def _in_word(text: str, edge: int) -> bool:
    """Return whether the offset lies inside a word, a number or a code such as `B12`."""
    pair = text[edge - 1 : edge + 1]
    return cuts_word(text, edge) or (len(pair) == 2 and pair.isascii() and pair.isalnum())


def _in_run(text: str, edge: int) -> bool:
    """Return whether the offset lies between two digits, or two letters of a script with case."""
    pair = text[edge - 1 : edge + 1]
    return len(pair) == 2 and (pair.isdecimal() or all(c.islower() or c.isupper() for c in pair))
