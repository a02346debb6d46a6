"""Raw text with character spans: making the spans sound, and cutting the text into sentences."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter

import numpy as np

from nertagger.config.models import Unit
from nertagger.corpus.example import Example, Location
from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.errors import UserError, quote
from nertagger.text.characters import EMOJI, cuts_word, learn_forbidden_boundaries, word_interiors
from nertagger.text.spacing import join_tokens, token_offsets
from nertagger.text.spans import Span, longest_apart, outer_first, shifted, stripped
from nertagger.text.splitting import sentences
from nertagger.text.tokenizer import Tokenizer, Tokens
from nertagger.text.tokenizer_rules import choose_unit, learn_from_spans, learn_tokenizer

TRIMMED = Kind("trimmed", Severity.NOTE, "Spans with spaces at an edge", "They are trimmed.")
EMPTY = Kind("empty-span", Severity.WARNING, "Spans that cover no text", "They are left out.")
REPEATED = Kind("repeated-span", Severity.NOTE, "Spans that are given twice", "Each counts once.")
OVERLAP = Kind(
    "overlap",
    Severity.WARNING,
    "Spans that overlap another",
    "A token has one tag, so the longest stays, or the first of equals. To keep all, give "
    "--nested, or data.nested: true in a config.",
)
UNREACHABLE = Kind(
    "unreachable-span",
    Severity.NOTE,
    "Spans that `predict` could not return",
    "Tokens and sentence breaks are learned from the spans of a model's first training data, so "
    "label more such cases there.",
)


def make_passage(
    text: str,
    spans: Iterable[tuple[Span, Location]],
    origin: Location,
    findings: Findings,
    nested: bool = False,
) -> Example:
    """Trim the spans, each given with its place. Unless `nested`, those that overlap give way."""
    trimmed = []
    for (start, end, label), location in spans:
        covered = text[start:end]
        if label.strip() and not covered.strip():
            findings.add(EMPTY, location, f"{quote(label)} from {start} to {end}")
            continue
        if covered != covered.strip():
            findings.add(TRIMMED, location, quote(covered))
        trimmed.append((Span(*stripped(text, start, end), label), location))
    kept, left_out = resolve_overlaps(text, trimmed, findings, nested)
    return Example.unchecked(text, kept, origin, left_out=left_out)


def resolve_overlaps(
    content: Sequence[str], spans: Iterable[tuple[Span, Location]], findings: Findings, nested: bool
) -> tuple[tuple[Span, ...], tuple[Span, ...]]:
    """The distinct spans of a text or of tokens, outer first, and those that are left out."""

    def shown(span: Span) -> str:
        part = content[span.start : span.end]
        return (
            f"{quote(part if isinstance(part, str) else join_tokens(part))} as {quote(span.label)}"
        )

    places: dict[Span, Location] = {}
    for (start, end, label), location in spans:
        if not label.strip():
            raise UserError(f"{location}: the span from {start} to {end} has no type. Give it one.")
        if (span := Span(start, end, label.strip())) in places:
            findings.add(REPEATED, location, shown(span))
        places.setdefault(span, location)
    kept = sorted(places, key=outer_first) if nested else longest_apart(places)
    left_out = sorted(places.keys() - kept, key=outer_first)
    for span in left_out:
        findings.add(OVERLAP, places[span], f"{shown(span)} is left out")
    return tuple(kept), tuple(left_out)


def tokenizer_for(examples: Sequence[Example], unit: Unit | None = None) -> Tokenizer:
    """Return the tokenizer of a model that is trained on these examples."""
    tokenizer = word_tokenizer(examples, unit)
    texts = [e for e in examples if not e.is_tokenized]
    if any(text.spans for text in texts):
        tokenizer = Tokenizer(tokenizer.unit, fine=True)
    else:
        texts += running_text([e for e in examples if e.is_tokenized])
    if tokenizer.unit == "character":
        # Only where spans count characters can they end inside a word.
        counted = (("".join(e.content), e.spans) for e in examples if {*map(len, e.content)} == {1})
        tokenizer = replace(
            tokenizer, forbidden_boundaries=learn_forbidden_boundaries(counted, tokenizer.fine)
        )
    return learn_from_spans(tokenizer, [(text.text, text.spans) for text in texts])


def word_tokenizer(examples: Sequence[Example], unit: Unit | None = None) -> Tokenizer:
    """Return a tokenizer whose tokens are like the examples' own, or else ordinary words."""
    unit = unit or ("character" if _end_inside_words(examples) else None)
    unit = unit or choose_unit("".join(example.content) for example in examples)
    sentences = [example.tokens for example in examples if example.is_tokenized]
    return learn_tokenizer(sentences, unit) if sentences else Tokenizer(unit)


