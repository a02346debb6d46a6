"""A dev score that says what new documents will get."""

import json

import pytest

from nertagger.bundle.storage import load_bundle, load_tensors
from nertagger.config.schema import Config
from nertagger.training.splits import read_splits
from tests.support import train_tiny, write


def splits_of(name, content):
    config = Config.model_validate({"data": {"train": write(name, content)}})
    return read_splits(config.data, config.model)


def columns(documents, sentences, mark="-DOCSTART- O\n\n"):
    return "".join(
        mark + "".join(f"D{d} B-X\ns{s} O\n\n" for s in range(sentences)) + "Bye B-X\n\n"
        for d in range(documents)
    )


def records(documents, sentences):
    texts = (" ".join(f"D{d} s{s}." for s in range(sentences)) + " Bye." for d in range(documents))
    rows = ({"text": text, "entities": [[0, text.index(" "), "X"]]} for text in texts)
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize(("name", "make"), [("data", columns), ("data.jsonl", records)])
@pytest.mark.parametrize(("count", "expected"), [(40, 4), (3, 1)])
def test_whole_documents_are_held_out_without_the_sentences_of_train(name, make, count, expected):
    splits = splits_of(name, make(count, 5))
    held, kept = ({example.document for example in side} for side in (splits.dev, splits.train))
    assert len(held) == expected == count - len(kept) and held.isdisjoint(kept)
    assert len(splits.dev) == 5 * expected


def test_without_documents_neighbours_are_held_out_together():
    splits = splits_of("data", columns(100, 9, mark=""))
    held, kept = ({s.tokens[0] for s in side} for side in (splits.dev, splits.train))
    assert len(held) == 10 and held.isdisjoint(kept)


@pytest.mark.parametrize(("least", "epochs", "kept"), [(73, 3, True), (72, 2, False)])
def test_a_dev_set_too_small_to_choose_by_keeps_the_last_epoch(
    least, epochs, kept, monkeypatch, caplog
):
    falling = iter([0.9, 0.5, 0.1])
    monkeypatch.setattr("nertagger.training.epochs.quick_f1", lambda *_: next(falling))
    overrides = {"training.min_dev_entities": least, "training.patience": 1, "training.epochs": 3}
    run = train_tiny("run", overrides)
    last, _ = load_tensors(run / "last/checkpoint.safetensors", "")
    assert len((run / "metrics.jsonl").read_text().splitlines()) == epochs
    assert (load_bundle(run)[1]["crf.transitions"] == last["weight/crf.transitions"]).all() == kept
    assert ("72 entities, too few" in caplog.text) == kept


def test_the_last_epoch_can_be_kept_whatever_dev_says(monkeypatch, caplog):
    caplog.set_level("INFO", "nertagger")
    scores = iter([0.9, 0.5, 0.1])
    monkeypatch.setattr("nertagger.training.epochs.quick_f1", lambda *_: next(scores))
    keys = {"keep_last": True, "epochs": 3, "patience": 1, "min_dev_entities": 0}
    train_tiny("run", {f"training.{key}": value for key, value in keys.items()})
    assert "Epoch 3 is kept" in caplog.text


# On dev's 72 entities, the standard error of an F1 of 0.88 is 0.038, and that of 0.8 is 0.047.
@pytest.mark.parametrize(("margin", "kept", "epochs"), [(1, 3, 5), (0, 1, 3)])
def test_the_latest_epoch_that_dev_cannot_tell_from_the_best_is_kept(
    margin, kept, epochs, monkeypatch, caplog
):
    caplog.set_level("INFO", "nertagger")
    scores = iter([0.9, 0.8, 0.88, 0.8, 0.8, 0.95])
    monkeypatch.setattr("nertagger.training.epochs.quick_f1", lambda *_: next(scores))
    keys = {"dev_margin": margin, "epochs": 6, "patience": 2}
    run = train_tiny("run", {f"training.{key}": value for key, value in keys.items()})
    assert f"Epoch {kept} is kept" in caplog.text
    assert len((run / "metrics.jsonl").read_text().splitlines()) == epochs
