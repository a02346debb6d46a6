import pytest
from hypothesis import given

import nertagger
from tests.corpus.generated import texts

TEXT = "Ada left Oslo.\nThen Bo Lind joined Norvik."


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


class Frame:
    """Like a data frame, it yields the names of its columns."""

    columns = ("text",)

    def __iter__(self):
        return iter(self.columns)


RECORD = {"text": "Ada left Oslo."}


@pytest.mark.parametrize(
    "texts", ["Ada left Oslo.", [None], [[1, 2]], RECORD, [RECORD], [[RECORD]], Frame(), [Frame()]]
)
def test_arguments_of_the_wrong_shape_are_refused(tagger, texts):
    with pytest.raises(TypeError, match="list of"):
        tagger.predict(texts)


def test_a_threshold_drops_just_the_entities_below_it(tagger):
    (found,) = tagger.predict([TEXT])
    least = sorted(entity.confidence for entity in found)[1] - 1e-6
    assert tagger.predict([TEXT], min_confidence=least) == [
        [e for e in found if e.confidence > least]
    ]


def test_the_readings_of_a_text_multiply_those_of_its_sentences(tagger, monkeypatch):
    # The document pass would let one sentence change the other.
    monkeypatch.setattr("nertagger.tagging.documents.add_evidence", lambda *_: None)
    first, second, whole = tagger.n_best([*TEXT.split("\n"), TEXT], 5)
    products = sorted((a.probability * b.probability for a in first for b in second), reverse=True)
    assert [reading.probability for reading in whole] == pytest.approx(products[:5], rel=1e-3)


def test_an_entity_s_confidence_is_the_sum_of_the_readings_that_have_it(tagger):
    (readings,) = tagger.n_best([["Ada", "Oslo"]], 100)
    assert sum(reading.probability for reading in readings) == pytest.approx(1)
    for entity in {entity for reading in readings for entity in reading.entities}:
        expected = sum(reading.probability for reading in readings if entity in reading.entities)
        assert entity.confidence == pytest.approx(expected)
