"""`data.labelled_types`"""

from dataclasses import replace
from pathlib import Path

import pytest

import nertagger
from nertagger.bundle.spec import Tuning
from nertagger.bundle.storage import load_bundle, save_bundle
from nertagger.config.loading import load_config
from nertagger.corpus.writing import column_lines
from nertagger.text.spans import Span
from nertagger.training.job import assemble
from nertagger.training.pseudo_labels import add_pseudo_labels
from nertagger.training.splits import DataSplits
from tests.support import DEFAULT, SAMPLE, as_arguments, read, settings, write

TRAIN = SAMPLE / "en" / "train.conll"


@pytest.fixture
def articles(english):
    """Settings for data in which only `the` is labelled."""
    sentences = [
        s.replace(spans=tuple(Span(n, n + 1, "THE") for n, t in enumerate(s.tokens) if t == "the"))
        for s in read(TRAIN).examples
    ]
    data = {"data.train": write("articles.conll", "".join(column_lines(sentences)))}
    return settings("new", data | {"data.dev": None, "training.start_from": english})


def entities_in_train(model):
    found = nertagger.load(model).predict([sentence.tokens for sentence in read(TRAIN).examples])
    return {(n, e.start, e.end, e.label) for n, entities in enumerate(found) for e in entities}


def test_a_new_type_is_added_and_the_old_ones_stay(articles, english):
    more = {"data.labelled_types": "THE", "training.epochs": 6, "training.learning_rate": 0.004}
    scores = nertagger.train(DEFAULT, articles | more)
    assert list(scores["dev"]["types"]) == ["THE"] and scores["dev"]["f1"] > 0.5
    assert nertagger.train(DEFAULT, articles | more, resume=True) == scores

    # Hundreds of entities that the old model is sure of, so that no close call decides.
    old = entities_in_train(english)
    assert len(old & entities_in_train("new")) > 0.9 * len(old) > 300
    nertagger.train(DEFAULT, articles | more | {"output": "plain", "data.labelled_types": None})
    assert len(old & entities_in_train("plain")) < 0.5 * len(old)


def test_the_learning_rate_is_lower_unless_it_is_given(articles):
    given = articles | {"data.labelled_types": "THE"}
    assert assemble(load_config(DEFAULT, given)).config.training.learning_rate == 0.02
    del given["training.learning_rate"]
    assert assemble(load_config(DEFAULT, given)).config.training.learning_rate == 0.0005


@pytest.mark.parametrize(
    ("dev", "said"), [(SAMPLE / "en" / "dev.conll", "The other types' dev F1"), ("null", "On dev")]
)
def test_a_loss_of_the_old_types_gets_a_warning(cli, articles, dev, said):
    harsh = {"data.dev": dev, "training.learning_rate": 1, "training.epochs": 1}
    arguments = as_arguments(articles | harsh | {"data.labelled_types": "THE"})
    assert f"warning: {said}" in cli("train", DEFAULT, *arguments).err


def test_the_old_model_s_document_pass_stays_where_dev_cannot_judge_it(articles, english):
    spec, weights = load_bundle(english)
    save_bundle(Path("old"), replace(spec, tuning=Tuning(1.25)), weights)
    more = {"data.labelled_types": "THE", "training.start_from": "old", "training.epochs": 1}
    nertagger.train(DEFAULT, articles | more)
    assert load_bundle(Path("new"))[0].tuning.document_weight == 1.25


def test_without_the_key_a_warning_names_it(cli, articles):
    arguments = as_arguments(articles | {"data.dev": "null", "training.epochs": 1})
    assert "set data.labelled_types=THE" in cli("train", DEFAULT, *arguments).err


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"data.labelled_types": "THE", "training.start_from": None}, "needs training.start_from"),
        ({"data.labelled_types": "the"}, "train also has .'THE'."),
        ({"data.labelled_types": "THE,NOUN"}, "neither train nor .* has .'NOUN'."),
    ],
)
def test_types_that_do_not_fit_the_data_are_refused(articles, more, message):
    with pytest.raises(nertagger.UserError, match=message):
        nertagger.train(DEFAULT, articles | more)


@pytest.mark.parametrize(
    ("types", "nested", "expected"),
    [
        (["X"], False, [(0, 2, "X"), (2, 3, "LOC")]),
        (["X"], True, [(0, 2, "X"), (0, 1, "PER"), (2, 3, "LOC")]),
        (["X", "LOC"], False, [(0, 2, "X")]),
    ],
)
def test_the_labels_stand_and_the_model_adds_only_other_types(english, types, nested, expected):
    train = read(write("data.conll", "Ada B-X\nleft I-X\nOslo O\n. O\n")).examples
    [sentence] = add_pseudo_labels(DataSplits(None, train, [], []), types, english, nested).train
    assert list(sentence.spans) == expected
