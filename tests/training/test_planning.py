import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nertagger.corpus.example import Example, Location
from nertagger.io import progress
from nertagger.text.spans import Span
from nertagger.training.distill import best
from nertagger.training.distill.planning import Plan, Rates, Sizes, plan_for, seconds_of
from nertagger.training.distill.text import _sample, most_instructive

RATES = Rates(layers=12, reading=1e-4, tuning=4e-4, student=4e-5)
SMALL = Sizes(train=15_000, dev=4000, final=45_000, text=3_000_000, sentence=15, text_sentence=20)


def sentence(text, *spans):
    return Example.unchecked(tuple(text.split()), spans, Location("", 1))


def test_each_stage_s_cost():
    seconds = seconds_of(Plan(10, 5, 2, 0, 200_000, 0, 5, 10), SMALL, RATES)
    # An epoch is 15,000 tokens through 5 frozen and 5 tuned layers, and 4,000 of dev through all.
    assert seconds.teacher == pytest.approx(60 + 8 + 2 * (7.5 + 30 + 4 + 4) + 45)
    assert seconds.labelling == pytest.approx(200)
    # An epoch has 5,000 of the teacher's sentences, of 20 tokens each.
    assert seconds.student == pytest.approx(10 * ((15_000 + 100_000 + 400) * 4e-5 + 1))


@given(st.integers(10, 600), st.integers(100, 50_000), st.sampled_from([0, 7, 10**5, 10**8]))
def test_a_plan_fits_its_time_and_its_text(minutes, train, text):
    sizes = SMALL._replace(train=train, text=text, text_sentence=min(text, 20))
    plan = plan_for(60 * minutes, sizes, RATES)
    seconds = sum(seconds_of(plan, sizes, RATES))
    assert seconds <= 60 * minutes and plan.tokens <= math.ceil(1.01 * text)
    assert plan.per_epoch > 0 and (plan.tokens or plan.copies)
    if text == 10**8:
        assert seconds > 0.85 * 60 * minutes


def test_less_time_takes_a_cheaper_teacher():
    long, short = (plan_for(60 * minutes, SMALL, RATES) for minutes in (30, 6))
    assert long.tuned_layers > short.tuned_layers == 0 and long.tokens > short.tokens > 0


def test_train_does_not_drown_in_a_large_text():
    plan = plan_for(60 * 30, SMALL, RATES)
    assert plan.copies >= 5 and plan.per_epoch <= 4 and plan.tokens > 400_000


def test_few_labels_get_a_frozen_encoder_however_much_time_there_is():
    plan = plan_for(36_000, SMALL._replace(train=1500), RATES)
    assert plan.tuned_layers == 0 and plan.self_training > 0


@pytest.mark.parametrize(
    ("text", "encoder"),
    [
        ("The mayor of Oslo left for Bergen", best.ENGLISH),
        ("他 在 北 京 买 了 iPhone", best.CHINESE),
        ("彼 は 東 京 に 住 ん で い る", best.MULTILINGUAL),
        ("Het is de stad of het dorp", best.MULTILINGUAL),
        ("Мэр уехал из Осло", best.MULTILINGUAL),
    ],
)
def test_the_encoder_suits_the_language(text, encoder):
    assert best.encoder_for([sentence(text)]) == encoder


def test_new_names_are_chosen_before_known_ones_repeats_and_plain_words():
    train = [sentence(f"{name} left the town", Span(0, 1, "PER")) for name in ("Ada", "Bo", "Cy")]
    texts = "it left the town", "Ada left the town", "Di left the town", "the town left Di"
    pool = [tuple(text.split()) for text in (*texts, "Ed left the town")]
    chosen = most_instructive(pool, train, "word", 9)
    assert len(chosen) == 2 and {"Di", "Ed"} < {*chosen[0], *chosen[1]}


def test_a_long_text_is_sampled_from_end_to_end():
    kept = [text for (text,) in _sample(([f"{number:010}"] for number in range(10_000)), 2000)]
    assert len(kept) == 200 and kept == sorted(kept)
    assert 70 < sum(int(text) < 5000 for text in kept) < 130


def test_the_time_left_is_said_after_some_seconds_and_then_each_minute(monkeypatch, caplog):
    caplog.set_level("INFO", "nertagger")
    times = [30]  # The first step also compiles.
    monkeypatch.setattr(progress, "time", type("Time", (), {"monotonic": lambda: times[-1]}))
    stage = progress.Clock("Training", 100)
    for _ in range(50):
        stage.advance()
        times.append(times[-1] + 2)
    assert caplog.messages == [
        "Training: 4% done, and about 3 min left.",
        "Training: 34% done, and about 2 min left.",
    ]


@pytest.mark.parametrize("text", [50_100, 50_900])
def test_ample_time_gives_all_the_layers_and_all_of_a_small_text(text):
    plan = plan_for(36_000, SMALL._replace(train=1500, dev=0, text=text), RATES)
    assert (plan.encoder_layers, plan.tokens) == (12, text)
