import hashlib
import logging
import os
import shutil
import sys
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread
from typing import NamedTuple

import pytest
import torch
from hypothesis import HealthCheck, settings

from nertagger.cli import main
from nertagger.corpus import download
from tests.encoders import tiny_bert
from tests.notes import write_notes
from tests.support import PUBLISHED, ROOT, SERVED, train_tiny, write

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# The models here are too small to gain from threads.
torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker is left alone with one at the end."""
    items.sort(
        key=lambda item: item.path.name not in ("test_distributed.py", "test_own_teacher.py")
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if item.get_closest_marker("corpora") and not os.environ.get("NERTAGGER_CORPORA"):
        pytest.skip("NERTAGGER_CORPORA is not set")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def corpora():
    return ROOT / os.environ["NERTAGGER_CORPORA"]


@pytest.fixture(scope="session")
def english(tmp_path_factory):
    """The folder of a finished run on the English sample."""
    return train_tiny(
        tmp_path_factory.mktemp("english"), {"training.epochs": 8, "training.recase": 0}
    )


@pytest.fixture(scope="session")
def chinese(tmp_path_factory):
    return train_tiny(tmp_path_factory.mktemp("chinese"), {"training.epochs": 8}, "zh")


@pytest.fixture(scope="session")
def notes(tmp_path_factory):
    """The folder of a finished run on raw text with spans."""
    folder = tmp_path_factory.mktemp("notes")
    data = {"data.train": write_notes(folder / "train.jsonl", 60, 0), "data.dev": None}
    return train_tiny(folder / "run", data | {"data.test": None, "training.epochs": 8})


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return tiny_bert(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    """The URL of a server on loopback that publishes one small corpus, `tiny`."""
    files = {"sets/train.conll": hashlib.sha256(PUBLISHED).hexdigest()}
    tiny = download.Publication("CC0", "A. Labeller", "ours/tiny", "abc", files)
    monkeypatch.setattr(download, "publications", lambda: {"tiny": tiny})
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write(SERVED, PUBLISHED)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command in this process, and check its exit status unless that is None."""
    logger = logging.getLogger("nertagger")
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(logger, name, getattr(logger, name))

    def run(*arguments: str | Path, status=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["nertagger", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        result = Result(exit.value.code, *capsys.readouterr())
        assert status in (None, result.status), result.err
        return result

    return run
