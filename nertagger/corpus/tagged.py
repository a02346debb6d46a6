"""From sentences with a tag on each token to sentences with spans, for every tagged format."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.corpus.schemes import ROLES, Scheme, Tag, find_spans, well_formed
from nertagger.corpus.sentence import MAX_TYPES, Place, Sentence
from nertagger.corpus.spelling import Style, split_tag, style_of
from nertagger.errors import UserError, quote

ILL_FORMED = Kind(
    "ill-formed",
    Severity.WARNING,
    "Ill-formed tag sequences",
    "They are read as conlleval reads them: a tag that cannot continue an entity opens one.",
)


class Tagged(NamedTuple):
    """A sentence as its file has it."""

    tokens: tuple[str, ...]
    tags: tuple[str, ...]
    lines: Sequence[int]
    document: int = 0


def decode_tags(
    sentences: Iterable[Tagged], file: str, findings: Findings
) -> tuple[list[Sentence], Scheme]:
    """Find a file's spelling and scheme, which only the whole file shows, and its spans."""
    sentences = list(sentences)
    first_lines: dict[str, int] = {}
    for sentence in sentences:
        for tag in sorted({*sentence.tags}.difference(first_lines), key=sentence.tags.index):
            first_lines[tag] = sentence.lines[sentence.tags.index(tag)]
            if len(first_lines) > 20 * MAX_TYPES:
                raise too_many_types(Place(file, first_lines[tag]))
    style = style_of(first_lines)
    spelt = {tag: _split(tag, style, Place(file, line)) for tag, line in first_lines.items()}
    parsed = {tag: Tag(ROLES.get(prefix, "O"), label) for tag, (prefix, label) in spelt.items()}

    decoded = [
        Sentence(tokens, find_spans([parsed[tag] for tag in tags]), Place(file, lines[0]), document)
        for tokens, tags, lines, document in sentences
    ]
    scheme = _scheme({prefix for prefix, _ in spelt.values()}, sentences, decoded, parsed)
    for (tokens, tags, lines, _), result in zip(sentences, decoded, strict=True):
        for start, end, _ in result.spans:
            if not well_formed(parsed[tags[start]], parsed[tags[end - 1]], scheme):
                shown = (
                    f"{quote(' '.join(tokens[start:end]))} as {quote(' '.join(tags[start:end]))}"
                )
                findings.add(ILL_FORMED, Place(file, lines[start]), shown)
    return decoded, scheme


def too_many_types(place: Place) -> UserError:
    return UserError(
        f"{place}: over the limit of {MAX_TYPES} entity types. If the wrong column was taken for "
        "the tags, name the right one with --columns tag=N, or data.columns in a config."
    )


def _split(tag: str, style: Style, place: Place) -> tuple[str, str]:
    if parts := split_tag(tag, style):
        return parts
    advice = "Give each token one tag: O, or a prefix and a type as in B-PER."
    if tag == "0":
        advice = "The tag for a token outside any entity is the letter O, not a zero."
    elif place.line == 1:
        advice += " If this line is a title or a header, remove it."
    raise UserError(f"{place}: {quote(tag)} is not a tag. {advice}")


def _scheme(
    prefixes: set[str], sentences: list[Tagged], decoded: list[Sentence], parsed: Mapping[str, Tag]
) -> Scheme:
    if prefixes & {"L", "U"}:
        return "bilou"
    if "M" in prefixes:
        return "bmes"
    if prefixes & {"E", "S"}:
        return "iobes"
    if "B" not in prefixes:
        return "io" if "I" in prefixes else "bio"
    # BIO opens every entity with B; IOB1 only one that touches another of its type.
    openings = Counter(
        parsed[tags[start]].role
        for (_, tags, *_), result in zip(sentences, decoded, strict=True)
        for start, _, label in result.spans
        if not start or parsed[tags[start - 1]].label != label
    )
    return "iob1" if openings["I"] > 10 * openings["B"] else "bio"
