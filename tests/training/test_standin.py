"""Each kind of model keeps its tensors on its device. See `tests/standin.py`."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import nertagger
from tests.standin import DEVICE, OnDevice, standing_in
from tests.support import DEFAULT, TINY, emit, write

# The stand-in does hold values, whatever torch says of the meta device.
pytestmark = pytest.mark.filterwarnings(
    "ignore:for .* to a meta parameter", "ignore:where received"
)

DATA = "Ada B-PER\nLind I-PER\nleft O\nOslo B-LOC\n\nBo B-PER\nsang O\n\nIn O\nBergen B-LOC\n\n"
NESTED = {"text": "Oslo Bank left", "entities": [[0, 9, "ORG"], [0, 4, "LOC"]]}
MODELS = {
    "default": TINY,
    "hmm": {"model.kind": "hmm"},
    "feature-crf": {"model.kind": "feature-crf"},
    "gru": TINY
    | {"model.encoder": "gru", "model.characters": "lstm", "data.unlabelled": "unknown"},
    "softmax": TINY
    | {"model.encoder": "rnn", "model.output": "softmax", "training.accumulation": 2},
    "nested": TINY | {"data.nested": True, "data.train": "n.jsonl", "data.dev": "n.jsonl"},
    "frozen": TINY | {"model.transformer": "BERT", "model.vectors": "BERT", "model.vector_dim": 8},
    "tuned": TINY | {"model.transformer": "BERT", "model.fine_tune": True},
    "student": TINY | {"distillation.encoder": "BERT", "distillation.teacher_epochs": 1},
}


def emissions(device):
    backend = nertagger.load(Path("run"), device, threads=1, precision="float32").engine.backend
    return emit(backend, [["Ada", "left", "Oslo"], ["Bo"]])


def test_the_stand_in_refuses_what_a_card_would():
    with standing_in():
        there = torch.ones(2, device=DEVICE)
        assert (there + torch.tensor(1)).cpu().tolist() == [2, 2]
        with pytest.raises(RuntimeError, match="same device"):
            there + torch.ones(2)
        with pytest.raises(TypeError):
            there.numpy()


@pytest.mark.parametrize("name", MODELS)
def test_training_resuming_and_tagging_stay_on_the_device(name, bert):
    write("data", DATA)
    write("n.jsonl", json.dumps(NESTED))
    keys = {"data.train": "data", "data.dev": "data", "output": "run", "cache": "cache"}
    keys |= {key: str(bert) if value == "BERT" else value for key, value in MODELS[name].items()}
    keys |= {"device": "cuda", "threads": 1}
    outputs = []
    with standing_in():
        for epochs in (1, 2):
            nertagger.train(DEFAULT, keys | {"training.epochs": epochs}, resume=True)
        with torch.nn.modules.module.register_module_forward_hook(lambda *a: outputs.append(a[2])):
            there = emissions("cuda")
    assert isinstance(outputs[-1], OnDevice)
    np.testing.assert_allclose(there, emissions("cpu"), atol=1e-2)
    assert len(Path("run/metrics.jsonl").read_text().splitlines()) == (1 if name == "hmm" else 2)
