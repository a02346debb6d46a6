"""The HMM against arithmetic that is done by hand."""

import math

import pytest

import nertagger
from nertagger import UserError
from tests.support import CONFIGS, write

# Moves: START-X 2/3, START-O 1/3; X-O 2/3, X-END 1/3; O-X 1/3, O-END 2/3.
# `ran` is the one word seen once, so O emits an unknown small word as often as it emits `ran`.
# X emits Ada 2/3 and rose 1/3. O emits rose 2/4, ran 1/4 and an unknown small word 1/4.
DATA = "Ada B-X\nrose O\n\nAda B-X\nran O\n\nrose O\nrose B-X\n"


@pytest.fixture
def hmm():
    data = write("data", DATA)
    overrides = {
        "data": {"train": data, "dev": data, "test": None},
        "model.smoothing": 1e-9,
        "model.scheme": "bio",
    }
    nertagger.train(CONFIGS / "hmm.yaml", overrides)
    return nertagger.load("runs/hmm")


def test_the_likelihood_sums_over_paths_and_confidence_is_a_path_s_share(hmm):
    x_then_o = 2 / 3 * 1 / 3 * 2 / 3 * 2 / 4 * 2 / 3
    o_then_x = 1 / 3 * 2 / 4 * 1 / 3 * 1 / 3 * 1 / 3
    text = ["rose", "rose"]
    assert hmm.log_likelihood([text]) == pytest.approx([math.log(x_then_o + o_then_x)])
    ((entity,),) = hmm.predict([text])
    assert (entity.start, entity.confidence) == (0, pytest.approx(x_then_o / (x_then_o + o_then_x)))


def test_an_unknown_word_is_emitted_by_its_shape(hmm):
    expected = 2 / 3 * 2 / 3 * 2 / 3 * 1 / 4 * 2 / 3
    assert hmm.log_likelihood([["Ada", "sang"]]) == pytest.approx([math.log(expected)])


def test_a_missing_word_is_summed_out_and_still_tagged(hmm):
    assert hmm.log_likelihood([["", "ran"]]) == pytest.approx(
        [math.log(2 / 3 * 2 / 3 * 1 / 4 * 2 / 3)]
    )
    assert [entity.start for entity in hmm.predict([["", "ran"]])[0]] == [0]


def test_a_crf_has_no_likelihood_of_text(english):
    with pytest.raises(UserError, match="only an HMM"):
        nertagger.load(english).log_likelihood(["Ada"])
