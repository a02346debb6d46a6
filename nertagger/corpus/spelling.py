"""How files spell tags: `B-PER`, `b_PER`, `PER-B`, a bare `B`, a bare `PER`."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

from nertagger.text.schemes import ROLES

Style = Literal["prefix", "suffix", "type"]

# The type of an entity whose tags are a bare B and I.
UNTYPED = "ENTITY"
# In place of a tag: this token's label is not known.
UNKNOWN_TAG = "?"
_NO_ENTITY = ("O", "o", UNKNOWN_TAG)

_PATTERNS: dict[Style, re.Pattern[str]] = {
    "prefix": re.compile(rf"(?P<prefix>[{''.join(ROLES)}])(?:[-_](?P<label>\S.*))?", re.I | re.A),
    "suffix": re.compile(rf"(?P<label>.*\S)[-_](?P<prefix>[{''.join(ROLES)}])", re.I | re.A),
    "type": re.compile(r"(?P<prefix>)(?P<label>(?=.*[^\W\d_])(?!.*=)\S.*)"),
}
_PREFIXED = re.compile(rf"(?i)[{''.join(ROLES)}][-_].|.+[-_][BI]$")
_ONE_WORD = re.compile(r"""[^\s,"'\[\]{}]{1,80}""")
# Several tags in one cell, as in `B-PER,B-ORG` and `B-ORG|I-LOC`.
_SEVERAL = re.compile(rf"[,|;+\s]\s*(?:[{''.join(ROLES)}][-_]|O$)")


def split_tag(text: str, style: Style) -> tuple[str, str] | None:
    """A tag's prefix in upper case, and its type; or None if it is no tag of that style."""
    if text in _NO_ENTITY:
        return "O", ""
    match = _PATTERNS[style].fullmatch(text)
    if not match or _SEVERAL.search(text):
        return None
    return match["prefix"].upper() or "I", match["label"] or UNTYPED


def are_tags(items: Sequence[str]) -> bool:
    """Whether these can only be tags, and not words, classes of a text, or lists of tags."""
    distinct = {*items}
    if not distinct or not all(map(_ONE_WORD.fullmatch, distinct)):
        return False
    names = {*plain_tags(distinct).values()}
    prefixed = any(_PREFIXED.match(name) for name in names)
    return all(map(str.isdecimal, names)) or prefixed or bool(names & {"O", "o"})


def plain_tags(tags: Collection[str]) -> dict[str, str]:
    """A file's distinct tags, with its other spellings of outside and of unknown made ours."""
    plain = {tag: tag for tag in tags}
    worded = [tag for tag in tags if any(map(str.isalpha, tag))]
    others = ("other",) if {"O", "o"}.isdisjoint(tags) else ()
    for tag in tags:
        bare = re.sub(r"(?i)^[BIESLUM][-_]", "", tag)
        if bare == "O" or (tag == "0" and worded) or tag.lower() in others:
            plain[tag] = "O"
        elif (tag == "-" and worded) or (bare == "null" != tag):
            plain[tag] = UNKNOWN_TAG
    return plain


def style_of(tags: Collection[str]) -> Style:
    """The style of a file's distinct tags. One plain sign settles it, so that a slip shows."""
    tags = {tag.upper() for tag in tags if tag not in _NO_ENTITY}
    if any(tag[:2] in ("B-", "I-", "B_", "I_") for tag in tags):
        return "prefix"
    if all(split_tag(tag, "prefix") for tag in tags):
        return "prefix"
    suffixed = [tag for tag in tags if split_tag(tag, "suffix")]
    paired = any(tag[-1] == "B" and f"{tag[:-1]}I" in tags for tag in suffixed)
    if paired or 2 * len(suffixed) > len(tags):
        return "suffix"
    # Among other single letters, B is a type.
    if "I" in tags or ("B" in tags and max(map(len, tags)) > 1):
        return "prefix"
    return "type"
