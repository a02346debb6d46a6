from random import Random

import pytest

from nertagger import Example
from nertagger.labelling.answers import Answer, History, Trial
from nertagger.labelling.curve import last_gain, learning_curve

RIGHT, WRONG = [(0, 3, "PER")], [(0, 3, "LOC")]


def answer(learned, is_right, was_right=None):
    predicted, by_half = ({True: RIGHT, False: WRONG}.get(flag) for flag in (is_right, was_right))
    trial = Trial(learned=learned, predicted=predicted, by_half=by_half)
    return Answer.of(Example("Ada left.", RIGHT), History(part=0, trial=trial))


def test_only_random_texts_count_and_the_last_point_has_the_latest():
    chosen = [Answer.of(Example("Ada left.", RIGHT), History(part=0))] * 50
    assert learning_curve([*chosen, *[answer(5, True)] * 11]) == []
    curve = learning_curve([*chosen, *(answer(n, n >= 60) for n in range(90))])
    assert sum(point.texts for point in curve) == 90
    assert (curve[-1].texts, curve[-1].f1, curve[0].f1) == (30, 1, 0)
    assert 0.8 < curve[-1].interval[0] < 0.97  # Thirty right answers do not prove perfection.


@pytest.mark.parametrize("accuracy", [0.5, 0.95])
def test_the_interval_holds_the_true_score_about_as_often_as_it_says(accuracy):
    random = Random(0)
    held = 0
    for _ in range(100):
        answers = [answer(9, random.random() < accuracy) for _ in range(20)]
        low, high = learning_curve(answers)[-1].interval
        held += low <= accuracy <= high
    assert held >= 90


@pytest.mark.parametrize(
    ("texts", "mended", "verdict"), [(200, 0.3, "yes"), (20, 0, "unclear"), (1000, 0, "no")]
)
def test_more_labels_are_worth_it_if_the_last_doubling_was(texts, mended, verdict):
    answers = [answer(n, True, n % 10 >= 10 * mended) for n in range(texts)]
    gain = last_gain(answers)
    assert (gain.is_worth_more, gain.f1) == (verdict, pytest.approx(mended))