def _end_inside_words(examples: Sequence[Example]) -> bool:
    """Whether so many spans do, as before Korean particles, that whole words will not serve."""
    texts = [e for e in examples if not e.is_tokenized]
    cuts = [cuts_word(e.text, span.end) for e in texts for span in e.spans]
    return sum(cuts) > max(len(cuts) / 4, 20)


def cut(example: Example, tokenizer: Tokenizer) -> list[Example]:
    """Cut raw text at those of `predict`'s sentence breaks that lie in no entity. It stays raw."""
    if example.is_tokenized:
        return [example]
    parts: list[Example] = []
    aligned = list(_aligned(example, tokenizer))
    places = example.locations(tokens.starts[0] for tokens, _ in aligned)
    for (tokens, spans), location in zip(aligned, places, strict=True):
        first = min([tokens.starts[0], *(span.start for span in spans)])
        last = max([tokens.ends[-1], *(span.end for span in spans)])
        inside = slice(
            *(bisect_left(example.left_out, n, key=itemgetter(0)) for n in (first, last))
        )
        kept, left_out = (shifted(side, -first) for side in (spans, example.left_out[inside]))
        part = part_of(example, first, last)
        parts.append(part.replace(spans=kept, location=location, left_out=left_out))
    return parts


def part_of(example: Example, start: int, end: int) -> Example:
    """Return a stretch of raw text with what is not known in it, and without spans."""
    first, stop = (bisect_left(example.unknown, offset) for offset in (start, end))
    unknown = tuple(offset - start for offset in example.unknown[first:stop])
    return example.replace(
        content=example.content[start:end], spans=(), left_out=(), unknown=unknown
    )


def tokenized(examples: Iterable[Example], tokenizer: Tokenizer) -> Iterator[Example]:
    """Raw text is split as `predict` splits it, and further where spans need. Not for scoring."""
    for example in examples:
        if example.is_tokenized:
            yield example
            continue
        for (tokens, starts, ends), spans in _aligned(example, tokenizer):
            # A span may begin or end in markup, which has no token.
            counted = (
                Span(bisect_right(ends, start), bisect_left(starts, end), label)
                for start, end, label in spans
            )
            kept = {span for span in counted if span.start < span.end}
            in_order = tuple(sorted(kept, key=outer_first))
            sentence = Example.unchecked(
                tuple(tokens),
                in_order,
                example.location,
                example.document,
                unknown_types=example.unknown_types,
            )
            if example.unknown:
                sentence = sentence.with_unknown(
                    (index, index + 1)
                    for index, (start, end) in enumerate(zip(starts, ends, strict=True))
                    if bisect_left(example.unknown, start) < bisect_left(example.unknown, end)
                )
            yield sentence


def in_units(examples: Iterable[Example], tokenizer: Tokenizer) -> Iterator[Example]:
    """Yield the sentences as a model is trained on them, with given tokens split into its units."""
    for example in examples:
        if example.is_tokenized:
            yield _split_tokens(example, tokenizer)
        else:
            yield from tokenized([example], tokenizer)


