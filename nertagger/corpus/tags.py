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
    """Return a tag's prefix in upper case and its type, or None if it is no tag of that style."""
    if text in _NO_ENTITY:
        return "O", ""
    match = _PATTERNS[style].fullmatch(text)
    if not match or _SEVERAL.search(text):
        return None
    return match["prefix"].upper() or "I", match["label"] or UNTYPED


def are_tags(items: Sequence[str]) -> bool:
    """Return whether these can only be tags, and not words, classes of a text or lists."""
    distinct = {*items}
    if not distinct or not all(map(_ONE_WORD.fullmatch, distinct)):
        return False
    names = {*plain_tags(distinct).values()}
    prefixed = any(_PREFIXED.match(name) for name in names)
    return all(map(str.isdecimal, names)) or prefixed or bool(names & {"O", "o"})


def plain_tags(tags: Collection[str]) -> dict[str, str]:
    """Return what each distinct tag means: itself, or O or `?` for another spelling of those."""
    plain = {tag: tag for tag in tags}
    has_words = any(character.isalpha() for tag in tags for character in tag)
    others = ("other",) if {"O", "o"}.isdisjoint(tags) else ()
    for tag in tags:
        bare = re.sub(r"(?i)^[BIESLUM][-_]", "", tag)
        if bare == "O" or (tag == "0" and has_words) or tag.lower() in others:
            plain[tag] = "O"
        elif (tag == "-" and has_words) or (bare == "null" and tag != "null"):
            plain[tag] = UNKNOWN_TAG
    return plain


def style_of(tags: Collection[str]) -> Style:
    """Return the style of a file's distinct tags. One plain sign decides, so that slips show."""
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


def _name_numbers(numbers: Mapping[str, Location], source: Source) -> dict[str, str]:
    """Return the name of each numbered tag, given where each first stands."""
    label_file = source.path.with_name(LABEL_FILE)
    if not label_file.is_file():
        label_file = (source.name or source.path).with_name(LABEL_FILE)
    if source.options.label_names:
        names = {str(n): name for n, name in enumerate(source.options.label_names)}
    elif label_file.is_file():
        names = _read_names(label_file)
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
    numbered = {}
    for key, value in pairs:
        number, name = (key, value) if isinstance(key, int) else (value, key)
        numbered[str(number)] = str(name)
    if len(numbered) < len(names):
        raise UserError(f"{path}: two names have the same number. Give each its own.")
    return numbered


class TaggedSentence(NamedTuple):
    """A sentence as its file has it, on its way from a reader to `decode_layers`."""

    tokens: tuple[str, ...]
    tags: tuple[str, ...]
    lines: Sequence[int]
    document: int = 0
    columns: tuple[tuple[str, ...], ...] = ()
    deeper: tuple[tuple[str, ...], ...] = ()
    """Further layers of tags."""


def decode_tags(
    sentences: Iterable[TaggedSentence], source: Source
) -> tuple[list[Example], Scheme]:
    """Return the sentences with their spans, and the scheme, which only the whole file shows.

    A sentence that is skipped for a bad tag keeps its place, with no tokens.
    """
    sentences, first_locations = _collect(sentences, source)
    names = _names(first_locations, source)
    style = style_of(names.values())
    unknowns = {tag for tag, name in names.items() if name == UNKNOWN_TAG}
    tag_parts = {tag: parts for tag, name in names.items() if (parts := split_tag(name, style))}
    for tag in _stray_tags(tag_parts, names, sentences):
        del tag_parts[tag]
    parsed = {tag: Tag(ROLES.get(prefix, "O"), label) for tag, (prefix, label) in tag_parts.items()}
    decoded = []
    for tokens, tags, lines, document, columns, _ in sentences:
        if not parsed.keys() >= {*tags}:
            tag = next(tag for tag in tags if tag not in parsed)
            line = lines[tags.index(tag)]
            with source.item(source.at(line)):
                raise _not_a_tag(tag, source.at(line), tag_parts, first_locations)
            tokens = tags = ()
        spans = find_spans([parsed[tag] for tag in tags])
        unknown = tuple(index for index, tag in enumerate(tags) if tag in unknowns)
        location = source.at(lines[0])
        verbatim = len(tokens) > 1 and lines[-1] - lines[0] == len(tokens) - 1
        decoded.append(
            Example.unchecked(tokens, spans, location, document, unknown, columns, (), verbatim)
        )

    scheme = _scheme({prefix for prefix, _ in tag_parts.values()}, sentences, decoded, parsed)
    for (tokens, tags, lines, *_), result in zip(sentences, decoded, strict=True):
        for start, end, _ in result.spans:
            if not well_formed(parsed[tags[start]], parsed[tags[end - 1]], scheme):
                shown = (quote(" ".join(cells[start:end])) for cells in (tokens, tags))
                cut_off = start == 0 and parsed[tags[0]].role in "IE"
                cause = ", after a sentence break" if cut_off else ""
                source.findings.add(ILL_FORMED, source.at(lines[start]), " as ".join(shown) + cause)
    return decoded, scheme


