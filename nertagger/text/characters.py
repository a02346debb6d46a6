"""Classes of characters, and looking up all those of a text at once."""

import sys
from collections.abc import Callable

import numpy as np
import regex
from numpy.typing import NDArray

UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}ー]"
)
"""The scripts that are written without spaces between words."""
EMOJI = regex.compile(r"[\p{Emoji_Presentation}\p{Extended_Pictographic}\u20e3--©®™]", regex.V1)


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
