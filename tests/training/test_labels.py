"""Training on labels that are incomplete, and carrying a model on to new ones."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import nertagger
from nertagger import UserError
from tests.support import DEFAULT, SAMPLE, TINY, settings, tiny_trainer, train_tiny, write

TRAIN = (SAMPLE / "en/train.conll").read_text()


def dev_scores(run):
    return json.loads((run / "scores.json").read_text())["dev"]


def test_unknown_beats_o_where_most_entities_are_unlabelled():
    sentences = TRAIN.split("\n\n")
    thinned = (
        re.sub(r"[BI]-\w+$", "O", s, flags=re.M) if n % 3 else s for n, s in enumerate(sentences)
    )
    overrides = {"data.train": write("thin", "\n\n".join(thinned)), "training.epochs": 8}
    naive = dev_scores(train_tiny("naive", overrides))
    partial = dev_scores(
        train_tiny(
            "partial", overrides | {"data.unlabelled": "unknown", "data.labelled_share": 0.33}
        )
    )
    assert partial["f1"] > naive["f1"] + 0.1


def test_a_model_that_is_never_shown_an_o_does_not_tag_everything(caplog):
    data = write("data", re.sub(r"\tO$", "\t?", TRAIN, flags=re.M))
    assert (
        dev_scores(train_tiny("run", {"data.train": data, "training.epochs": 6}))["precision"] > 0.4
    )
    assert "kept from tagging everything" in caplog.text


def test_an_unknown_token_adds_up_its_possible_labels():
    def probability(middle):
        data = write("data", f"Ada B-PER\nmet {middle}\n\n" + "so O\nBo B-PER\n\n" * 2)
        trainer = tiny_trainer(
            {"data.train": data, "data.dev": data, "training.margin": 0, "model.scheme": "bio"}
        )
        batch, targets = trainer.epoch_data.plain
        with torch.no_grad():
            return np.exp(-trainer.objective.loss(trainer.model(batch), targets[0]).item())

    # I-PER is not among them: a labelled span is whole.
    assert probability("?") == pytest.approx(probability("O") + probability("B-PER"), rel=1e-4)


@pytest.mark.parametrize(
    "model",
    [TINY, {"model.kind": "feature-crf", "training.learning_rate": 0.1}, {"model.kind": "hmm"}],
    ids=["neural", "feature-crf", "hmm"],
)
def test_a_model_carries_on_with_new_words_and_types(model):
    nertagger.train(DEFAULT, settings("old", {"training.epochs": 6}, base=model))
    more = write("more", "Zork B-GAME\nsold O\nwell O\n\n" * 3)
    overrides = {"training.start_from": "old", "data.train": more, "training.learning_rate": 1e-9}
    nertagger.train(DEFAULT, settings("kept", overrides, base={}))
    before, after = (dev_scores(Path(run))["f1"] for run in ("old", "kept"))
    assert after == pytest.approx(before, abs=0.05) and before > 0.3

    overrides |= {"training.learning_rate": 0.1, "training.epochs": 20, "data.dev": more}
    nertagger.train(DEFAULT, settings("new", overrides, base={}))
    tagger = nertagger.load("new")
    assert tagger.labels == ("LOC", "ORG", "PER", "GAME")
    assert [entity.label for entity in tagger.predict(["Zork sold well"])[0]] == ["GAME"]


def test_a_model_that_is_carried_on_keeps_its_shape_and_its_folder(english):
    with pytest.raises(UserError, match=r"model\.hidden_size is decided by"):
        train_tiny("run", {"training.start_from": english, "model.hidden_size": 8})
    with pytest.raises(UserError, match="would be lost"):
        train_tiny(english, {"training.start_from": english}, overwrite=True)


def test_a_model_is_carried_on_with_the_unit_that_it_chose_itself(english):
    train_tiny("run", {"training.start_from": english, "model.unit": "word", "training.epochs": 1})
    with pytest.raises(UserError, match=r"model\.unit is decided by"):
        train_tiny("other", {"training.start_from": english, "model.unit": "character"})
