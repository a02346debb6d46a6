import json
import logging
from pathlib import Path

import pytest
import torch

import nertagger
from nertagger import UserError
from nertagger.config.loading import load_config
from nertagger.training.folder import RunFolder
from nertagger.training.splits import read_splits
from tests.support import DEFAULT, SAMPLE, train_tiny, write


def history(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def weights(run):
    return (run / "best" / "model.safetensors").read_bytes()


def test_a_run_folder_holds_what_it_promises(english, cli):
    epochs, scores = history(english), json.loads((english / "scores.json").read_text())
    assert [entry["epoch"] for entry in epochs] == list(range(1, 9))
    assert epochs[-1]["loss"] < epochs[0]["loss"] / 3
    highest = max(entry["dev_f1"] for entry in epochs)
    near = [e["dev_f1"] for e in epochs if e["dev_f1"] + e["margin"] >= highest]
    # Epochs are scored in float32, and the finished model in int8.
    assert scores["dev"]["f1"] == pytest.approx(near[-1], abs=0.02) and near[-1] > 0.3
    evaluated = json.loads(cli("evaluate", english, SAMPLE / "en/test.conll", "--json").out)
    assert evaluated == scores["test"]


def test_the_seed_fixes_the_weights_and_the_saved_config_repeats_the_run():
    first = train_tiny("a")
    nertagger.train(first / "config.yaml", {"output": "b"})
    assert weights(first) == weights(Path("b")) != weights(train_tiny("c", {"seed": 2}))


def test_training_leaves_the_caller_s_random_numbers_alone():
    before = torch.get_rng_state()
    train_tiny("run")
    assert torch.equal(before, torch.get_rng_state())


def test_a_repeated_sentence_is_never_on_both_sides_of_the_hold_out():
    Path("twice.conll").write_text("".join(f"w{n}\tB-PER\n.\tO\n\n" for n in range(50)) * 2)
    config = load_config(DEFAULT, {"data.train": "twice.conll"})
    splits = read_splits(config.data, config.model)
    assert (len(splits.train), len(splits.dev)) == (90, 10)
    assert not {s.content for s in splits.train} & {s.content for s in splits.dev}


def test_without_dev_part_of_train_is_held_out(caplog):
    train_tiny("run", {"data.dev": None})
    assert "held out as dev: 42 sentences" in caplog.text


def test_a_type_only_in_dev_is_reported_first_and_missed(caplog):
    caplog.set_level(logging.INFO, "nertagger")
    run = train_tiny("run", {"data.dev": write("dev", "Mars B-PLANET\nrose O\n")})
    assert "PLANET" in caplog.messages[0]
    planets = json.loads((run / "scores.json").read_text())["dev"]["types"]["PLANET"]
    assert (planets["recall"], planets["support"]) == (0, 1)


def test_training_stops_when_dev_stops_improving():
    overrides = {"training.epochs": 30, "training.patience": 1}
    scores = [entry["dev_f1"] for entry in history(train_tiny("run", overrides))]
    assert len(scores) < 30 and scores[-1] <= scores[-2]


def test_a_loss_that_is_not_finite_stops_the_run():
    with pytest.raises(UserError, match=r"stopped being finite.*learning_rate"):
        train_tiny("run", {"training.learning_rate": 1e38})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"device": "cuda:99"}, "cuda:99 is not available"),
        ({"device": "tpu"}, "Choose auto, cpu"),
        ({"data.test": "absent.conll"}, "absent.conll"),
    ],
)
def test_all_is_checked_before_anything_is_written(overrides, message):
    with pytest.raises(UserError, match=message):
        train_tiny("run", overrides)
    assert not Path("run").exists()


def test_a_run_is_never_replaced_unasked():
    before = weights(train_tiny("run"))
    write("run/notes.txt", "mine")
    with pytest.raises(UserError, match="already holds a run"):
        train_tiny("run", {"seed": 2})
    assert weights(Path("run")) == before != weights(train_tiny("run", {"seed": 2}, overwrite=True))
    assert Path("run/notes.txt").exists()


def test_a_folder_of_the_user_s_own_is_left_alone():
    write("project/config.yaml", "mine")
    with pytest.raises(UserError, match="not a run's folder"):
        train_tiny("project", overwrite=True)


def test_two_runs_cannot_share_a_folder():
    with RunFolder(Path("run")).locked(), pytest.raises(UserError, match="another run is using"):
        train_tiny("run")
