"""Each decoder's entities and confidences, against a list of every path."""

import numpy as np
import pytest

from nertagger.kernels.chain import NumpyDecoder
from nertagger.kernels.decoding import CompiledDecoder
from nertagger.text.spans import Span
from nertagger.text.tags import TagSet, allowed_transitions, find_spans


def by_enumeration(emissions, matrix, tagset, temperature):
    """The best path's entities, each with the summed probability of the paths that have it."""
    length = len(emissions)
    paths = np.indices([len(tagset)] * length).reshape(length, -1).T
    scores = emissions[range(length), paths].sum(1) + matrix[paths[:, :-1], paths[:, 1:]].sum(1)
    scores = (scores + matrix[-2, paths[:, 0]] + matrix[paths[:, -1], -1]) / temperature
    spans = [find_spans([tagset.tags[tag] for tag in path]) for path in paths]
    probabilities = np.exp(scores - np.logaddexp.reduce(scores))
    return [
        (span.start, span.end - 1, probabilities[[span in found for found in spans]].sum())
        for span in spans[scores.argmax()]
    ]


@pytest.mark.parametrize(
    ("decoder", "scale"), [(NumpyDecoder, 1), (CompiledDecoder, 1), (CompiledDecoder, 500)]
)
@pytest.mark.parametrize("scheme", ["bio", "iobes"])
@pytest.mark.parametrize("constrained", [True, False])
def test_mentions_are_those_of_enumeration(decoder, scale, scheme, constrained):
    tagset, random = TagSet("XY", scheme), np.random.default_rng(2)
    matrix = random.normal(size=(len(tagset) + 2,) * 2)
    if constrained:
        matrix[~allowed_transitions(tagset.names, scheme)] = -np.inf
    lengths = np.array([3, 1, 4, 2, 3, 3])
    emissions = scale * random.normal(size=(lengths.sum(), len(tagset)))
    for token, tag in enumerate(tagset.encode([Span(0, 3, "X")], 3)):
        emissions[token, tag] += 4 * scale
    emissions[5, 1] = -np.inf
    expected = [
        (offset + first, offset + last, pytest.approx(probability))
        for offset, n in zip(lengths.cumsum() - lengths, lengths, strict=True)
        for first, last, probability in by_enumeration(emissions[offset:][:n], matrix, tagset, 1.7)
    ]
    found = decoder(matrix, 1.7).spans(emissions, lengths, tagset.reader)
    assert list(zip(*found[1:], strict=True)) == expected
    _, posterior = CompiledDecoder(matrix, 1.7).decode(emissions, lengths)
    assert decoder(matrix, 1.7).marginals(emissions, lengths) == pytest.approx(posterior.marginals)
    assert (found.lasts > found.firsts).any()
