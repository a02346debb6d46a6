"""Raw text with character spans: making the spans sound, and cutting the text into sentences."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from nertagger.corpus.findings import Findings, Kind, Severity
from nertagger.corpus.sentence import Example, Passage, Place, Sentence
from nertagger.errors import UserError, quote
from nertagger.text.spans import Span
from nertagger.text.splitting import sentences
from nertagger.text.tokenizer import Tokenizer, Tokens

TRIMMED = Kind("trimmed", Severity.NOTE, "Spans with spaces at an edge", "They are trimmed.")
EMPTY = Kind("empty-span", Severity.WARNING, "Spans that cover no text", "They are left out.")
OVERLAP = Kind(
    "overlap",
    Severity.WARNING,
    "Spans that overlap another",
    "A token has one tag, so the longest stays, or the first of equals.",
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
    text: str, spans: Iterable[tuple[Span, Place]], origin: Place, findings: Findings
) -> Passage:
    """Trim the spans, each given with its place, and keep the longest of those that overlap."""
    trimmed = []
    for (start, end, label), place in spans:
        if not label.strip():
            raise UserError(f"{place}: the span from {start} to {end} has no type. Give it one.")
        covered = text[start:end]
        if not covered.strip():
            findings.add(EMPTY, place, f"{quote(label)} from {start} to {end}")
            continue
        if covered != covered.strip():
            findings.add(TRIMMED, place, quote(covered))
        first = end - len(covered.lstrip())
        trimmed.append((Span(first, start + len(covered.rstrip()), label.strip()), place))

    taken, kept = bytearray(len(text)), []
    for span, place in sorted(trimmed, key=lambda one: (one[0].start - one[0].end, one[0].start)):
        start, end, label = span
        if taken.find(1, start, end) < 0:
            taken[start:end] = b"\1" * (end - start)
            kept.append(span)
        else:
            findings.add(OVERLAP, place, f"{quote(text[start:end])} as {quote(label)} is left out")
    return Passage(text, tuple(sorted(kept)), origin)


def cut(example: Example, tokenizer: Tokenizer) -> list[Example]:
    """Cut raw text at those of `predict`'s sentence breaks that lie in no entity. It stays raw."""
    if isinstance(example, Sentence):
        return [example]
    parts: list[Example] = []
    for tokens, spans in _aligned(example, tokenizer, Findings()):
        first, last = tokens.starts[0], tokens.ends[-1]
        shifted = tuple(Span(start - first, end - first, label) for start, end, label in spans)
        parts.append(
            Passage(example.content[first:last], shifted, example.place, document=example.document)
        )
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
        if spans and spans[-1].end > end:
            start, end, _ = spans[-1]
            findings.add(JOINED, passage.place, quote(text[start : min(end, start + 80)]))
            continue
        starts, ends = zip(*pieces, strict=True)
        yield Tokens([text[start:end] for start, end in pieces], starts, ends), spans
        pieces, spans = [], []
