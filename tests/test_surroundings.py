"""What the calling program and its machine have set, and what tagging leaves alone."""

import importlib
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import nertagger
from nertagger import machine, runtime
from nertagger.model.device import choose_device
from tests.support import DEFAULT, ROOT, SAMPLE, as_arguments, python, settings, train_tiny, write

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
    monkeypatch.setattr(machine, "_MEMBERSHIP", Path("absent"))
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert machine.cores() == nertagger.load(english, "cpu")._engine.threads == expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "800000 100000"}, 1),
        (
            "4:cpu,cpuacct:/docker/x",
            {"cpu/cpu.cfs_quota_us": "200", "cpu/cpu.cfs_period_us": "100"},
            2,
        ),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 64),
    ],
)
def test_threads_follow_a_container_s_quota(monkeypatch, membership, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(machine, "_MEMBERSHIP", write("self", f"9:memory:/\n{membership}\n"))
    monkeypatch.setattr(machine, "_CGROUPS", Path("groups"))
    for name, text in files.items():
        write(f"groups/{name}", f"{text}\n")
    assert machine.cores() == expected


@pytest.fixture
def old_card(monkeypatch):
    """torch finds a GPU, and has no kernel for it."""
    for name, value in {"is_available": True, "device_count": 1, "current_device": 0}.items():
        monkeypatch.setattr(torch.cuda, name, Mock(return_value=value))
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError("no kernel image\nAdvice")))


def test_a_card_that_cannot_compute_is_passed_over_or_refused(old_card, caplog):
    assert choose_device("auto") == torch.device("cpu") and "no kernel image" in caplog.text
    with pytest.raises(nertagger.UserError, match=r"\(no kernel image\)"):
        choose_device("cuda")


def test_a_small_model_leaves_the_gpu_alone_so_that_the_process_can_fork(english, old_card):
    assert nertagger.load(english).predict(TEXTS)[0]
    assert not (torch.cuda.is_available.called or torch.cuda.current_device.called)


def test_numpy_s_default_integer_may_have_32_bits_as_on_windows(monkeypatch):
    def narrowed(make):
        def narrow(*arguments, **keywords):
            array = make(*arguments, **keywords)
            typed = "dtype" in keywords or any(isinstance(a, type | np.dtype) for a in arguments)
            ours = sys._getframe(1).f_globals["__name__"].startswith("nertagger.")
            is_default = not typed and not any(isinstance(a, np.ndarray) for a in arguments)
            return (
                array.astype(np.int32) if ours and is_default and array.dtype == np.int64 else array
            )

        return narrow

    pytest.importorskip("onnxruntime")
    importlib.import_module("nertagger.autograd.lstm")
    importlib.import_module("nertagger.training.run")
    exported = ROOT / "tests/fixtures/version-2/onnx"
    expected = nertagger.load(exported).predict(TEXTS)
    proxy = SimpleNamespace(
        **vars(np) | {n: narrowed(getattr(np, n)) for n in ("arange", "full", "array")}
    )
    for name, module in list(sys.modules.items()):
        # Compiled code takes its integers from Numba, which has 64 bits everywhere.
        if name.startswith("nertagger.") and ".kernels" not in name and hasattr(module, "np"):
            monkeypatch.setattr(module, "np", proxy)
    assert nertagger.load(exported).predict(TEXTS) == expected
    assert nertagger.load(train_tiny("run", {"training.epochs": 4})).predict(TEXTS)[0]


def test_with_numba_s_compiler_off_a_model_trains_and_tags():
    overrides = as_arguments(settings("run", {"training.epochs": 3}))
    off = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    python("-m", "nertagger", "train", DEFAULT, *overrides, env=off, check=True)
    scores = json.loads(Path("run/scores.json").read_text())["test"]
    done = python("-m", "nertagger", "evaluate", "run", SAMPLE / "en/test.conll", "--json")
    assert json.loads(done.stdout) == scores and scores["f1"] > 0.2


@pytest.mark.parametrize(("command", "model"), [("predict", "."), ("evaluate", "best")])
def test_tagging_on_a_cpu_never_imports_torch(english, command, model):
    data = write("text", TEXTS[0]) if command == "predict" else SAMPLE / "en/test.conll"
    done = python("-X", "importtime", "-m", "nertagger", command, english / model, data, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "PER" in done.stdout and "numpy" in imported and "torch" not in imported
