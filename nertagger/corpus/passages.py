"""Raw text with character spans: making the spans sound, and cutting the text into sentences."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import itemgetter

from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.corpus.sentence import Example, Passage, Place, Sentence
from nertagger.errors import UserError, quote
from nertagger.text.joining import join_tokens
from nertagger.text.nesting import longest_apart, outer_first
from nertagger.text.spans import Span, shifted
from nertagger.text.splitting import sentences
from nertagger.text.tokenizer import Tokenizer, Tokens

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
SPLIT_TOKEN = Kind(
    "split-token",
    Severity.NOTE,
    "Spans that end inside a word",
    "The word is split for training, but `predict` will not split it. Extend a span that slipped.",
)
JOINED = Kind(
    "joined-sentences",
    Severity.NOTE,
    "Spans that cross a sentence break",
    "The sentences are joined for training, but `predict` will break there.",
)


def make_passage(
    text: str,
    spans: Iterable[tuple[Span, Place]],
    origin: Place,
    findings: Findings,
    nested: bool = False,
) -> Passage:
    """Trim the spans, each given with its place. Unless `nested`, those that overlap give way."""
    trimmed = []
    for (start, end, label), place in spans:
        covered = text[start:end]
        if label.strip() and not covered.strip():
            findings.add(EMPTY, place, f"{quote(label)} from {start} to {end}")
            continue
        if covered != covered.strip():
            findings.add(TRIMMED, place, quote(covered))
        first, last = end - len(covered.lstrip()), start + len(covered.rstrip())
        trimmed.append((Span(first, last, label), place))
    kept, left_out = settled(text, trimmed, findings, nested)
    return Passage(text, kept, origin, left_out=left_out)


def settled(
    content: Sequence[str], spans: Iterable[tuple[Span, Place]], findings: Findings, nested: bool
) -> tuple[tuple[Span, ...], tuple[Span, ...]]:
    """The distinct spans of a text or of tokens, outer first, and those that are left out."""

    def shown(span: Span) -> str:
        part = content[span.start : span.end]
        return (
            f"{quote(part if isinstance(part, str) else join_tokens(part))} as {quote(span.label)}"
        )

    places: dict[Span, Place] = {}
    for (start, end, label), place in spans:
        if not label.strip():
            raise UserError(f"{place}: the span from {start} to {end} has no type. Give it one.")
        if (span := Span(start, end, label.strip())) in places:
            findings.add(REPEATED, place, shown(span))
        places.setdefault(span, place)
    kept = sorted(places, key=outer_first) if nested else longest_apart(places)
    left_out = sorted(places.keys() - kept, key=outer_first)
    for span in left_out:
        findings.add(OVERLAP, places[span], f"{shown(span)} is left out")
    return tuple(kept), tuple(left_out)


def cut(example: Example, tokenizer: Tokenizer) -> list[Example]:
    """Cut raw text at those of `predict`'s sentence breaks that lie in no entity. It stays raw."""
    if isinstance(example, Sentence):
        return [example]
    parts: list[Example] = []
    aligned = list(_aligned(example, tokenizer, Findings()))
    places = example.places(tokens.starts[0] for tokens, _ in aligned)
    for (tokens, spans), place in zip(aligned, places, strict=True):
        first, last = tokens.starts[0], tokens.ends[-1]
        own = slice(*(bisect_left(example.left_out, n, key=itemgetter(0)) for n in (first, last)))
        kept, left_out = (shifted(side, -first) for side in (spans, example.left_out[own]))
        text = example.content[first:last]
        parts.append(replace(example, content=text, spans=kept, place=place, left_out=left_out))
    return parts


def tokenized(
    examples: Iterable[Example], tokenizer: Tokenizer, findings: Findings
) -> Iterator[Sentence]:
    """Raw text is split as `predict` splits it, and further where spans need. Not for scoring."""
    for example in examples:
        if isinstance(example, Sentence):
            yield example
            continue
        for (tokens, starts, ends), spans in _aligned(example, tokenizer, findings):
            first = {offset: index for index, offset in enumerate(starts)}
            stop = {offset: index for index, offset in enumerate(ends, 1)}
            counted = tuple(Span(first[start], stop[end], label) for start, end, label in spans)
            yield Sentence(tuple(tokens), counted, example.place, example.document)


def _aligned(
    passage: Passage, tokenizer: Tokenizer, findings: Findings
) -> Iterator[tuple[Tokens, list[Span]]]:
    """Sentences whose tokens begin and end with every span, each with its character spans."""
    text, waiting = passage.content, list(reversed(passage.spans))
    edges = sorted({edge for span in waiting for edge in span[:2]}, reverse=True)
    pieces: list[tuple[int, int]] = []
    spans: list[Span] = []
    furthest = Span(0, 0, "")
    for sentence in sentences(tokenizer, text):
        for token, start, end in zip(*sentence, strict=True):
            inner = []
            while edges and edges[-1] < end:
                if (edge := edges.pop()) > start:
                    inner.append(edge)
            if inner:
                findings.add(SPLIT_TOKEN, passage.place, quote(token))
            pieces += pairwise([start, *inner, end])
        while waiting and waiting[-1].start < end:
            spans.append(waiting.pop())
            furthest = max(furthest, spans[-1], key=itemgetter(1))
        if furthest.end > end:
            start, end, _ = furthest
            findings.add(JOINED, passage.place, quote(text[start : min(end, start + 80)]))
            continue
        starts, ends = zip(*pieces, strict=True)
        yield Tokens([text[start:end] for start, end in pieces], starts, ends), spans
        pieces, spans = [], []
