"""Two Gloo processes on loopback."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from torch.testing import assert_close

from nertagger import UserError
from nertagger.training import distributed
from nertagger.training.trainer import Trainer
from tests.support import DEFAULT, ROOT, as_arguments, settings, train_tiny, write
from tests.training.gradients import gradients

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--standalone",
    "--local-addr=127.0.0.1",
]


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


def dense(tensors):
    return {name: tensor.to_dense() for name, tensor in tensors.items()}


def test_two_processes_and_accumulation_give_the_gradients_of_the_whole_batch():
    subprocess.run([*TORCHRUN, "-m", "tests.training.gradients", "rank"], check=True)
    shared = [torch.load("rank0"), torch.load("rank1")]
    expected, _ = gradients()
    for actual in (*shared, gradients(accumulation=3)[0]):
        assert_close(dense(actual), dense(expected), atol=1e-5, rtol=1e-4)

    # Adding up sparse gradients crashes Gloo, but too seldom for a test to wait for it.
    assert not any(gradient.is_sparse for found in shared for gradient in found.values())
    assert any(gradient.is_sparse for gradient in expected.values())


@pytest.mark.skipif(sys.platform != "linux", reason="finds the ranks through /proc")
def test_a_dead_rank_ends_the_job_and_resume_carries_on():
    def command(output):
        overrides = settings(output, {"training.epochs": 5})
        return [
            *TORCHRUN,
            "-m",
            "nertagger",
            "train",
            DEFAULT,
            *as_arguments(overrides),
            "--resume",
        ]

    with subprocess.Popen(command("run"), stderr=subprocess.PIPE) as job:
        assert any(line.startswith(b"epoch  2/") for line in job.stderr)
        children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        os.kill(int(children[-1]), signal.SIGKILL)
        job.stderr.read()
    assert job.returncode and not Path("run/scores.json").exists()

    outputs = [
        subprocess.check_output(command(output), text=True) for output in ("run", "unbroken")
    ]
    assert outputs[0] == outputs[1] and outputs[0].count("micro") == 1
    weights = [Path(run, "best/model.safetensors").read_bytes() for run in ("run", "unbroken")]
    assert weights[0] == weights[1]
    assert json.loads(Path("run/scores.json").read_text())["dev"]["f1"] > 0.4


def test_running_out_of_memory_gives_advice_and_the_advice_works(monkeypatch):
    backward = Trainer.backward

    def failing(*arguments):
        if Path("run/metrics.jsonl").exists():
            raise torch.OutOfMemoryError
        return backward(*arguments)

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"training\.accumulation"):
        patch.setattr(Trainer, "backward", failing)
        train_tiny("run")
    train_tiny("run", {"training.accumulation": 2}, resume=True)
    assert len(Path("run/metrics.jsonl").read_text().splitlines()) == 2


def test_tensorboard_gets_each_epoch():
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run = train_tiny("run", {"training.tensorboard": True})
    logged = events.EventAccumulator(str(run / "tensorboard")).Reload().Scalars("loss")
    expected = [
        json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()
    ]
    assert [event.value for event in logged] == pytest.approx(expected)


def test_a_process_that_cannot_see_the_run_folder_still_gets_the_teacher_s_labels(bert):
    """Each has a working folder of its own, as on two machines."""
    script = write(
        "apart.py",
        "import os\nos.mkdir(os.environ['RANK'])\nos.chdir(os.environ['RANK'])\n"
        "from nertagger.cli import main\nmain()\n",
    )
    data = write("data", "Ada B-PER\nleft O\n\nBo B-PER\nsang O\n\n").absolute()
    keys = {"distillation.encoder": bert, "distillation.teacher_epochs": 1, "training.epochs": 1}
    keys |= {f"data.{split}": data for split in ("train", "dev", "test")} | {"cache": "cache"}
    subprocess.run(
        [*TORCHRUN, script, "train", DEFAULT, *as_arguments(settings("run", keys))], check=True
    )
    assert Path("0/run/scores.json").exists() and not Path("1/run").exists()


def test_a_process_that_fails_does_not_wait_for_the_others(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(distributed, "distributed", group := Mock())
    with pytest.raises(UserError), distributed.process_group("cpu"):
        raise UserError
    assert not group.destroy_process_group.called
    with distributed.process_group("cpu"):
        pass
    assert group.destroy_process_group.called
