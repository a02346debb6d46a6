"""Hypothesis strategies for labelled text."""

from itertools import pairwise

from hypothesis import strategies

from nertagger.text.spans import Span

LABELS = ["PER", "creative-work", "PER.NAM", "Home town", "人名"]
_AWKWARD = [*"ab A.,!?'’-#@1\"\n\t\u00a0\u3000\u2028李明。é😀\u0301\u200d", "n't", "Dr.", "www.a.b"]
texts = strategies.text() | strategies.lists(strategies.sampled_from(_AWKWARD)).map("".join)


@strategies.composite
def span_lists(draw, length):
    edges = sorted(draw(strategies.sets(strategies.integers(0, length))))
    labels = strategies.sampled_from([None, *LABELS])
    spans = (Span(start, end, draw(labels)) for start, end in pairwise(edges))
    return tuple(span for span in spans if span.label)


@strategies.composite
def overlapping_spans(draw, length, most=8):
    """Any spans at all, outer first."""
    edges = strategies.sets(strategies.integers(0, length), min_size=2, max_size=2).map(sorted)
    drawn = draw(
        strategies.lists(strategies.tuples(edges, strategies.sampled_from(LABELS)), max_size=most)
    )
    spans = {Span(start, end, label) for (start, end), label in drawn}
    return tuple(sorted(spans, key=lambda span: (span.start, -span.end, span.label)))
