import json
from pathlib import Path

import numpy as np
import pytest
import torch

import nertagger
from nertagger.features.batch import Dataset
from nertagger.training.distributed import Distributed
from tests.support import DEFAULT, settings, tiny_trainer, train_tiny

pytestmark = pytest.mark.cuda


def test_a_run_moves_between_gpu_and_cpu():
    run = train_tiny("run", {"device": "cuda", "training.epochs": 8})
    found = [
        nertagger.load(run, device).predict(["Ada left Oslo."])[0] for device in ("cpu", "cuda")
    ]
    assert [[entity.text for entity in side] for side in found] == [["Ada", "Oslo"]] * 2
    on_cpu, on_gpu = ([entity.confidence for entity in side] for side in found)
    assert on_cpu == pytest.approx(on_gpu, abs=1e-2)
    for epochs, device in ((9, "cpu"), (10, "cuda")):
        train_tiny("run", {"device": device, "training.epochs": epochs}, resume=True)
    assert len((run / "metrics.jsonl").read_text().splitlines()) == 10


@pytest.mark.parametrize(
    "overrides",
    [
        {"model.kind": "hmm"},
        {"model.kind": "feature-crf", "training.learning_rate": 0.1},
        {"model.encoder": "gru", "model.characters": "lstm", "data.unlabelled": "unknown"},
        {"model.encoder": "rnn", "model.output": "softmax", "training.accumulation": 2},
    ],
    ids=lambda overrides: str(next(iter(overrides.values()))),
)
def test_every_model_learns_on_a_gpu(overrides):
    nertagger.train(
        DEFAULT, settings("run", {"device": "cuda", "training.epochs": 8} | overrides, base={})
    )
    assert json.loads(Path("run/scores.json").read_text())["dev"]["f1"] > 0.25


@pytest.mark.parametrize("unlabelled", ["outside", "unknown"])
def test_a_step_uses_cudnn_and_never_waits_for_the_card(unlabelled):
    trainer = tiny_trainer({"data.unlabelled": unlabelled}, Distributed(torch.device("cuda", 0)))
    trainer.train_epoch(1)
    trainer.model.train()
    seen = []
    cell = trainer.model.emitter.layers[0].directions[0]
    cell.register_forward_hook(
        lambda _, __, out: seen.append((out[0].dtype, out[0].grad_fn.name()))
    )
    data, targets = trainer.epoch_data.plain
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.backward(Dataset(data), targets, np.arange(32))
        trainer.optimizer.step(20, 1.0)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert seen == [(torch.float32, "CudnnRnnBackward0")]
