"""Learning how a corpus was split into tokens."""

from collections import Counter
from collections.abc import Iterable, Sequence

import regex

from nertagger.config.models import Unit
from nertagger.text.tokenizer import UNSPACED, Tokenizer

_JOINT = regex.compile(r"(?<=([\p{L}\p{M}\p{N}]))[\p{P}+](?=([\p{L}\p{N}]))")
_CLITIC = regex.compile(r"(?i)n?['’]\p{L}{1,2}|\p{L}{1,2}['’]")
_ABBREVIATION = regex.compile(r"\p{L}{1,6}\.")


def learn_tokenizer(sentences: Sequence[Sequence[str]], unit: Unit) -> Tokenizer:
    """A tokenizer with the habits of a tokenised corpus."""
    if unit == "character":
        return Tokenizer(unit)
    counts = Counter(token for sentence in sentences for token in sentence)
    inside: Counter[str] = Counter()
    apart: Counter[str] = Counter()
    for token, count in counts.items():
        for match in _JOINT.finditer(token):
            inside[_joint(match[1], match[0], match[2])] += count
    for sentence in sentences:
        for left, mark, right in zip(sentence, sentence[1:], sentence[2:], strict=False):
            if len(mark) == 1 and not mark.isalnum() and left[-1:].isalnum() & right[:1].isalnum():
                apart[_joint(left[-1], mark, right[0])] += 1

    # Dashes and stops that stood between spaces count as apart too, so `inside` is favoured.
    joints = {joint for joint in inside if 2 * inside[joint] > apart[joint]}
    joints |= {joint for joint in Tokenizer.joints if not apart[joint]}
    sigils = [s for s in "#@" if sum(n for t, n in counts.items() if t[:1] == s) > 2 * counts[s]]
    clitics = {t.lower().replace("’", "'") for t, n in counts.items() if n > 1 and _is_clitic(t)}
    abbreviations = {
        token
        for token, count in counts.items()
        if _ABBREVIATION.fullmatch(token) and 2 * count >= counts[token[:-1]]
    }
    # A corpus that has none splits every stop off, and its model knows no word that ends in one.
    if abbreviations:
        # In another case they count too, unless that makes one a common word, as with No and Miss.
        words = Counter(token.lower() for sentence in sentences for token in sentence)
        plain = [
            a for a in abbreviations if len(a) > 3 and words[a[:-1].lower()] < words[a.lower()]
        ]
        abbreviations.update(case(a) for a in plain for case in (str.lower, str.upper))
        abbreviations.update(Tokenizer.abbreviations)
    return Tokenizer(
        unit,
        tuple(sorted(joints)),
        "".join(sigils),
        tuple(sorted(clitics)),
        tuple(sorted(abbreviations)),
    )


def choose_unit(texts: Iterable[str]) -> Unit:
    """Characters, if scripts without spaces make up a third of the letters or more."""
    counts = Counter(character for text in texts for character in set(text[:1000]))
    letters = sum(count for character, count in counts.items() if character.isalpha())
    unspaced = sum(count for character, count in counts.items() if UNSPACED.match(character))
    return "character" if 3 * unspaced >= letters > 0 else "word"


def _is_clitic(token: str) -> bool:
    return bool(_CLITIC.fullmatch(token))


def _joint(left: str, mark: str, right: str) -> str:
    return f"{'0' if left.isnumeric() else 'a'}{mark}{'0' if right.isnumeric() else 'a'}"