def running_text(sentences: Sequence[Example]) -> list[Example]:
    """Return each document of tokenised sentences as one line of raw text."""
    passages = []
    for document, group in groupby(sentences, attrgetter("document")):
        parts, spans = [], []
        offset = 0
        for sentence in group:
            starts, ends = token_offsets(sentence.tokens)
            spans += [
                Span(offset + starts[a], offset + ends[b - 1], t) for a, b, t in sentence.spans
            ]
            parts.append(join_tokens(sentence.tokens))
            offset += len(parts[-1]) + 1
        passages.append(
            Example.unchecked(" ".join(parts), tuple(spans), sentence.location, document=document)
        )
    return passages


def unreachable(examples: Iterable[Example], tokenizer: Tokenizer, findings: Findings) -> int:
    """Count and report the spans of raw text that no model with this tokenizer could return."""
    total = 0
    for example in examples:
        if not example.is_tokenized and example.spans:
            lost = list(_unreachable(example, tokenizer))
            places = example.locations(span.start for span, _ in lost)
            for (span, reason), location in zip(lost, places, strict=True):
                covered = example.content[span.start : span.end]
                findings.add(UNREACHABLE, location, f"{quote(covered)} {reason}")
            total += len(lost)
    return total


def _unreachable(passage: Example, tokenizer: Tokenizer) -> Iterator[tuple[Span, str]]:
    text = passage.text
    sentence_at_start: dict[int, int] = {}
    sentence_at_end: dict[int, int] = {}
    for number, sentence in enumerate(sentences(tokenizer, text)):
        sentence_at_start.update(dict.fromkeys(sentence.starts, number))
        sentence_at_end.update(dict.fromkeys(sentence.ends, number))
    forbidden = word_interiors(text, tokenizer.forbidden_boundaries)
    for span in passage.spans:
        start, end, _ = span
        if start not in sentence_at_start or forbidden[start]:
            yield span, "begins inside a word or markup"
        elif end not in sentence_at_end or forbidden[end]:
            yield span, "ends inside a word or markup"
        elif sentence_at_start[start] != sentence_at_end[end]:
            yield span, "crosses a sentence break"
        elif not tokenizer.emoji_entities and EMOJI.search(text, start, end):
            yield span, "holds an emoji"


def _split_tokens(sentence: Example, tokenizer: Tokenizer) -> Example:
    units, token_ids, _ = tokenizer.units(sentence.tokens)
    if len(units) == len(sentence.tokens):
        return sentence.replace(content=tuple(units)) if tokenizer.fine else sentence
    first = np.searchsorted(token_ids, range(len(sentence.tokens) + 1)).tolist()
    spans = tuple(Span(first[start], first[end], label) for start, end, label in sentence.spans)
    unknown = tuple(
        unit for token in sentence.unknown for unit in range(first[token], first[token + 1])
    )
    columns = tuple(tuple(cells[token] for token in token_ids) for cells in sentence.columns)
    return sentence.replace(content=tuple(units), spans=spans, unknown=unknown, columns=columns)


def _aligned(passage: Example, tokenizer: Tokenizer) -> Iterator[tuple[Tokens, list[Span]]]:
    """Sentences in which no token has a span's edge inside it, each with its character spans."""
    text, waiting = passage.text, list(reversed(passage.spans))
    edges = sorted({edge for span in waiting for edge in span[:2]}, reverse=True)
    pieces: list[tuple[str, int, int]] = []
    spans: list[Span] = []
    furthest = 0
    for sentence in sentences(tokenizer, text):
        if pieces and furthest <= sentence.starts[0]:
            yield Tokens(*zip(*pieces, strict=True)), spans
            pieces, spans = [], []
        for token, start, end in zip(*sentence, strict=True):
            inner = []
            while edges and edges[-1] < end:
                if (edge := edges.pop()) > start:
                    inner.append(edge)
            if inner:
                pieces += [(text[a:b], a, b) for a, b in pairwise([start, *inner, end])]
            else:
                pieces.append((token, start, end))
        while waiting and waiting[-1].start < end:
            spans.append(waiting.pop())
            furthest = max(furthest, spans[-1].end)
    if pieces:
        yield Tokens(*zip(*pieces, strict=True)), spans + waiting[::-1]
