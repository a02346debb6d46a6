"""From tags as files spell or number them to spans, for every format that has tags."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import TypeAdapter, ValidationError

from nertagger.corpus.example import UNKNOWN_TAG, Example, Location
from nertagger.corpus.findings import Findings, Kind, Severity, Source
from nertagger.errors import UserError, quote
from nertagger.io.files import read_text
from nertagger.io.limits import MAX_TOKENS, MAX_TYPES
from nertagger.text.spans import outer_first
from nertagger.text.tags import ROLES, Scheme, Tag, find_spans, well_formed

Style = Literal["prefix", "suffix", "type"]

# The type of an entity whose tags are a bare B and I.
UNTYPED = "ENTITY"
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

LABEL_FILE = "label.json"

RESPELT = Kind(
    "respelt-tag",
    Severity.NOTE,
    "Tags that mean outside (O) or unknown (?)",
    "They are no entities.",
)
ILL_FORMED = Kind(
    "ill-formed",
    Severity.WARNING,
    "Ill-formed tag sequences",
    "They are read as conlleval reads them: a tag that cannot continue an entity opens one.",
)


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


def name_numbers(numbers: Mapping[str, Location], source: Source) -> dict[str, str]:
    """The name of each number, given where each first stands."""
    beside = source.path.with_name(LABEL_FILE)
    beside = beside if beside.is_file() else (source.name or source.path).with_name(LABEL_FILE)
    if source.options.label_names:
        names = {str(n): name for n, name in enumerate(source.options.label_names)}
    elif beside.is_file():
        names = _read_names(beside)
    else:
        raise UserError(
            f"{next(iter(numbers.values()))}: the tags are numbers. Give their names in order with "
            f"--label-names O,B-PER,..., data.label_names in a config, or a {LABEL_FILE} beside "
            "the file."
        )
    for number, location in numbers.items():
        if number not in names:
            raise UserError(
                f"{location}: tag {quote(number)} is not among the {len(names)} label names. Give "
                "a name for every number, from 0 up."
            )
    return {number: names[number] for number in numbers}


def _read_names(path: Path) -> dict[str, str]:
    try:
        names = TypeAdapter(list[str] | dict[str, int] | dict[int, str]).validate_json(
            read_text(path)
        )
    except ValidationError:
        raise UserError(f'{path}: expected a list of tag names, or {{"O": 0, ...}}.') from None
    pairs = enumerate(names) if isinstance(names, list) else names.items()
    numbered = dict((str(a), str(b)) if isinstance(a, int) else (str(b), str(a)) for a, b in pairs)
    if len(numbered) < len(names):
        raise UserError(f"{path}: two names have the same number. Give each its own.")
    return numbered


class Tagged(NamedTuple):
    """A sentence as its file has it."""

    tokens: tuple[str, ...]
    tags: tuple[str, ...]
    lines: Sequence[int]
    document: int = 0
    columns: tuple[tuple[str, ...], ...] = ()
    deeper: tuple[tuple[str, ...], ...] = ()
    """Further layers of tags."""


def decode_tags(sentences: Iterable[Tagged], source: Source) -> tuple[list[Example], Scheme]:
    """Find a file's spelling and scheme, which only the whole file shows, and its spans.

    A sentence that is skipped for a bad tag keeps its place, with no tokens.
    """
    sentences, places = _gather(sentences, source)
    names = _names(places, source)
    style, unknowns = style_of(names.values()), {t for t in names if names[t] == UNKNOWN_TAG}
    spelt = {tag: parts for tag, name in names.items() if (parts := split_tag(name, style))}
    for tag in _stray_tags(spelt, names, sentences):
        del spelt[tag]
    parsed = {tag: Tag(ROLES.get(prefix, "O"), label) for tag, (prefix, label) in spelt.items()}
    decoded = []
    for tokens, tags, lines, document, columns, _ in sentences:
        if not parsed.keys() >= {*tags}:
            line, tag = next(
                pair for pair in zip(lines, tags, strict=True) if pair[1] not in parsed
            )
            with source.item(source.at(line)):
                raise _not_a_tag(tag, source.at(line), spelt, places)
            tokens = tags = ()
        spans = find_spans([parsed[tag] for tag in tags])
        unknown = tuple(index for index, tag in enumerate(tags) if tag in unknowns)
        decoded.append(
            Example.unchecked(tokens, spans, source.at(lines[0]), document, unknown, columns)
        )

    scheme = _scheme({prefix for prefix, _ in spelt.values()}, sentences, decoded, parsed)
    for (tokens, tags, lines, *_), result in zip(sentences, decoded, strict=True):
        for start, end, _ in result.spans:
            if not well_formed(parsed[tags[start]], parsed[tags[end - 1]], scheme):
                shown = (quote(" ".join(cells[start:end])) for cells in (tokens, tags))
                cut_off = start == 0 and parsed[tags[0]].role in "IE"
                cause = ", after a sentence break" if cut_off else ""
                source.findings.add(ILL_FORMED, source.at(lines[start]), " as ".join(shown) + cause)
    return decoded, scheme


def decode_layers(tagged: Iterable[Tagged], source: Source) -> tuple[list[Example], Scheme]:
    """Unless nested, the deeper layers of tags only show what is left out."""
    every, _ = _gather(tagged, source)
    sentences, scheme = decode_tags(every, source)
    for depth in range(max((len(sentence.deeper) for sentence in every), default=0)):
        layer = [
            s._replace(tags=s.deeper[depth] if depth < len(s.deeper) else ("O",) * len(s.tags))
            for s in every
        ]
        if source.options.nested:
            sentences = list(map(_joined, sentences, decode_tags(layer, source)[0]))
            continue
        with suppress(UserError):  # A fault in tags that are not read must not stop the reading.
            others, _ = decode_tags(layer, replace(source, findings=Findings()))
            sentences = list(map(_leaving_out, sentences, others))
    return [sentence for sentence in sentences if sentence.tokens], scheme


def _joined(sentence: Example, other: Example) -> Example:
    if not other.tokens:
        return other
    if not other.spans and not other.unknown:
        return sentence
    spans = sorted({*sentence.spans, *other.spans}, key=outer_first)
    unknown = {*sentence.unknown, *other.unknown}.difference(*(range(*s[:2]) for s in spans))
    return sentence.replace(spans=tuple(spans), unknown=tuple(sorted(unknown)))


def _leaving_out(sentence: Example, other: Example) -> Example:
    if not other.spans:
        return sentence
    left_out = {*sentence.left_out, *other.spans} - {*sentence.spans}
    return sentence.replace(left_out=tuple(sorted(left_out, key=outer_first)))


def too_long(location: Location) -> UserError:
    return UserError(
        f"{location}: this sentence is over the limit of {MAX_TOKENS:,} tokens for training. Split "
        "it: in a column file, put a blank line after each sentence."
    )


def too_many_types(location: Location) -> UserError:
    return UserError(
        f"{location}: over the limit of {MAX_TYPES} entity types. If the wrong column was taken "
        "for the tags, name the right one with --columns tag=N, or data.columns in a config."
    )


def _gather(
    sentences: Iterable[Tagged], source: Source
) -> tuple[list[Tagged], dict[str, Location]]:
    """The sentences, and where each tag first stands. Too many types stop the reading at once."""
    gathered, places, types = [], dict[str, Location](), set[str]()
    for sentence in sentences:
        gathered.append(sentence)
        if places.keys() >= {*sentence.tags}:
            continue
        for tag, line in zip(sentence.tags, sentence.lines, strict=True):
            if tag not in places:
                places[tag] = source.at(line)
                if (parts := split_tag(tag, "prefix")) and parts[1]:
                    types.add(parts[1])
                # Tags that are spelt otherwise show their types only once all are known.
                if len(types) > MAX_TYPES or len(places) > 20 * MAX_TYPES:
                    raise too_many_types(places[tag])
    return gathered, places


def _names(places: Mapping[str, Location], source: Source) -> dict[str, str]:
    """What each distinct tag stands for."""
    names = {tag: tag for tag in places}
    numbers = {tag: location for tag, location in places.items() if tag != UNKNOWN_TAG}
    if numbers and all(tag.removeprefix("-").isdecimal() for tag in numbers):
        names |= name_numbers(numbers, source)
    plain = plain_tags({*names.values()})
    for tag, name in names.items():
        if plain[name] != name:
            source.findings.add(RESPELT, places[tag], f"{quote(name)} is read as {plain[name]}")
    return {tag: plain[name] for tag, name in names.items()}


def _stray_tags(
    spelt: Mapping[str, tuple[str, str]], names: Mapping[str, str], sentences: Sequence[Tagged]
) -> list[str]:
    """Where a file has both bare prefixes and tags with a type, those of the rarer sort."""
    entity_tags = [tag for tag, (_, label) in spelt.items() if label]
    bare = [tag for tag in entity_tags if len(names[tag]) == 1]
    typed = [tag for tag in entity_tags if tag not in bare]
    if not bare or not typed:
        return []
    counts = Counter(tag for sentence in sentences for tag in sentence.tags)
    return min(bare, typed, key=lambda tags: sum(counts[tag] for tag in tags))


def _not_a_tag(
    tag: str,
    location: Location,
    spelt: Mapping[str, tuple[str, str]],
    places: Mapping[str, Location],
) -> UserError:
    advice = "Give each token one tag: O, or a prefix and a type as in B-PER."
    if other := next((other for other, (_, label) in spelt.items() if label), None):
        advice += f" Spell all tags alike: line {places[other].line} has {quote(other)}."
    if location.line == 1:
        advice += " If this line is a title or a header, remove it."
    return UserError(f"{location}: {quote(tag)} is not a tag. {advice}")


def _scheme(
    prefixes: set[str], sentences: list[Tagged], decoded: list[Example], parsed: Mapping[str, Tag]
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
