import numpy as np
import pytest

from nertagger.evaluation.significance import Tally, intervals, paired_test

HIT, MISS = Tally(1, 1, 1), Tally(0, 0, 1)


def rejections(trials, sentences, gain):
    """The share of trials with p <= 0.05. Both systems find the same sentences hard."""
    random, rejected = np.random.default_rng(1), 0
    for _ in range(trials):
        gold, ease = random.poisson(1.6, sentences), random.beta(8, 2, sentences)
        systems = []
        for chance in (ease, np.minimum(ease + gain, 1)):
            right = random.binomial(gold, chance)
            wrong = random.binomial(gold - right, 0.6) + random.poisson(0.05, sentences)
            systems.append(list(map(Tally, *np.array([right, right + wrong, gold]).tolist())))
        rejected += paired_test(*systems).p_value <= 0.05
    return rejected / trials


def test_equal_systems_differ_about_one_time_in_twenty(monkeypatch):
    monkeypatch.setattr("nertagger.evaluation.significance._ROUNDS", 199)
    # 2.5 standard errors either side of 5%.
    assert 0.028 < rejections(600, 150, gain=0) < 0.072


def test_a_better_system_is_found_out(monkeypatch):
    monkeypatch.setattr("nertagger.evaluation.significance._ROUNDS", 199)
    assert rejections(30, 500, gain=0.1) > 0.9


def test_the_p_value_is_the_sign_test_s_where_each_sentence_has_one_entity():
    wrong = Tally(0, 1, 1)
    a, b = [wrong] * 8 + [HIT] * 12, [HIT] * 8 + [wrong] * 2 + [HIT] * 10
    result = paired_test(a, b)
    assert result.difference == pytest.approx(6 / 20)
    assert result.p_value == pytest.approx(2 * (1 + 10 + 45) / 2**10, abs=0.01)
    assert result.interval[0] < result.difference < result.interval[1]
    assert result == paired_test(a, b)


@pytest.mark.parametrize("tallies", [[HIT, MISS], [Tally(0, 0, 0)]])
def test_a_system_does_not_differ_from_itself(tallies):
    assert paired_test(tallies, tallies) == (0, (0, 0), 1)


def test_recall_has_the_interval_of_a_proportion():
    margin = 1.96 * (0.8 * 0.2 / 1000) ** 0.5
    found = intervals([HIT] * 800 + [MISS] * 200, 5000)
    assert found["recall"] == pytest.approx((0.8 - margin, 0.8 + margin), abs=0.003)
    assert intervals([MISS], 10) == {"precision": None, "recall": (0, 0), "f1": (0, 0)}
