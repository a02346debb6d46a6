"""Learning from labels that are wrong or incomplete."""

import json
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
import yaml

import nertagger
from nertagger import Example, UserError
from nertagger.config.loading import make_config
from nertagger.text.spans import Span
from nertagger.text.tags import TagSet
from nertagger.training import correction
from nertagger.training.correction import corrected, log_confusion, natural_threshold
from nertagger.training.distill import planning
from nertagger.training.distributed import Distributed
from nertagger.training.job import assemble
from nertagger.training.splits import InMemory, read_splits
from tests.support import TINY

PEOPLE = ["Ada", "Omar", "Mia", "Ines", "Bo", "Uma", "Ravi", "Noor", "Eli", "Zoe"]
PLACES = ["Oslo", "Lyon", "Cork", "Lund", "Bern", "Graz", "Pisa", "Kiel", "Riga", "Faro"]
RIGHT = [
    Example.from_tokens([person, verb, place, "today"], ["B-PER", "O", "B-LOC", "O"])
    for person, verb, place in product(PEOPLE, ["left", "saw", "likes"], PLACES)
]
Random(0).shuffle(RIGHT)
CHECKED, POOL = RIGHT[:40], RIGHT[40:]
SMALL = TINY | {"training.epochs": 2, "threads": 1}


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr(correction, "weak_steps", lambda _: 60)
    monkeypatch.setattr(correction, "checked_steps", lambda _: 30)
    monkeypatch.setattr(correction, "FOLDS", 2)
    monkeypatch.setattr(planning, "_SECONDS", 0)


def with_tags(examples, tags_of):
    random = Random(1)
    return [Example.from_tokens(e.tokens, tags_of(e.tokens, random)) for e in examples]


def splits_of(weak, checked=None, dev=None, **keys):
    config = make_config({"data.weak": "weak"}, keys, "settings")
    return config, read_splits(config.data, config.model, None, InMemory(checked, dev, weak))


def corrections(weak, checked=None, **keys):
    config, splits = splits_of(weak, checked, RIGHT[:1], **keys)
    job = corrected(assemble(config, splits=splits), Distributed(torch.device("cpu")))
    return job.splits.train[len(splits.checked) :]


def share_right(sentences):
    return np.mean([sentence.spans == RIGHT[0].spans for sentence in sentences])


def test_missed_names_are_found_without_any_checked_sentence():
    def tags(_, random):
        return [tag if random.random() < 0.7 else "O" for tag in ("B-PER", "O", "B-LOC", "O")]

    weak = with_tags(POOL, tags)
    assert share_right(weak) < 0.6
    assert share_right(corrections(weak)) > 0.95


def test_checked_sentences_correct_an_error_that_every_weak_label_makes():
    weak = with_tags(POOL, lambda *_: ["B-LOC", "O", "B-PER", "B-PER"])
    assert share_right(corrections(weak, CHECKED)) > 0.95


def test_random_labels_do_no_harm_beside_checked_ones():
    weak = with_tags(POOL, lambda _, random: random.choices(["O", "B-PER", "B-LOC"], k=4))
    assert share_right(corrections(weak, CHECKED)) > 0.95


def test_too_few_checked_sentences_do_not_spoil_good_labels():
    misleading = Example.from_tokens(["Ada", "left", "Oslo"], ["B-LOC", "O", "B-PER"])
    assert share_right(corrections(POOL, [misleading])) == 1


def test_a_model_that_reads_columns_is_watched_with_them():
    rows = "{} N B-PER\nleft V O\n{} N B-LOC\n\n"
    Path("weak").write_text("".join(rows.format(*pair) for pair in product(PEOPLE, PLACES)))
    tagger = nertagger.fit(weak="weak", overrides=SMALL | {"model.columns": {"pos": 2}})
    [entities] = tagger.predict([[("Ada", "N"), ("left", "V"), ("Oslo", "N")]])
    assert [entity.label for entity in entities] == ["PER", "LOC"]


def test_init_keeps_the_nesting_of_checked_sentences_beside_flat_weak_ones(cli):
    nested = [Example("Oslo Mills shut.", [(0, 10, "ORG"), (0, 4, "LOC")])]
    nertagger.read(nested, nested=True).write("checked.jsonl")
    nertagger.read(POOL).write("weak.conll")
    config = yaml.safe_load(cli("init", "checked.jsonl", "--weak", "weak.conll").out)
    assert config["data"] == {"train": "checked.jsonl", "weak": "weak.conll", "nested": True}


def test_a_type_too_rare_to_learn_keeps_its_labels():
    rare = Example.from_tokens(["Ada", "left", "Oslo", "Monday"], ["B-PER", "O", "B-LOC", "B-DAY"])
    assert corrections([*POOL, rare], CHECKED)[-1].spans == rare.spans


