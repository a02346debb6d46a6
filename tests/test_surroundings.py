"""What the calling program and its machine have set, and what tagging leaves alone."""

import json
import os
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from packaging.requirements import Requirement

import nertagger
from nertagger.io import threads
from nertagger.model.device import choose_device
from nertagger.tagging import runtime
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
    monkeypatch.setattr(threads, "_MEMBERSHIP", Path("absent"))
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert threads.cores() == nertagger.load(english, "cpu").engine.threads == expected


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
    monkeypatch.setattr(threads, "_MEMBERSHIP", write("self", f"9:memory:/\n{membership}\n"))
    monkeypatch.setattr(threads, "_CGROUPS", Path("groups"))
    for name, text in files.items():
        write(f"groups/{name}", f"{text}\n")
    assert threads.cores() == expected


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


@pytest.mark.parametrize("file", ["pyproject.toml", "slim/pyproject.toml"])
@pytest.mark.parametrize(("name", "version"), [("numpy", "1.26.4"), ("numba", "9.0")])
def test_no_install_gets_32_bit_integers_or_a_numba_with_unknown_internals(file, name, version):
    lines = tomllib.loads((ROOT / file).read_text())["project"]["dependencies"]
    on_windows = [
        requirement
        for requirement in map(Requirement, lines)
        if not requirement.marker or requirement.marker.evaluate({"sys_platform": "win32"})
    ]
    assert any(r.name == name and version not in r.specifier for r in on_windows)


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
