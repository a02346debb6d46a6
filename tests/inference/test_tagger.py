import pytest
from hypothesis import given

import nertagger
from tests.corpus.generated import texts


@pytest.fixture(scope="module")
def tagger(english):
    return nertagger.load(english, device="cpu")


def places(found):
    return [(entity.start, entity.end, entity.label, entity.text) for entity in found]


def test_offsets_count_code_points_or_tokens(tagger):
    raw, tokens = tagger.predict(["  Ada left Oslo.", ["Ada", "left", "Oslo", "."]])
    assert places(raw) == [(2, 5, "PER", "Ada"), (11, 15, "LOC", "Oslo")]
    assert places(tokens) == [(0, 1, "PER", "Ada"), (2, 3, "LOC", "Oslo")]


def test_empty_in_empty_out(tagger):
    assert tagger.predict([]) == []
    assert tagger.predict(["", " \n", []]) == [[], [], []]


@given(text=texts)
def test_an_entity_s_text_is_at_its_offsets(tagger, text):
    text += "\nAda left Oslo."
    (found,) = tagger.predict([text])
    assert found and all(text[entity.start : entity.end] == entity.text for entity in found)


def test_long_text_is_never_cut_short(tagger):
    (found,) = tagger.predict(["Ada left Oslo. " * 20_000])
    assert (len(found), found[-1].end) == (40_000, 15 * 20_000 - 2)


def test_a_giant_token_is_no_trouble(tagger):
    assert tagger.predict(["x" * 10**6 + ". Ada left Oslo."])[0][-1].text == "Oslo"


def test_chinese_needs_no_segmenter(chinese):
    raw, words = nertagger.load(chinese).predict(["他住在北京。", ["他", "住在", "北京", "。"]])
    assert (places(raw), places(words)) == ([(3, 5, "LOC", "北京")], [(2, 3, "LOC", "北京")])


@pytest.mark.parametrize("texts", ["Ada left Oslo.", [None], [[1, 2]]])
def test_arguments_of_the_wrong_shape_are_refused(tagger, texts):
    with pytest.raises(TypeError, match="list of"):
        tagger.predict(texts)
