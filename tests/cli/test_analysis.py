import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import SAMPLE, train_tiny, write

TEST = SAMPLE / "en" / "test.conll"


def test_evaluate_prints_the_kinds_of_error(cli, english):
    file = write("gold.conll", "Ada B-ORG\nleft B-LOC\nOslo O\n. O\n")
    assert "1 missed, 1 spurious, 1 wrong type, 0 wrong b" in cli("evaluate", english, file).out


def test_compare_tells_a_trained_model_from_one_that_has_hardly_learned(cli, english):
    weak = train_tiny("weak", {"training.epochs": 1, "training.learning_rate": 1e-4})
    result = json.loads(cli("compare", weak, english, TEST, "--json").out)
    a, b = (json.loads((run / "scores.json").read_text())["test"]["f1"] for run in (weak, english))
    assert (result["a"]["f1"], result["b"]["f1"]) == (a, b)
    assert result["difference"] == pytest.approx(b - a)
    assert result["p_value"] < 0.001 and 0 < result["interval"][0] < b - a < result["interval"][1]
    assert "A is better" in cli("compare", english, weak, TEST).out
    assert "does not tell them apart" in cli("compare", english, english, TEST).out


def test_compare_resamples_the_sentences_of_a_document(cli, english):
    record = {"text": "Ada left Oslo. It rained. She came back.", "label": [[0, 3, "PER"]]}
    file = write("raw.jsonl", json.dumps(record))
    assert json.loads(cli("compare", english, english, file, "--json").out)["sentences"] == 3


def test_report_never_replaces_its_input(cli, english):
    file = write("data.html", TEST.read_bytes())
    assert "part of the input" in cli("report", english, file, "-o", file, status=2).err
    assert "part of" in cli("report", english, TEST, "--train", file, "-o", file, status=2).err
    assert ".html" in cli("report", english, TEST, "-o", english / "config.yaml", status=2).err
    assert file.read_bytes() == TEST.read_bytes()


def test_panels_about_training_need_the_run_or_its_data(cli, english):
    def panels(*arguments):
        err = cli("report", *arguments, TEST).err
        page = Path("report.html").read_text("utf-8")
        return "Recall, unseen" in page, "Learning curves" in page, "--train" in err

    assert panels(english / "best") == (True, True, False)
    shutil.copytree(english / "best", "bundle")
    assert panels("bundle") == (False, False, True)
    assert panels("bundle", "--train", TEST) == (True, False, False)
    shutil.copytree(english, "moved")
    write("moved/config.yaml", "data: {train: gone.conll}")
    write("moved/metrics.jsonl", '{"epoch": 1')
    assert panels("moved") == (True, False, False)
    Path("moved/seen.safetensors").unlink()  # As in format version 1.
    assert panels("moved") == (False, False, True)
    write("gone.conll", TEST.read_bytes())
    assert panels("moved") == (True, False, True)


def test_predict_marks_entities_on_a_terminal(cli, english, monkeypatch):
    file = write("text", "Ada left Oslo.\n\x1b[2J\n")
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", "")
    out = cli("predict", english, file).out
    assert "m[Ada|PER]\x1b[0m left " in out and "\x1b[2J" not in out
    assert cli("predict", english, file, "--json").out.startswith('{"text": "Ada')
    monkeypatch.setenv("NO_COLOR", "1")
    best, likeliest, *_ = cli("predict", english, file, "--n-best", "2").out.splitlines()
    assert best == "[Ada|PER] left [Oslo|LOC]." and likeliest.endswith(f"%  {best}")


def test_evaluate_names_the_types_that_the_model_lacks(cli, english):
    path = write("a.conll", "Ada B-PERSON\nleft O\nOslo B-LOC\n")
    assert "count as missed: 'PERSON'. The model has" in cli("evaluate", english, path).err
    assert "lacks" not in cli("evaluate", english, write("b.conll", "Ada B-PER\nleft O\n")).err


def test_evaluate_warns_of_the_training_file_and_not_of_another(cli, english):
    assert "trained on 100%" in cli("evaluate", english, SAMPLE / "en/train.conll").err
    assert "trained on" not in cli("evaluate", english, SAMPLE / "en/test.conll").err
