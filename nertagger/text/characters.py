"""Classes of characters, and looking up all those of a text at once."""

import sys
import unicodedata
from collections.abc import Callable
from typing import Literal

import numpy as np
import regex
from numpy.typing import NDArray

UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}ー]"
)
"""The scripts that are written without spaces between words."""
EMOJI = regex.compile(r"[\p{Emoji_Presentation}\p{Extended_Pictographic}\u20e3--©®™]", regex.V1)
# The two half-width marks of voicing are letters, but combining marks once normalised.
_THIRTY_MARKS = regex.compile(r"[\p{M}\uff9e\uff9f]{30}\K")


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
