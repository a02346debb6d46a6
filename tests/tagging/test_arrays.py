"""What works on arrays gives what the plain definition gives."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nertagger
from nertagger.kernels.votes import add_votes
from nertagger.tagging import documents
from nertagger.tagging.found import RULES, Found, apart
from nertagger.tagging.records import entity_lists, record_lines
from nertagger.text.tags import TagSet
from tests.support import SAMPLE, read

CHARACTERS = st.sampled_from('a"\\\n\t\0\x1f\x7f\x9f\xa0é\u07ff\u0800\u2028\ud800\uffff😀')
CONFIDENCES = st.floats(0, 1) | st.integers(0, 120).map(lambda n: n / 1e6)


@st.composite
def tagged(draw):
    texts = draw(st.lists(st.lists(CHARACTERS, max_size=12).map("".join), max_size=4))
    rows = []
    for text_id, text in enumerate(texts):
        for start in range(draw(st.integers(0, len(text)))):
            end = draw(st.integers(start + 1, len(text)))
            label = draw(st.sampled_from(["PER", '人"\u2028']))
            rows.append(
                (text_id, start, end, label, draw(CONFIDENCES), draw(st.sampled_from(RULES)))
            )
    return texts, Found.of(rows, ["LOC"])


@given(tagged())
def test_compiled_json_has_the_bytes_of_the_plain_writer(case):
    lines = bytes(record_lines(*case, compiled=True))
    assert lines == record_lines(*case, compiled=False)
    assert [json.loads(line)["text"] for line in lines.splitlines()] == case[0]
    assert entity_lists(*case, compiled=True) == entity_lists(*case, compiled=False)


@given(st.lists(st.integers(1, 12), min_size=1, max_size=4), st.integers(0, 99))
def test_compiled_votes_are_the_plain_ones(sizes, seed):
    random = np.random.default_rng(seed)
    kinds = TagSet("ABC", "bio").kinds
    weights = np.exp(2 * random.normal(size=(sum(sizes), len(kinds))))
    weights[:, 0] *= random.choice([1, 30, 1e4], len(weights))
    marginals = weights / weights.sum(1, keepdims=True)
    word_ids = random.integers(4, size=len(weights))
    plain, compiled = np.zeros((2, *weights.shape), np.float32)
    for add, emissions in (documents._add_votes, plain), (add_votes, compiled):
        add(emissions, marginals, np.array(sizes), word_ids, kinds, documents._Voting(1.5))
    np.testing.assert_allclose(compiled, plain, atol=1e-5)


def test_of_entities_that_share_a_token_the_first_stays_also_across_chunks():
    def found(*spans):
        return Found.of([(text, start, end, "A", 1.0, None) for text, start, end in spans], [])

    kept = apart(found((0, 1, 3), (0, 2, 4), (0, 3, 5), (0, 4, 5), (1, 0, 1)), found((0, 0, 2)))
    assert [*zip(kept.text_ids, kept.starts, strict=True)] == [(0, 2), (0, 4), (1, 0)]


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_no_number_of_threads_changes_an_entity(english, precision):
    sentences = [example.text for example in read(SAMPLE / "en/test.conll").examples]
    texts = [f"{sentence} {sentences[n % 7]} {n}" for n, sentence in enumerate(sentences * 25)]
    keys = [n % 300 for n in range(len(texts))]
    one, many = (nertagger.load(english, threads=n, precision=precision) for n in (1, 7))
    expected = one.predict(texts, documents=keys)
    assert many.predict(texts, documents=keys) == expected
    arrays = many.predict_arrays(texts, documents=keys)
    rows = [(n, e.start, e.end) for n, entities in enumerate(expected) for e in entities]
    assert [*zip(*arrays[:3], strict=True)] == rows != []
    assert many.predict(texts)[:40] == [one.predict([text])[0] for text in texts[:40]]
