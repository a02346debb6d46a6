"""Whatever a release saved still opens. The fixtures are never rewritten."""

import json
import shutil
from pathlib import Path

import pytest

import nertagger
from nertagger.bundle.storage import FORMAT_VERSION
from tests.support import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
VERSIONS = [FIXTURES / f"version-{number}" for number in range(1, FORMAT_VERSION + 1)]
CASES = [
    (folder / name, expected)
    for folder in VERSIONS
    for name, expected in json.loads((folder / "expected.json").read_text("utf-8")).items()
]


@pytest.mark.parametrize(("model", "expected"), CASES, ids=[model.name for model, _ in CASES])
def test_a_saved_model_finds_what_it_found(model, expected):
    (found,) = nertagger.load(model, "cpu").predict([expected["text"]])
    assert [[e.start, e.end, e.label] for e in found] == expected["spans"] != []
    assert [e.confidence for e in found] == pytest.approx(expected["confidences"], abs=1e-3)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_a_saved_run_resumes(folder):
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    done = len(Path("run/metrics.jsonl").read_text().splitlines())
    scores = nertagger.train("run/config.yaml", {"training.epochs": done + 1}, resume=True)
    assert len(Path("run/metrics.jsonl").read_text().splitlines()) == done + 1
    assert scores["dev"]["f1"] == 1
