"""Texts that were labelled before some type was."""

import json

import numpy as np
import pytest
import torch

import nertagger
from nertagger.config.loading import load_config
from nertagger.training.objective import Objective
from tests.support import DEFAULT, SAMPLE, TINY, settings, tiny_trainer, write


def records(*rows):
    return "".join(
        json.dumps({"text": text, "entities": spans, "unknown_types": types}) + "\n"
        for text, spans, types in rows
    )


def trainer_for(spans, unknown_types):
    rows = [("Ada met", spans, unknown_types), ("so Bo Rome", [[3, 5, "PER"], [6, 10, "LOC"]], [])]
    data = write("data.jsonl", records(*rows))
    return tiny_trainer({"data.train": data, "data.dev": data, "training.margin": 0})


@torch.no_grad()
def test_a_word_outside_the_spans_may_have_the_unknown_type_and_no_other():
    def probability(spans, unknown_types):
        trainer = trainer_for([[0, 3, "PER"], *spans], unknown_types)
        batch, targets = trainer.epoch_data.plain
        return np.exp(-trainer.objective.loss(trainer.model(batch), targets[0]).item())

    either = probability([], []) + probability([[4, 7, "LOC"]], [])
    assert probability([], ["LOC"]) == pytest.approx(either, rel=1e-4)


def test_beside_a_teacher_s_sentences_each_keeps_its_own_loss():
    trainer = trainer_for([[0, 3, "PER"]], ["LOC"])
    tagset = trainer.spec.tagset
    sentences = [
        nertagger.Example.from_tokens(["a", "b"], ["B-PER", "O"]).replace(unknown_types=("LOC",))
    ]
    evidence = torch.randn(3, len(tagset)).log_softmax(1).numpy()
    config = load_config(DEFAULT, settings("run", {}))
    objective = Objective(config, tagset, sentences, evidence, torch.device("cpu"))
    gold, taught = objective.targets(sentences, 1)[0], objective.first_taught + np.arange(3)

    def loss(tokens, targets):
        return objective.loss(trainer.model(trainer.spec.featurizer.encode(tokens)), targets).item()

    first, second = ["Ada", "met"], ["so", "Bo", "Rome"]
    apart = loss([first], gold) + loss([second], taught)
    assert loss([first, second], np.append(gold, taught)) == pytest.approx(apart, rel=1e-4)


def test_a_type_that_was_added_late_is_learned():
    def recall(unknown_types):
        train = list(nertagger.read(SAMPLE / "en/train.conll"))
        early = [
            (e.text, [s for s in e.in_text(e.spans) if s.label != "LOC"], unknown_types)
            for e in train[100:]
        ]
        late = [(e.text, e.in_text(e.spans), []) for e in train[:100]]
        data, dev = write("data.jsonl", records(*early, *late)), SAMPLE / "en/dev.conll"
        overrides = TINY | {"training.keep_last": True, "threads": 1}
        tagger = nertagger.fit(data, dev, epochs=8, overrides=overrides)
        return tagger.evaluate(dev).to_dict()["types"]["LOC"]["recall"]

    assert recall(["LOC"]) > recall([]) + 0.2


def test_it_is_not_scored_and_only_records_keep_it(english, caplog):
    data = write("data.jsonl", records(("Ada left Oslo.", [[0, 3, "PER"]], ["LOC"])))
    assert nertagger.load(english).evaluate(data).f1 == 1
    assert nertagger.load(english).evaluate_redaction(data)["over_hidden"] == 0
    prodigy = {"text": "Ada", "spans": [], "answer": "accept", "unknown_types": ["PER"]}
    assert nertagger.read([prodigy])[0].unknown_types == ("PER",)
    nertagger.read(data).write("copy.jsonl")
    assert nertagger.read(list(nertagger.read("copy.jsonl")))[0].unknown_types == ("LOC",)
    nertagger.read(data).write("copy.conll")
    assert "1 text was not labelled for ['LOC']" in caplog.text


def test_a_student_learns_from_such_data_and_its_teacher(bert):
    train = list(nertagger.read(SAMPLE / "en/train.conll"))[:60]
    early = [(e.text, [s for s in e.in_text(e.spans) if s.label != "LOC"], ["LOC"]) for e in train]
    late = [(e.text, e.in_text(e.spans), []) for e in train[30:]]
    teaching = {"encoder": str(bert), "tuned_layers": 0, "teacher_epochs": 1, "self_training": 50}
    overrides = TINY | {"distillation": teaching, "data.holdout": 0, "threads": 1}
    data = write("data.jsonl", records(*early[:30], *late))
    text = [example.text for example in nertagger.read(SAMPLE / "en/dev.conll")]
    tagger = nertagger.fit(data, text=text, epochs=2, overrides=overrides)
    assert tagger.labels == ("LOC", "ORG", "PER")
