"""Tag schemes: from tags to spans and back, and the numbered tags that a model predicts.

Every scheme is read into the prefixes B, I, E and S, and one rule then finds the spans.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nertagger.kernels.arrays import Integers
from nertagger.kernels.chain import TagTables, entity_edges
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
    """Return the entities that a sentence's tags spell, however ill-formed the tags are."""
    spans: list[Span] = []
    previous = OUTSIDE
    for index, tag in enumerate(tags):
        if tag.role != "O":
            start = spans.pop().start if continues(previous, tag) else index
            spans.append(Span(start, index + 1, tag.label))
        previous = tag
    return tuple(spans)


def write_tags(spans: Iterable[Span], length: int, scheme: Scheme) -> list[str]:
    """Return the tags of a sentence. IO cannot keep touching entities of one type apart."""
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


class TagSet:
    """O, numbered 0, then every prefix of the scheme for every type."""

    def __init__(self, types: Iterable[str], scheme: Scheme) -> None:
        self.types = tuple(types)
        self.scheme = scheme
        prefixes = dict.fromkeys(PREFIXES[scheme])
        self.names = ["O", *(f"{prefix}-{label}" for label in self.types for prefix in prefixes)]
        self.tags = [_parse(name) for name in self.names]
        self.continues = _table(continues, self.tags)
        self.labels = np.array([tag.label for tag in self.tags], object)
        tags_per_kind = [1] + [len(prefixes)] * len(self.types)
        self.kinds = np.repeat(range(len(tags_per_kind)), tags_per_kind)
        """[tag]: the number of its type from 1, or 0 for O."""
        self.reader = TagTables(self.continues, self.kinds)
        self._ill_formed = ~_table(lambda a, b: well_formed(a, b, scheme), self.tags)
        self._ids = {name: number for number, name in enumerate(self.names)}

    def __len__(self) -> int:
        return len(self.names)

    def encode(self, spans: Iterable[Span], length: int) -> list[int]:
        """Return the number of each token's tag, in a sentence of that length."""
        return [self._ids[name] for name in write_tags(spans, length, self.scheme)]

    def entities(self, tags: Integers, lengths: Integers) -> tuple[Integers, Integers]:
        """Return the first and last token of each entity in `tags` [token], of many sentences."""
        return entity_edges(tags, lengths, self.continues)

    def ill_formed(self, first_tags: Integers, last_tags: Integers) -> NDArray[np.bool_]:
        """Return whether each entity has a first and a last tag that the scheme never writes."""
        return self._ill_formed[first_tags, last_tags]


def allowed_transitions(tags: Sequence[str], scheme: str = "bio") -> NDArray[np.bool_]:
    """Return which transitions a tag scheme allows, for `CRF(len(tags), allowed=...)`.

    Args:
        tags: The tags in the order of the emissions, spelt `O` or like `B-PER`.
        scheme: `io`, `iob1`, `bio`, `iobes`, `bilou` or `bmes`.

    Returns:
        Booleans [tag + 2, tag + 2], from row to column, with START and END as the last two.
    """
    known = next((name for name in PREFIXES if name == scheme.lower()), None)
    if known is None:
        raise ValueError(f"scheme must be one of {', '.join(PREFIXES)}, got {scheme!r}")
    prefixes = {"B", "I"} if known == "iob1" else {*PREFIXES[known]}
    for name in tags:
        if name != "O" and not (name[:1] in prefixes and name[1:2] == "-"):
            raise ValueError(f"{name!r} is not a tag of the scheme {known}")

    # START and END behave as O does.
    parsed = [*map(_parse, tags), OUTSIDE, OUTSIDE]
    allowed = _table(lambda a, b: _may_follow(a, b, known), parsed)
    start, end = -2, -1
    allowed[:, start] = False
    allowed[end, :] = False
    allowed[start, end] = False
    return allowed


def _table(rule: Callable[[Tag, Tag], bool], tags: Sequence[Tag]) -> NDArray[np.bool_]:
    """Return [tag, tag] for a rule that sees only two tags' roles and whether their types match."""
    roles, rows = np.unique([tag.role for tag in tags], return_inverse=True)
    numbers = {tag.label: number for number, tag in enumerate(tags)}
    types = np.array([numbers[tag.label] for tag in tags])

    def answers(first: str, second: str) -> NDArray[np.bool_]:
        by_role = np.array([[rule(Tag(a, first), Tag(b, second)) for b in roles] for a in roles])
        return by_role[rows][:, rows]

    return np.where(types[:, None] == types, answers("X", "X"), answers("X", "Y"))


def _parse(name: str) -> Tag:
    return OUTSIDE if name == "O" else Tag(ROLES[name[0]], name[2:])


def _may_follow(previous: Tag, tag: Tag, scheme: Scheme) -> bool:
    if scheme in ("io", "iob1"):
        return tag.role != "B" or previous.label == tag.label
    left_open = scheme != "bio" and previous.role in "BI"
    return continues(previous, tag) or not (left_open or tag.role in "IE")
