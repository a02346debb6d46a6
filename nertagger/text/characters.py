"""Classes of characters, and the places inside a word where no entity should begin or end.

A seam lies between two characters that touch: `letters` of a script with case, `digits`, or a
`mixed` pair. A decimal point counts as a digit.
"""

import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np
import regex
from numpy.typing import NDArray

from nertagger.text.spans import Span

UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}ー]"
)
"""The scripts that are written without spaces between words."""
EMOJI = regex.compile(r"[\p{Emoji_Presentation}\p{Extended_Pictographic}\u20e3--©®™]", regex.V1)
# The two half-width marks of voicing are letters, but combining marks once normalised.
_THIRTY_MARKS = regex.compile(r"[\p{M}\uff9e\uff9f]{30}\K")

_OTHER, _LETTER, _DIGIT, _POINT = range(1, 5)
_SEAMS = {
    "letters": [(_LETTER, _LETTER)],
    "digits": [(_DIGIT, _DIGIT)],
    "mixed": [(_LETTER, _DIGIT), (_DIGIT, _LETTER)],
}
# Fewer breaks than this, in number or as a share of the chances to make one, are slips.
_FEWEST_BREAKS, _LEAST_SHARE = 2, 0.05
# But a rule may never cost more than this share of the spans.
_MOST_LOST = 0.0005


def normalize(form: Literal["NFC", "NFD", "NFKC"], text: str) -> str:
    """Return the text in a Unicode normal form, in linear time.

    Python sorts a run of combining marks in quadratic time. So a run is cut after every 30, which
    no language reaches (Unicode's stream-safe format).
    """
    if len(text) <= 30:
        return unicodedata.normalize(form, text)
    return "".join(unicodedata.normalize(form, part) for part in _THIRTY_MARKS.split(text))


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


class Classifier:
    """Gives each character of a text its class, from 1 to 255. It asks about a character once."""

    def __init__(self, classify: Callable[[str], int]) -> None:
        self._classify, self._known = classify, np.zeros(sys.maxunicode + 1, np.uint8)

    def __call__(self, text: str) -> NDArray[np.uint8]:
        codes = code_points(text)
        classes = self._known.take(codes)
        if classes.all():
            return classes
        for code in set(codes[classes == 0].tolist()):
            self._known[code] = self._classify(chr(code))
        return self._known.take(codes)


def _class_of(character: str) -> int:
    if character.islower() or character.isupper():
        return _LETTER
    return _DIGIT if character.isdecimal() else _POINT if character in ".．" else _OTHER


_classes = Classifier(_class_of)


def word_interiors(text: str, kinds: Iterable[str]) -> NDArray[np.bool_]:
    """[character + 1]: whether a seam of one of these kinds lies before each, or at the end."""
    classes = _with_decimal_points(text)
    is_seam = np.zeros((_POINT + 1, _POINT + 1), bool)
    for kind in kinds:
        for pair in _SEAMS[kind]:
            is_seam[pair] = True
    return is_seam[classes[:-1], classes[1:]]


def cuts_word(text: str, edge: int) -> bool:
    """Whether a letter of a script with spaces stands on each side of that offset."""
    pair = text[edge - 1 : edge + 1]
    return len(pair) == 2 and pair.isalpha() and not UNSPACED.search(pair)


def learn_forbidden_boundaries(
    texts: Iterable[tuple[str, Sequence[Span]]], raw: bool = False
) -> tuple[str, ...]:
    """The kinds of seam at which these texts' spans do not begin or end."""
    parts, firsts, lasts, offset = [], [], [], 0
    for text, spans in texts:
        parts.append(text)
        firsts += [offset + span.start for span in spans]
        lasts += [offset + span.end - 1 for span in spans]
        offset += len(text) + 1
    whole, edges = " ".join(parts), [*firsts, *(last + 1 for last in lasts)]
    outermost = _with_decimal_points(whole)[1:][firsts + lasts]
    most_lost = _MOST_LOST * len(firsts) if raw else np.inf
    unbroken = []
    for kind, pairs in _SEAMS.items():
        breaks, chances = (
            word_interiors(whole, [kind])[edges].sum(),
            np.isin(outermost, pairs).sum(),
        )
        if breaks < max(_FEWEST_BREAKS, min(_LEAST_SHARE * chances, most_lost)):
            unbroken.append(kind)
    return tuple(unbroken)


def _with_decimal_points(text: str) -> NDArray[np.uint8]:
    """The classes of the text, with a space at each end."""
    classes = _classes(f" {text} ")
    digits, inner = classes == _DIGIT, classes[1:-1]
    inner[(inner == _POINT) & digits[:-2] & digits[2:]] = _DIGIT
    return classes
