import errno
import json
import os
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

import nertagger
from nertagger import UserError
from tests.support import DEFAULT, SAMPLE, as_arguments, settings, train_tiny, write


def outcome(run):
    """All that a run leaves behind, but for its timings."""
    log = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    files = [(run / name).read_bytes() for name in ("best/model.safetensors", "scores.json")]
    return [entry | {"seconds": 0} for entry in log], files


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_killed_run_resumes_to_the_same_result(english, signal_number):
    overrides = {"training.epochs": 8, "training.recase": 0}
    arguments = "train", DEFAULT, *as_arguments(settings("run", overrides))
    with subprocess.Popen(
        [sys.executable, "-m", "nertagger", *arguments],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any(line.startswith(b"epoch  2/") for line in process.stderr)
        process.send_signal(signal_number)
        assert b"Traceback" not in process.stderr.read()
    assert not Path("run/scores.json").exists()
    assert outcome(train_tiny("run", overrides, resume=True)) == outcome(english)


def test_a_disk_that_fills_at_any_write_loses_nothing(monkeypatch):
    overrides = {"data.train": SAMPLE / "en/dev.conll"}
    expected = outcome(train_tiny("unbroken", overrides))
    for failing in count():
        writes = count()

        def fsync(descriptor, writes=writes, failing=failing):
            if next(writes) == failing:
                os.ftruncate(descriptor, 5)
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", fsync)
        try:
            train_tiny(f"run{failing}", overrides)
            break
        except UserError as error:
            assert "No space left" in str(error)
        assert outcome(train_tiny(f"run{failing}", overrides, resume=True)) == expected
    assert failing > 6


def test_changed_data_or_a_changed_model_is_refused():
    train_tiny("run")
    with pytest.raises(UserError, match=r"model\.hidden_size has changed from 24 to 8"):
        train_tiny("run", {"model.hidden_size": 8}, resume=True)
    edited = write("edited", (SAMPLE / "en/train.conll").read_text() + "\nrain\tO\n")
    with pytest.raises(UserError, match=r"data\.train has changed"):
        train_tiny("run", {"data.train": edited}, resume=True)


def test_more_epochs_are_allowed_and_the_new_schedule_is_explained(caplog):
    before, _ = outcome(train_tiny("run"))
    after, _ = outcome(train_tiny("run", {"training.epochs": 3}, resume=True))
    assert after[:-1] == before
    assert "spans 3 epochs, not 2" in caplog.text


@pytest.mark.parametrize(
    ("key", "before", "after"),
    [("gazetteers", "Oslo", "Lund"), ("vectors", "a 1 0\nb 0 1\nc 1 1", "a 1 0\nb 1 .1\nc 0 1")],
)
def test_a_changed_file_of_names_or_vectors_is_refused(key, before, after):
    overrides = {f"model.{key}": write("file.txt", before), "training.epochs": 1}
    train_tiny("run", overrides)
    train_tiny("run", overrides, resume=True)
    write("file.txt", after)
    with pytest.raises(UserError, match=r"file\.txt has changed"):
        train_tiny("run", overrides, resume=True)


def test_a_resumed_hmm_does_not_count_its_data_twice():
    overrides = settings("run", {"model.kind": "hmm"}, base={})
    nertagger.train(DEFAULT, overrides)
    before = outcome(Path("run"))
    nertagger.train(DEFAULT, overrides, resume=True)
    assert outcome(Path("run")) == before
