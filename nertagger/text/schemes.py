"""Tag schemes: from tags to spans and back.

Every scheme is read into the prefixes B, I, E and S, and one rule then finds the spans.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from nertagger.text.spans import Span

Scheme = Literal["io", "iob1", "bio", "iobes", "bilou", "bmes"]

# How each scheme spells an entity's first, inner and last token, and an entity of one token.
PREFIXES: dict[Scheme, str] = {
    "io": "IIII",
    "iob1": "IIII",
    "bio": "BIIB",
    "iobes": "BIES",
    "bilou": "BILU",
    "bmes": "BMES",
}
ROLES = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S"}


class Tag(NamedTuple):
    role: str
    """B, I, E, S or O."""
    label: str


OUTSIDE = Tag("O", "")


def continues(previous: Tag, tag: Tag) -> bool:
    """Whether two neighbouring tags lie in one entity.

    This is conlleval's rule: a tag that cannot continue an entity opens one, whatever its prefix.
    """
    return previous.role in "BI" and tag.role in "IE" and previous.label == tag.label


def find_spans(tags: Sequence[Tag]) -> tuple[Span, ...]:
    spans: list[Span] = []
    previous = OUTSIDE
    for index, tag in enumerate(tags):
        if tag.role != "O":
            start = spans.pop().start if continues(previous, tag) else index
            spans.append(Span(start, index + 1, tag.label))
        previous = tag
    return tuple(spans)


def write_tags(spans: Iterable[Span], length: int, scheme: Scheme) -> list[str]:
    """The tags of a sentence. IO cannot keep touching entities of one type apart."""
    first, inner, last, single = tuple(PREFIXES[scheme])
    tags = ["O"] * length
    for start, end, label in spans:
        prefixes = single if end - start == 1 else first + inner * (end - start - 2) + last
        if scheme == "iob1" and start and tags[start - 1][2:] == label:
            prefixes = "B" + prefixes[1:]
        tags[start:end] = [f"{prefix}-{label}" for prefix in prefixes]
    return tags


def well_formed(first: Tag, last: Tag, scheme: Scheme) -> bool:
    """Whether an entity that `find_spans` found opens and closes as the scheme requires."""
    if scheme in ("io", "iob1"):
        return True
    return first.role in "BS" and (scheme == "bio" or last.role in "ES")
