"""A run that holds nothing out: folds, self-training, and text that stands in for dev."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import nertagger
from nertagger import UserError
from nertagger.config.loading import load_config
from nertagger.evaluation.cases import texts_of
from nertagger.training import fitting
from nertagger.training.distill import head, planning
from nertagger.training.distill.recipe import teacher_config
from nertagger.training.epoch_data import EpochData
from nertagger.training.finishing import match_precision
from nertagger.training.folder import RunFolder
from nertagger.training.job import assemble
from tests.support import DEFAULT, SAMPLE, as_arguments, read, settings, write

FEW = "\n\n".join((SAMPLE / "en/train.conll").read_text().split("\n\n")[::8])
TEXT = [" ".join(example.tokens) for example in read(SAMPLE / "en/train.conll").examples]
# Even a random encoder can learn this: one word is the entity.
EASY = "".join(
    f"{word} O\nAda B-PER\n{other} O\n\n" for word in "abcde" for other in ("left", "the", *"fghi")
)
EASY_TEXT = [f"{word} Ada {other} in" for word in "abcdefghij" for other in "klmnopqrst"]


@pytest.fixture(autouse=True)
def _brief_timing(monkeypatch):
    monkeypatch.setattr(planning, "_SECONDS", 0)


def overrides(bert, output="run", train=EASY, text=EASY_TEXT, **teaching):
    teaching = {"encoder": bert, "tuned_layers": 0, "teacher_epochs": 40, "context": 8} | teaching
    teaching |= {"text": write("text", "\n".join(text)), "copies": 0, "per_epoch": 3}
    keys = {f"distillation.{key}": value for key, value in teaching.items()}
    keys = settings(output, keys | {"data.train": write("few", train), "data.holdout": 0})
    return {key: value for key, value in keys.items() if key not in ("data.dev", "data.test")}


def test_init_holds_nothing_out_of_few_sentences_if_there_is_text(cli, bert):
    arguments = "init", write("few", FEW), "--best", "--encoder", bert
    result = cli(*arguments, "--text", write("text", "\n".join(TEXT)))
    config = yaml.safe_load(result.out)
    assert config["data"]["holdout"] == config["distillation"]["tuned_layers"] == 0
    assert config["distillation"]["self_training"] > 0 and "held out" not in result.err
    assert "holdout" not in yaml.safe_load(cli(*arguments).out)["data"]
    assert "Give more" in cli(*arguments, "--text", write("little", "Ada left."), status=2).err


def test_fit_can_be_told_to_hold_nothing_out(bert, monkeypatch):
    runs = []
    monkeypatch.setattr(fitting, "FEWEST_TO_HOLD_OUT", 0)
    monkeypatch.setattr(fitting, "run", lambda config, splits, **_: runs.append((config, splits)))
    keys = {"data.holdout": 0, "distillation.encoder": bert}
    how = {"best": True, "text": TEXT, "minutes": 5, "overwrite": False, "scratch": False}
    fitting.fit({"train": write("few", EASY)}, {}, keys, **how)
    [(config, splits)] = runs
    assert (len(splits.train), splits.dev, config.distillation.tuned_layers) == (30, [], 0)


def test_all_of_train_is_learned_and_no_agreement_passes_for_an_f1(cli, bert):
    keys = overrides(bert, self_training=100) | {"training.epochs": 10}
    result = cli("train", DEFAULT, *as_arguments(keys))
    assert "Training on 30 sentences" in result.err
    assert "agreement with the teacher" in result.err and "dev F1" not in result.err
    assert result.err.count("calibrated on the folds") == 2
    assert "teacher, on folds" in result.out

    scores = json.loads(Path("run/scores.json").read_text())
    assert (scores["dev"]["folds"], scores["dev"]["support"]) == (5, 30)
    assert scores["dev"]["f1"] > 0.9 and scores["models"]["student"]["f1"] is None
    for model in ("run", "run/teacher"):
        assert [entity.text for entity in nertagger.load(model)("c Ada left").entities] == ["Ada"]
    RunFolder(Path("run"), teaches=True).check(resume=False, overwrite=True)


def test_a_fold_s_head_has_seen_neither_the_fold_nor_a_copy(bert, monkeypatch):
    config = load_config(DEFAULT, overrides(bert, teacher_epochs=1))
    job = assemble(teacher_config(config, Path("teacher")))
    teacher = head._Head(job, [], torch.device("cpu"))
    learned = []
    monkeypatch.setattr(teacher, "fit", lambda data, ids, *_: learned.append(set(ids.tolist())))
    teacher.cross_validate()
    everything = set(range(30))
    assert len(teacher.copy_ids) and all(ids < everything for ids in learned)
    assert sorted(n for ids in learned for n in everything - ids) == sorted(everything)


def test_the_student_never_learns_the_text_that_stands_in_for_dev(bert, monkeypatch):
    shown, encode = set(), EpochData._encode

    def noting(self, gold, taught_ids=None, random=None):
        shown.update(self._taught[index] for index in ([] if taught_ids is None else taught_ids))
        return encode(self, gold, taught_ids, random)

    monkeypatch.setattr(EpochData, "_encode", noting)
    keys = overrides(bert, teacher_epochs=1)
    nertagger.train(DEFAULT, keys)
    taught = assemble(load_config(DEFAULT, keys)).taught
    held = {sentence for passage in taught.held_out for sentence in passage}
    assert 10 <= len(held) <= 12 and shown == {*taught.sentences} - held


def test_no_sentence_of_train_stands_in_for_dev(bert):
    of_train = [f"{word} Ada left" for word in "abcde"]
    text = [line for pair in zip(of_train, EASY_TEXT, strict=False) for line in pair]
    taught = assemble(load_config(DEFAULT, overrides(bert, text=text))).taught
    assert taught.held_out == [(("a", "Ada", "k", "in"),)]


def test_a_stopped_run_ends_the_same(bert, monkeypatch):
    teaching = {"teacher_epochs": 2, "self_training": 50}
    whole = nertagger.train(DEFAULT, overrides(bert, "whole", **teaching))
    for where in ("distill.teacher_run.save_bundle", "epochs.tune"):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(f"nertagger.training.{where}", lambda *_: 1 / 0)
            nertagger.train(DEFAULT, overrides(bert, **teaching), resume=True)
    scores = nertagger.train(DEFAULT, overrides(bert, **teaching), resume=True)
    assert scores["dev"] == whole["dev"]
    for model in ("teacher", "best"):
        ours, theirs = (Path(run, model, "model.safetensors") for run in ("run", "whole"))
        assert ours.read_bytes() == theirs.read_bytes()


def test_fit_takes_nested_raw_text_in_memory(bert):
    train = [(f"{word} Ada Oslo left.", [(2, 10, "ORG"), (6, 10, "LOC")]) for word in "abcdefgh"]
    keys = {"distillation.encoder": bert, "distillation.teacher_epochs": 3}
    keys |= {"distillation.copies": 0, "distillation.per_epoch": 1}
    nertagger.fit(train, best=True, text=EASY_TEXT, epochs=2, output="run", overrides=keys)
    dev = json.loads(Path("run/scores.json").read_text())["dev"]
    assert (dev["folds"], dev["support"], dev["inner"]["support"]) == (5, 16, 8)


@pytest.mark.parametrize("precision", [0.6, 0.8])
def test_the_mean_confidence_is_brought_to_the_folds_precision(english, precision):
    engine = nertagger.load(english).engine
    texts = read(SAMPLE / "en/test.conll").examples
    temperature = match_precision(engine, texts, precision)
    engine.backend.decoder = engine.backend.decoder.at(temperature)
    confidences = engine.find(texts_of(texts)).confidences
    assert np.mean(confidences) == pytest.approx(precision, abs=0.01)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"distillation.tuned_layers": 1}, "data.holdout can be 0 only"),
        ({"distillation.text": []}, "there is too little"),
    ],
)
def test_a_run_with_nothing_to_stand_in_for_dev_is_refused(bert, changed, message):
    with pytest.raises(UserError, match=message):
        nertagger.train(DEFAULT, overrides(bert) | changed)