def test_nested_labels_are_corrected_at_every_depth():
    def nested(example, has_inner):
        inner = [(0, 1, "PER")] * has_inner
        spans = tuple(Span(*span) for span in [(0, 2, "ACT"), *inner])
        return example.replace(spans=spans)

    weak = [nested(example, number % 3 > 0) for number, example in enumerate(POOL)]
    found = corrections(weak, **{"data.nested": True})
    assert np.mean([sentence.spans == weak[1].spans for sentence in found]) > 0.95


def test_the_confusion_is_the_share_of_each_right_tag_with_that_weak_label():
    tagset = TagSet(["X"], "iobes")
    outside, single = 0, tagset.names.index("S-X")
    right = np.repeat([outside, single, single], [6000, 1000, 3000])
    weak = np.repeat([outside, outside, single], [6000, 1000, 3000])
    probabilities = np.exp(log_confusion(weak, np.eye(len(tagset))[right], tagset))
    assert probabilities[0, [outside, single]] == pytest.approx([1, 0.25], abs=0.001)
    assert probabilities[-1, [outside, single]] == pytest.approx([0, 0.75], abs=0.001)
    assert probabilities[-1, tagset.names.index("B-X")] == pytest.approx(0.3)  # It is never seen.


@pytest.mark.parametrize("gap", [-1.5, 0.5])
def test_the_threshold_lies_in_the_gap_between_words_and_names(gap):
    log_odds = np.repeat([gap - 2, gap + 2], 100)
    assert natural_threshold(1 / (1 + np.exp(log_odds))[:, None]) == gap


def test_a_sentence_with_right_labels_is_not_learned_from_weak_ones_too():
    _, splits = splits_of(RIGHT, CHECKED[:30], CHECKED[30:])
    assert [sentence.tokens for sentence in splits.weak] == [example.tokens for example in POOL]
    assert len(splits.checked) == 30 and not splits.is_dev_weak


def test_types_that_the_checked_sentences_name_otherwise_are_not_learned(caplog):
    _, splits = splits_of(with_tags(POOL, lambda *_: ["B-PERSON", "O", "B-LOC", "O"]), CHECKED)
    assert {(sentence.spans, sentence.unknown) for sentence in splits.weak} == {
        (((2, 3, "LOC"),), (0,))
    }
    assert "['PERSON'] are common in data.weak" in caplog.text
    with pytest.raises(UserError, match="the same name in both"):
        splits_of(with_tags(POOL, lambda *_: ["B-per", "O", "B-loc", "O"]), CHECKED)


def test_three_commands_lead_from_names_to_a_model_and_no_agreement_passes_for_an_f1(cli):
    Path("notes.txt").write_text("".join(f"{example.text}\n" for example in RIGHT))
    Path("names.yaml").write_text(json.dumps({"always": {"PER": PEOPLE[:8], "LOC": PLACES[:8]}}))
    cli("prelabel", "notes.txt", "--rules", "names.yaml", "-o", "first.jsonl")
    cli("init", "--weak", "first.jsonl", "-o", "ner.yaml")
    assert yaml.safe_load(Path("ner.yaml").read_text())["data"] == {"weak": "first.jsonl"}
    keys = [f"{key}={value}" for key, value in SMALL.items()]
    result = cli("train", "ner.yaml", *keys)
    assert "F1" not in result.out + result.err.replace("For a real F1", "")
    assert "agreement with the weak labels" in result.out and "`evaluate`" in result.err
    assert json.loads(Path("runs/ner/scores.json").read_text())["dev"]["weak"]

    tagger = nertagger.load("runs/ner")
    assert [entity.text for entity in tagger("Zoe left Faro today").entities] == ["Zoe", "Faro"]
    assert len(tagger.suggest([example.text for example in RIGHT], 5)) == 5
    page = tagger.report(CHECKED).html
    assert "Dev F1" not in page and "The model was trained on" in page

    assert "after epoch 2" in cli("train", "ner.yaml", *keys, "--resume").err
    lines = Path("first.jsonl").read_text().splitlines(keepends=True)
    Path("first.jsonl").write_text("".join(lines[:-1]))
    assert "data.weak has changed" in cli("train", "ner.yaml", *keys, "--resume", status=2).err
    assert "Remove data.weak" in cli("crossval", "ner.yaml", status=2).err


def test_a_teacher_learns_the_corrected_labels_and_the_checked_ones_give_a_real_f1(bert, caplog):
    weak = with_tags(POOL[:120], lambda *_: ["B-PER", "?", "B-LOC", "O"])
    keys = {"distillation.encoder": bert, "distillation.copies": 1, "model.vectors": []}
    tagger = nertagger.fit(CHECKED, weak=weak, best=True, minutes=0.1, overrides=SMALL | keys)
    assert "Cross-validated on the checked sentences" in caplog.text
    assert "dev F1" not in caplog.text
    assert tagger.evaluate(POOL[120:]).f1 > 0.9


@pytest.mark.parametrize("keys", [{"data.unlabelled": "unknown"}, {"data.holdout": 0}])
def test_keys_that_contradict_weak_labels_are_refused(keys):
    with pytest.raises(UserError, match=r"data\.weak"):
        nertagger.fit(weak=POOL, overrides=keys)
