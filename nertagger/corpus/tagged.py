"""From sentences with a tag on each token to sentences with spans, for every tagged format."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.corpus.numbered import name_numbers
from nertagger.corpus.sentence import Place, Sentence
from nertagger.corpus.source import Source
from nertagger.corpus.spelling import UNKNOWN_TAG, plain_tags, split_tag, style_of
from nertagger.errors import UserError, quote
from nertagger.limits import MAX_TOKENS, MAX_TYPES
from nertagger.text.nesting import outer_first
from nertagger.text.schemes import ROLES, Scheme, Tag, find_spans, well_formed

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


class Tagged(NamedTuple):
    """A sentence as its file has it."""

    tokens: tuple[str, ...]
    tags: tuple[str, ...]
    lines: Sequence[int]
    document: int = 0
    columns: tuple[tuple[str, ...], ...] = ()
    deeper: tuple[tuple[str, ...], ...] = ()
    """Further layers of tags."""


def decode_tags(sentences: Iterable[Tagged], source: Source) -> tuple[list[Sentence], Scheme]:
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
        decoded.append(Sentence(tokens, spans, source.at(lines[0]), document, unknown, columns))

    scheme = _scheme({prefix for prefix, _ in spelt.values()}, sentences, decoded, parsed)
    for (tokens, tags, lines, *_), result in zip(sentences, decoded, strict=True):
        for start, end, _ in result.spans:
            if not well_formed(parsed[tags[start]], parsed[tags[end - 1]], scheme):
                shown = (quote(" ".join(cells[start:end])) for cells in (tokens, tags))
                cut_off = start == 0 and parsed[tags[0]].role in "IE"
                cause = ", after a sentence break" if cut_off else ""
                source.findings.add(ILL_FORMED, source.at(lines[start]), " as ".join(shown) + cause)
    return decoded, scheme


def decode_layers(tagged: Iterable[Tagged], source: Source) -> tuple[list[Sentence], Scheme]:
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


def _joined(sentence: Sentence, other: Sentence) -> Sentence:
    if not other.tokens:
        return other
    if not other.spans and not other.unknown:
        return sentence
    spans = sorted({*sentence.spans, *other.spans}, key=outer_first)
    unknown = {*sentence.unknown, *other.unknown}.difference(*(range(*s[:2]) for s in spans))
    return replace(sentence, spans=tuple(spans), unknown=tuple(sorted(unknown)))


def _leaving_out(sentence: Sentence, other: Sentence) -> Sentence:
    if not other.spans:
        return sentence
    left_out = {*sentence.left_out, *other.spans} - {*sentence.spans}
    return replace(sentence, left_out=tuple(sorted(left_out, key=outer_first)))


def too_long(place: Place) -> UserError:
    return UserError(
        f"{place}: this sentence is over the limit of {MAX_TOKENS:,} tokens for training. Split "
        "it: in a column file, put a blank line after each sentence."
    )


def too_many_types(place: Place) -> UserError:
    return UserError(
        f"{place}: over the limit of {MAX_TYPES} entity types. If the wrong column was taken for "
        "the tags, name the right one with --columns tag=N, or data.columns in a config."
    )


def _gather(sentences: Iterable[Tagged], source: Source) -> tuple[list[Tagged], dict[str, Place]]:
    """The sentences, and where each tag first stands. Too many types stop the reading at once."""
    gathered, places, types = [], dict[str, Place](), set[str]()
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


def _names(places: Mapping[str, Place], source: Source) -> dict[str, str]:
    """What each distinct tag stands for."""
    names = {tag: tag for tag in places}
    numbers = {tag: place for tag, place in places.items() if tag != UNKNOWN_TAG}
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
    tag: str, place: Place, spelt: Mapping[str, tuple[str, str]], places: Mapping[str, Place]
) -> UserError:
    advice = "Give each token one tag: O, or a prefix and a type as in B-PER."
    if other := next((other for other, (_, label) in spelt.items() if label), None):
        advice += f" Spell all tags alike: line {places[other].line} has {quote(other)}."
    if place.line == 1:
        advice += " If this line is a title or a header, remove it."
    return UserError(f"{place}: {quote(tag)} is not a tag. {advice}")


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
