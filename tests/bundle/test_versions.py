"""Whatever a release saved still opens. The fixtures are never rewritten."""

import json
import shutil
from pathlib import Path

import pytest

import nertagger
from nertagger import UserError
from nertagger.bundle.storage import load_bundle, load_tensors, save_tensors
from nertagger.bundle.versions import ADDED_KEYS, FORMAT_VERSION, implied_keys
from nertagger.config.loading import load_config
from nertagger.config.models import NeuralConfig
from nertagger.config.schema import Config
from nertagger.text.splitting import sentences
from tests.support import ROOT, write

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


class LaterModel(NeuralConfig):
    """As a later release might have it: with one more key, and another default."""

    gate: bool = True
    hidden_size: int = 300


class LaterConfig(Config):
    model: LaterModel = LaterModel()


def test_a_released_run_resumes_under_a_release_with_a_key_that_it_lacks(monkeypatch):
    shutil.copytree(VERSIONS[0], ".", dirs_exist_ok=True)
    for module in ("config.loading", "training.resuming"):
        monkeypatch.setattr(f"nertagger.{module}.Config", LaterConfig)
    monkeypatch.setattr("nertagger.bundle.spec.AnyModel", LaterModel)
    monkeypatch.setitem(
        ADDED_KEYS, FORMAT_VERSION, ADDED_KEYS[FORMAT_VERSION] | {"model.gate": False}
    )
    config = write("ner.yaml", "output: run\ndata: {train: en.conll, dev: en.conll}")
    assert nertagger.train(config, {"training.epochs": 9}, resume=True)["dev"]["f1"] == 1
    kept = load_config(Path("run/config.yaml"))
    assert (kept.model.gate, kept.model.hidden_size, kept.training.learning_rate) == (
        False,
        4,
        0.05,
    )
    with pytest.raises(UserError, match=r"model\.gate has changed from False to True"):
        nertagger.train(config, {"model.gate": True}, resume=True)


def test_a_released_run_on_repeated_records_resumes_with_the_repeats():
    record = {"id": 1, "text": "Bo left Oslo.", "label": [[0, 2, "PER"]], "Comments": []}
    for user in ("a", "b"):
        write(f"export/{user}.jsonl", json.dumps(record))
    config = write("ner.yaml", "output: run\ndata: {train: export, dev: export/a.jsonl}")
    nertagger.train(config, {"training.epochs": 1, "data.merge_records": False})
    # As version 1 would have saved it.
    state, note = load_tensors(checkpoint := Path("run/last/checkpoint.safetensors"), "")
    note["settings"] = {k: v for k, v in note["settings"].items() if k not in implied_keys(1)}
    note["data"]["the teacher's text"] = note["data"].pop("distillation.text")
    save_tensors(checkpoint, state, note | {"format_version": 1})
    nertagger.train(config, {"training.epochs": 2}, resume=True)
    assert not load_config(Path("run/config.yaml")).data.merge_records


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        (1, "< b > NHC12 < / b > Lund.Bo http://a.no/x</a >"),
        (2, "< b > NHC12 < / b > Lund . | Bo http://a.no/x</a >"),
        (3, "NHC12 Lund . | Bo http://a.no/x"),
    ],
)
def test_a_saved_model_keeps_its_tokens(version, expected):
    tokenizer = load_bundle(FIXTURES / f"version-{version}" / "bundle")[0].tokenizer
    found = sentences(tokenizer, "<b>NHC12</b> Lund.Bo http://a.no/x</a>")
    assert " | ".join(" ".join(sentence.tokens) for sentence in found) == expected
