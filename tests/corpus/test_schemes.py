from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

from nertagger import allowed_transitions
from nertagger.config.schema import ReadingOptions
from nertagger.corpus.findings import Findings, Source
from nertagger.corpus.tags import TaggedSentence, decode_tags
from nertagger.text.spans import Span
from nertagger.text.tags import PREFIXES, TagSet, write_tags
from tests.corpus.generated import span_lists


def decode(tags):
    found = Findings()
    tagged = TaggedSentence(("x",) * len(tags), tuple(tags), range(1, len(tags) + 1))
    (sentence,), scheme = decode_tags([tagged], Source(Path("file"), ReadingOptions(), found))
    return sentence.spans, scheme, sum(len(cases) for _, cases in found)


@pytest.mark.parametrize(
    ("scheme", "tags"),
    [
        ("iob1", "I-A I-A I-A B-A O I-B"),
        ("bio", "B-A I-A I-A B-A O B-B"),
        ("iobes", "B-A I-A E-A S-A O S-B"),
        ("bilou", "B-A I-A L-A U-A O U-B"),
        ("bmes", "B-A M-A E-A S-A O S-B"),
    ],
)
def test_each_scheme_is_written_and_recognised(scheme, tags):
    spans = Span(0, 3, "A"), Span(3, 4, "A"), Span(5, 6, "B")
    assert write_tags(spans, 6, scheme) == tags.split()
    assert decode(tags.split()) == (spans, scheme, 0)


@pytest.mark.parametrize("scheme", PREFIXES)
@given(spans=span_lists(12))
def test_spans_survive_every_scheme_that_can_express_them(scheme, spans):
    touching = any(a.end == b.start and a.label == b.label for a, b in pairwise(spans))
    assert (decode(write_tags(spans, 12, scheme))[0] == spans) != (scheme == "io" and touching)


def test_ill_formed_tags_follow_conlleval_and_are_counted():
    spans, _, faults = decode(["B-A", "I-B", "O", "I-A", "I-A"])
    assert (spans, faults) == (((0, 1, "A"), (1, 2, "B"), (3, 5, "A")), 2)


@pytest.mark.parametrize("scheme", ["iob1", "bio", "iobes", "bilou", "bmes"])
def test_allowed_paths_are_exactly_those_that_the_scheme_writes(scheme):
    names = ["O", *(f"{p}-{label}" for label in "XY" for p in sorted({"B", *PREFIXES[scheme]}))]
    allowed = allowed_transitions(names, scheme)
    for path in product(range(len(names)), repeat=3):
        tags = [names[tag] for tag in path]
        written = write_tags(decode(tags)[0], 3, scheme) == tags
        assert all(allowed[a, b] for a, b in pairwise([-2, *path, -1])) == written


def test_entities_of_a_batch_stop_at_the_end_of_each_sentence():
    tagset = TagSet(["X"], "bio")
    tags, lengths = np.array([0, 1, 2, 2, 0, 1]), np.array([3, 3])
    assert [side.tolist() for side in tagset.entities(tags, lengths)] == [[1, 3, 5], [2, 3, 5]]
    assert tagset.ill_formed(tags[[1, 3, 5]], tags[[2, 3, 5]]).sum() == 1
