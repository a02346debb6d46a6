import json
import logging
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch

from nertagger import UserError
from nertagger.config.loading import load_config
from nertagger.text.spacing import JOINED, NEW_LINE
from nertagger.text.tags import Tag, TagSet
from nertagger.text.tokenizer import Tokenizer
from nertagger.training.augmentation import Augmenter
from nertagger.training.distill import teacher
from nertagger.training.distill.labels import TeacherLabels, as_examples
from nertagger.training.distill.teacher import translate_tags
from nertagger.training.job import assemble
from tests.encoders import tiny_bert
from tests.support import DEFAULT, SAMPLE, read, settings, train_tiny, write

FEW = "\n\n".join((SAMPLE / "en/train.conll").read_text().split("\n\n")[::20])


def test_a_student_learns_from_text_that_only_its_teacher_labels(english):
    overrides = {"data.train": write("few", FEW), "training.epochs": 8}
    taught = {"teacher": english, "tokenized": SAMPLE / "en/train.conll", "per_epoch": 20}
    runs = (
        train_tiny("alone", overrides),
        train_tiny("student", overrides | {"distillation": taught}),
    )
    alone, student = (json.loads((run / "scores.json").read_text())["dev"]["f1"] for run in runs)
    assert student > alone + 0.1


def test_dev_and_test_text_never_reaches_the_student(english, caplog):
    caplog.set_level(logging.INFO, "nertagger")
    dev, test = (
        " ".join(read(SAMPLE / f"en/{name}.conll").examples[0].tokens) for name in ("dev", "test")
    )
    text = write("text", f"{dev.upper()}\nRain fell. {test.replace(' .', '.')}\n")
    overrides = {"distillation": {"teacher": english, "text": text, "copies": 0}}
    job = assemble(load_config(DEFAULT, settings("run", overrides)))
    assert job.taught.sentences == [("Rain", "fell", ".")]
    assert "Dropped 2 sentences" in caplog.text


def test_a_passage_is_neighbouring_sentences_of_one_document(english):
    text = write("text", "A went. C came.\nE sat.\nC came.\nG ran.\n\nI won.\nK" + " lost" * 9)
    teaching = {"teacher": english, "text": text, "copies": 0, "context": 9}
    job = assemble(load_config(DEFAULT, settings("run", {"distillation": teaching})))
    initials = ["".join(sentence[0] for sentence in passage) for passage in job.taught.text]
    assert initials == ["ACE", "G", "I", "K"]


def test_a_teacher_reads_a_sentence_in_its_passage():
    folder = tiny_bert(Path("teacher"), ["O", "B-PER", "I-PER"])
    reader = teacher.Teacher(str(folder), "word", Path("cache"), torch.device("cpu"))
    first, second, tagset = ("Ada", "left"), ("in", "Oslo"), TagSet(["PER"], "bio")
    alone, together, as_one = (
        reader.evidence(passages, tagset)[:, 0]
        for passages in ([(first,), (second,)], [(first, second)], [(first + second,)])
    )
    assert together.tolist() == as_one.tolist() != alone.tolist()


def test_a_teacher_s_labels_on_marked_tokens_become_spans_of_raw_text():
    tagset = TagSet(["AGE", "LOC"], "bio")
    tokens = "aged", "45", JOINED + "years", NEW_LINE + "New", "Town"
    path = [tagset.names.index(name) for name in ("O", "B-AGE", "O", "B-LOC", "I-LOC")]
    (example,) = as_examples([(tokens,)], np.array([path]), tagset, Tokenizer(fine=True))
    assert example.text == "aged 45years\nNew Town"
    assert [entity.text for entity in example.entities] == ["45", "New Town"]


@pytest.mark.parametrize("opening", ["B", "I"])
def test_a_teacher_s_tags_are_translated_into_the_student_s_scheme(opening):
    theirs, ours = (
        [Tag("O", ""), Tag("B", "X"), Tag("I", "X"), Tag("B", "Other")],
        TagSet("X", "iobes"),
    )
    first = 1 if opening == "B" else 2
    given = np.eye(4, dtype=np.float32)[[first, 2, 2, 1, 3, first, first]]
    best = translate_tags(given, np.array([6, 1]), theirs, ours).argmax(1)
    assert [ours.names[tag] for tag in best] == ["B-X", "I-X", "E-X", "S-X", "O", "S-X", "S-X"]


def test_a_hugging_face_teacher_labels_once(monkeypatch):
    folder = tiny_bert(
        Path("teacher"), ["O", *(f"{p}-{t}" for t in ("PER", "LOC", "ORG") for p in "BI")]
    )
    calls, over_pieces = [], teacher.over_pieces
    monkeypatch.setattr(teacher, "over_pieces", lambda *a: calls.append(a) or over_pieces(*a))
    overrides = {"data.train": write("few", FEW), "distillation.teacher": folder}
    train_tiny("a", overrides)
    assert calls
    calls.clear()
    train_tiny("b", overrides | {"seed": 2})
    assert not calls


def test_a_teacher_that_lacks_a_type_is_refused():
    teacher = tiny_bert(Path("teacher"), ["O", "B-PER", "I-PER"])
    with pytest.raises(UserError, match="does not know the types"):
        train_tiny("run", {"distillation.teacher": teacher})


def test_only_the_recurring_values_of_real_text_enter_the_student(chinese):
    teaching = {"teacher": chinese, "text": write("text", "甲乙来。\n甲乙去。\n"), "copies": 3}
    alone, taught = (
        assemble(load_config(DEFAULT, settings("run", keys, "zh"))).spec.featurizer.vocabularies
        for keys in ({}, {"distillation": teaching})
    )
    assert {*taught["bigram"].entries} - {*alone["bigram"].entries} == {"甲 乙"}


def test_the_names_that_the_teacher_is_sure_of_are_swapped_into_gold_sentences():
    tagset = TagSet(["X"], "iobes")
    tags = [tagset.names.index(name) for name in ("B-X", "E-X", "O", "S-X", "S-X")]
    evidence = np.log(np.eye(len(tagset))[tags] * [[0.9], [0.9], [0.9], [0.5], [0.9]] + 0.01)
    taught = TeacherLabels([], [(("New", "Town"), ("or", "Doubt"))], [(("Copy",),)], evidence)
    assert list(taught.names(tagset)) == [(("New", "Town"), ((0, 2, "X"),))]

    (gold,) = read(write("a", "Old B-X\n")).examples
    augmenter, random = Augmenter([gold], names=taught.names(tagset)), Random(0)
    altered = {augmenter.altered(gold, 0.9, 0, random).tokens for _ in range(20)}
    assert altered == {("Old",), ("New", "Town")}
