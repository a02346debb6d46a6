"""Classes of characters, and the places inside a word where no entity should begin or end.

A word interior lies between two characters that touch. Its kinds are `letters` of a script with
case, `digits`, and a `mixed` pair. A decimal point counts as a digit.
"""

import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np
import regex
from numpy.typing import NDArray

from nertagger.kernels.arrays import Codes
from nertagger.text.spans import Span

UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}ー]"
)
"""The scripts that are written without spaces between words."""
EMOJI = regex.compile(r"[\p{Emoji_Presentation}\p{Extended_Pictographic}\u20e3--©®™]", regex.V1)
# The two half-width marks of voicing are letters, but combining marks once normalised.
_THIRTY_MARKS = regex.compile(r"[\p{M}\uff9e\uff9f]{30}\K")

_OTHER, _LETTER, _DIGIT, _POINT = range(1, 5)
_INTERIORS = {
    "letters": [(_LETTER, _LETTER)],
    "digits": [(_DIGIT, _DIGIT)],
    "mixed": [(_LETTER, _DIGIT), (_DIGIT, _LETTER)],
}
# Fewer breaks than this, in number or as a share of the chances to make one, are labelling slips.
_MIN_BREAKS = 2
_MIN_BREAK_SHARE = 0.05
# But a rule may never cost more than this share of the spans.
_MAX_LOST_SHARE = 0.0005


def normalize(form: Literal["NFC", "NFD", "NFKC"], text: str) -> str:
    """Return the text in a Unicode normal form, in linear time.

    Python sorts a run of combining marks in quadratic time. So a run is cut after every 30, which
    no language reaches (Unicode's stream-safe format).
    """
    if len(text) <= 30:
        return unicodedata.normalize(form, text)
    return "".join(unicodedata.normalize(form, part) for part in _THIRTY_MARKS.split(text))


def code_points(text: str) -> Codes:
    # Numba would compile its loops a second time for an array that cannot be written to.
    return np.frombuffer(bytearray(text, "utf-32-le", "surrogatepass"), np.uint32)


def decoded(codes: Codes) -> str:
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


class Classifier:
    """Maps each character of a text to its class, above 0. It calls `classify` once each."""

    def __init__(self, classify: Callable[[str], int], dtype: type = np.uint8) -> None:
        self._classify = classify
        self._known: np.ndarray = np.zeros(sys.maxunicode + 1, dtype)  # 0 until a character is seen

    def __call__(self, text: str) -> np.ndarray:
        return self.of_codes(code_points(text))

    def of_codes(self, codes: Codes) -> np.ndarray:
        classes = self._known.take(codes)
        if np.count_nonzero(classes) == len(classes):
            return classes
        for code in set(codes[classes == 0].tolist()):
            self._known[code] = self._classify(chr(code))
        return self._known.take(codes)


def _class_of(character: str) -> int:
    if character.islower() or character.isupper():
        return _LETTER
    if character.isdecimal():
        return _DIGIT
    return _POINT if character in ".．" else _OTHER


_classes = Classifier(_class_of)


def word_interiors(text: str, kinds: Iterable[str]) -> NDArray[np.bool_]:
    """Return [character + 1]: whether each offset is a word interior of one of these kinds."""
    classes = _with_decimal_points(text)
    is_interior = np.zeros((_POINT + 1, _POINT + 1), bool)
    for kind in kinds:
        for pair in _INTERIORS[kind]:
            is_interior[pair] = True
    return is_interior[classes[:-1], classes[1:]]


def cuts_word(text: str, edge: int) -> bool:
    """Whether a letter of a script with spaces stands on each side of that offset."""
    pair = text[edge - 1 : edge + 1]
    return len(pair) == 2 and pair.isalpha() and not UNSPACED.search(pair)


def learn_forbidden_boundaries(
    texts: Iterable[tuple[str, Sequence[Span]]], raw: bool = False
) -> tuple[str, ...]:
    """Return the kinds of word interior at which these texts' spans do not begin or end."""
    parts = []
    starts, ends = [], []
    offset = 0
    for text, spans in texts:
        parts.append(text)
        starts += [offset + span.start for span in spans]
        ends += [offset + span.end for span in spans]
        offset += len(text) + 1
    joined = " ".join(parts)
    classes = _with_decimal_points(joined)[1:]
    edge_classes = classes[starts + [end - 1 for end in ends]]
    max_lost = _MAX_LOST_SHARE * len(starts) if raw else np.inf

    forbidden = []
    for kind, pairs in _INTERIORS.items():
        breaks = word_interiors(joined, [kind])[starts + ends].sum()
        chances = np.isin(edge_classes, pairs).sum()
        if breaks < max(_MIN_BREAKS, min(_MIN_BREAK_SHARE * chances, max_lost)):
            forbidden.append(kind)
    return tuple(forbidden)


def _with_decimal_points(text: str) -> NDArray[np.uint8]:
    """Return the classes of the text with a space at each end. A decimal point is a digit."""
    classes = _classes(f" {text} ")
    digits = classes == _DIGIT
    inner = classes[1:-1]
    inner[(inner == _POINT) & digits[:-2] & digits[2:]] = _DIGIT
    return classes
