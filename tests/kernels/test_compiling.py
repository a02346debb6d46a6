"""Numba's cache, in a copy of the package that a test may change."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import ROOT, python, write

# A loop that calls a function of another file.
LOOP = """
from nertagger.kernels.compiling import compiled
from nertagger.kernels.inner import number

@compiled
def outer():
    return number()
"""
INNER = "from nertagger.kernels.compiling import helper\n@helper\ndef number():\n    return {}\n"


@pytest.fixture
def kernels(monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    shutil.copytree(ROOT / "nertagger", "nertagger", ignore=shutil.ignore_patterns("__pycache__"))
    write("nertagger/kernels/outer.py", LOOP)
    write("nertagger/kernels/inner.py", INNER.format(1))
    return Path("nertagger/kernels")


def run(first="", **environment):
    program = first + "import logging; logging.basicConfig(level='INFO');"
    program += "from nertagger.kernels.outer import outer; print(outer())"
    return python("-B", "-c", program, env=os.environ | environment, check=True)


def test_a_change_in_another_file_is_compiled_anew(kernels):
    first, second = run(), run()
    assert first.stdout == second.stdout == "1\n"
    assert "Compiling" in first.stderr and not second.stderr
    assert list(kernels.glob("__pycache__/*.nbi"))
    write(kernels / "inner.py", INNER.format(2))
    assert run().stdout == "2\n"


def test_without_any_writable_folder_loops_still_run(kernels):
    # Not even root can make a folder where a file stands.
    blocked = str(write(kernels / "__pycache__", "").absolute())
    done = run(HOME=blocked, XDG_CACHE_HOME=blocked, LOCALAPPDATA=blocked)
    assert done.stdout == "1\n" and "NUMBA_CACHE_DIR" in done.stderr


def test_a_cache_that_is_cut_off_or_cannot_be_written_is_compiled_again(kernels):
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10));"
    if os.name == "posix":
        done = run(full_disk)
        assert done.stdout == "1\n" and "NUMBA_CACHE_DIR" in done.stderr
    run()
    for suffix in ("nbc", "nbi"):
        (file,) = kernels.glob(f"__pycache__/*.{suffix}")
        file.write_bytes(file.read_bytes()[:40])
        assert run().stdout == "1\n"
    assert not run().stderr


def test_only_the_features_that_numba_uses_are_counted_on(monkeypatch):
    from numba import config

    from nertagger.kernels.products import has_cpu_feature

    monkeypatch.setattr(config, "CPU_FEATURES", None)
    monkeypatch.setattr(config, "ENABLE_AVX", False)
    assert not any(map(has_cpu_feature, ("avx2", "avx512f", "avx512vnni", "avxvnni")))


def test_a_cache_is_read_where_nothing_can_be_written_and_the_files_times_are_new(kernels):
    run()
    for source in kernels.glob("*.py"):
        os.utime(source, (1, 1))
    read_only = "import os, pathlib; os.makedirs = pathlib.Path.mkdir = lambda *_, **__: 1 / 0;"
    done = run(read_only)
    assert (done.stdout, done.stderr) == ("1\n", "")


NEWLY_COMPILED = """
import sys, nertagger
from numba.core.dispatcher import Dispatcher
from nertagger.cli import app

def signatures():
    modules = [m for name, m in sys.modules.items() if name.startswith("nertagger.kernels.")]
    kernels = [k for m in modules for k in vars(m).values() if isinstance(k, Dispatcher)]
    return {(k.__name__, str(signature)) for k in kernels for signature in k.signatures}

app(["compile"], standalone_mode=False)
before = signatures()
for model in sys.argv[1:]:
    for flags in ["--precision", "int8"], ["--precision", "float32"], ["--n-best", "2"]:
        app(["predict", model, "text", "-o", "/dev/null", *flags], standalone_mode=False)
    nertagger.load(model).predict([["Ada", "left"]])
print(len(before) > 20, signatures() - before)
"""


def test_after_compile_no_model_needs_anything_compiled(english, chinese, notes):
    write("text", "Ada left Oslo. 李娜 is at Avda. Sol.\n")
    old = [ROOT / "tests/fixtures/version-1/hmm", ROOT / "tests/fixtures/version-2/bundle"]
    done = python("-c", NEWLY_COMPILED, english, chinese, notes, *old, check=True)
    assert done.stdout == "True set()\n"
