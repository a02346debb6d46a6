"""Keeping entities from ending inside a word or a number, for a model that reads characters.

A seam lies between two characters that touch: `letters` of a script with case, `digits`, or a
`mixed` pair. A decimal point counts as a digit.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from nertagger.text.characters import UNSPACED, Classifier
from nertagger.text.spans import Span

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


def _class_of(character: str) -> int:
    if character.islower() or character.isupper():
        return _LETTER
    return _DIGIT if character.isdecimal() else _POINT if character in ".．" else _OTHER


_classes = Classifier(_class_of)


def seams(text: str, kinds: Iterable[str]) -> NDArray[np.bool_]:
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


def unbroken_seams(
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
        breaks, chances = seams(whole, [kind])[edges].sum(), np.isin(outermost, pairs).sum()
        if breaks < max(_FEWEST_BREAKS, min(_LEAST_SHARE * chances, most_lost)):
            unbroken.append(kind)
    return tuple(unbroken)


def _with_decimal_points(text: str) -> NDArray[np.uint8]:
    """The classes of the text, with a space at each end."""
    classes = _classes(f" {text} ")
    digits, inner = classes == _DIGIT, classes[1:-1]
    inner[(inner == _POINT) & digits[:-2] & digits[2:]] = _DIGIT
    return classes
