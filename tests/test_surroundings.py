"""What the calling program and its machine have set, and what tagging leaves alone."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import nertagger
from nertagger import machine, runtime
from tests.support import DEFAULT, SAMPLE, as_arguments, python, settings, train_tiny, write

TEXTS = ["Ada left Oslo.", "Then Bo Lind joined Norvik."]


@pytest.fixture(params=["runtime", "torch"])
def backend(request, monkeypatch):
    if request.param == "torch":
        monkeypatch.setattr(runtime, "covers", lambda spec: False)


@pytest.fixture
def doubles():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def test_a_default_type_of_float64_changes_no_entity(english, backend, request):
    expected = nertagger.load(english, "cpu").predict(TEXTS)
    request.getfixturevalue("doubles")
    assert nertagger.load(english, "cpu").predict(TEXTS) == expected != [[], []]


def test_a_default_type_of_float64_changes_no_weight(request):
    expected = train_tiny("a", {"training.epochs": 1}) / "best/model.safetensors"
    request.getfixturevalue("doubles")
    actual = train_tiny("b", {"training.epochs": 1}) / "best/model.safetensors"
    assert actual.read_bytes() == expected.read_bytes()
    assert torch.get_default_dtype() == torch.float64


def test_concurrent_calls_leave_torch_s_threads_alone(english, backend):
    tagger, before = nertagger.load(english, "cpu", threads=3), torch.get_num_threads()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(tagger.predict, [TEXTS * 40] * 24))
    assert all(one == found[0] for one in found)
    # A new thread starts with the process's count.
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == before


def test_cudnn_s_cells_keep_full_precision_while_a_model_runs():
    seen, before = set(), torch.backends.cudnn.rnn.fp32_precision
    with torch.nn.modules.module.register_module_forward_hook(
        lambda *_: seen.add(torch.backends.cudnn.rnn.fp32_precision)
    ):
        train_tiny("run", {"training.epochs": 1})
    assert seen == {"ieee"} and torch.backends.cudnn.rnn.fp32_precision == before == "tf32"


@pytest.mark.parametrize(
    ("allowed", "asked", "expected"), [(3, "", 3), (8, "2", 2), (2, "16", 2), (8, "4,2", 4)]
)
def test_threads_follow_affinity_and_omp_num_threads(
    english, monkeypatch, allowed, asked, expected
):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(allowed)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert machine.cores() == nertagger.load(english, "cpu")._engine.threads == expected


def test_with_numba_s_compiler_off_a_model_trains_and_tags():
    overrides = as_arguments(settings("run", {"training.epochs": 3}))
    off = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    python("-m", "nertagger", "train", DEFAULT, *overrides, env=off, check=True)
    scores = json.loads(Path("run/scores.json").read_text())["test"]
    done = python("-m", "nertagger", "evaluate", "run", SAMPLE / "en/test.conll", "--json")
    assert json.loads(done.stdout) == scores and scores["f1"] > 0.2


@pytest.mark.skipif(torch.cuda.is_available(), reason="device=auto takes the GPU, through torch")
@pytest.mark.parametrize(("command", "model"), [("predict", "."), ("evaluate", "best")])
def test_tagging_on_a_cpu_never_imports_torch(english, command, model):
    data = write("text", TEXTS[0]) if command == "predict" else SAMPLE / "en/test.conll"
    done = python("-X", "importtime", "-m", "nertagger", command, english / model, data, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "PER" in done.stdout and "numpy" in imported and "torch" not in imported