def decode_layers(tagged: Iterable[TaggedSentence], source: Source) -> tuple[list[Example], Scheme]:
    """Return the sentences and the scheme. Deeper tags count if nested, or else are left out."""
    tagged_list, _ = _collect(tagged, source)
    sentences, scheme = decode_tags(tagged_list, source)
    for depth in range(max((len(sentence.deeper) for sentence in tagged_list), default=0)):
        layer = [
            s._replace(tags=s.deeper[depth] if depth < len(s.deeper) else ("O",) * len(s.tags))
            for s in tagged_list
        ]
        if source.options.nested:
            sentences = list(map(_with_layer, sentences, decode_tags(layer, source)[0]))
            continue
        with suppress(UserError):  # A fault in tags that are not read must not stop the reading.
            others, _ = decode_tags(layer, replace(source, findings=Findings()))
            sentences = list(map(_with_layer_left_out, sentences, others))
    return [sentence for sentence in sentences if sentence.tokens], scheme


def _with_layer(sentence: Example, other: Example) -> Example:
    if not other.tokens:
        return other
    if not other.spans and not other.unknown:
        return sentence
    spans = sorted({*sentence.spans, *other.spans}, key=outer_first)
    covered = {index for span in spans for index in range(span.start, span.end)}
    unknown = {*sentence.unknown, *other.unknown} - covered
    return sentence.replace(spans=tuple(spans), unknown=tuple(sorted(unknown)))


def _with_layer_left_out(sentence: Example, other: Example) -> Example:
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


def _collect(
    sentences: Iterable[TaggedSentence], source: Source
) -> tuple[list[TaggedSentence], dict[str, Location]]:
    """Return the sentences, and where each tag first stands. Too many types stop it at once."""
    collected = []
    first_locations: dict[str, Location] = {}
    types: set[str] = set()
    for sentence in sentences:
        collected.append(sentence)
        if first_locations.keys() >= {*sentence.tags}:
            continue
        for tag, line in zip(sentence.tags, sentence.lines, strict=True):
            if tag not in first_locations:
                first_locations[tag] = source.at(line)
                if (parts := split_tag(tag, "prefix")) and parts[1]:
                    types.add(parts[1])
                # Tags that are spelt otherwise show their types only once all are known.
                if len(types) > MAX_TYPES or len(first_locations) > 20 * MAX_TYPES:
                    raise too_many_types(first_locations[tag])
    return collected, first_locations


def _names(first_locations: Mapping[str, Location], source: Source) -> dict[str, str]:
    """Return the tag that each distinct cell stands for, with numbers named."""
    names = {tag: tag for tag in first_locations}
    numbers = {tag: location for tag, location in first_locations.items() if tag != UNKNOWN_TAG}
    if numbers and all(tag.removeprefix("-").isdecimal() for tag in numbers):
        names |= _name_numbers(numbers, source)
    plain = plain_tags({*names.values()})
    for tag, name in names.items():
        if plain[name] != name:
            source.findings.add(
                RESPELT, first_locations[tag], f"{quote(name)} is read as {plain[name]}"
            )
    return {tag: plain[name] for tag, name in names.items()}


def _stray_tags(
    tag_parts: Mapping[str, tuple[str, str]],
    names: Mapping[str, str],
    sentences: Sequence[TaggedSentence],
) -> list[str]:
    """Return the tags of the rarer sort, if a file has both bare prefixes and typed tags."""
    entity_tags = [tag for tag, (_, label) in tag_parts.items() if label]
    bare = [tag for tag in entity_tags if len(names[tag]) == 1]
    typed = [tag for tag in entity_tags if tag not in bare]
    if not bare or not typed:
        return []
    counts = Counter(tag for sentence in sentences for tag in sentence.tags)
    return min(bare, typed, key=lambda tags: sum(counts[tag] for tag in tags))


def _not_a_tag(
    tag: str,
    location: Location,
    tag_parts: Mapping[str, tuple[str, str]],
    first_locations: Mapping[str, Location],
) -> UserError:
    advice = "Give each token one tag: O, or a prefix and a type as in B-PER."
    if other := next((other for other, (_, label) in tag_parts.items() if label), None):
        advice += f" Spell all tags alike: line {first_locations[other].line} has {quote(other)}."
    if location.line == 1:
        advice += " If this line is a title or a header, remove it."
    return UserError(f"{location}: {quote(tag)} is not a tag. {advice}")


def _scheme(
    prefixes: set[str],
    sentences: list[TaggedSentence],
    decoded: list[Example],
    parsed: Mapping[str, Tag],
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
