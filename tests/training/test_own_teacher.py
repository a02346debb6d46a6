"""`init --best`, and the run that it plans: a teacher, its labels, and a student."""

import json
import lzma
import shutil
import signal
from pathlib import Path

import pytest
import yaml

import nertagger
from nertagger import UserError
from nertagger.bundle.storage import load_bundle
from nertagger.model.pretrained import load_pretrained
from nertagger.training.distill import planning
from nertagger.training.folder import RunFolder
from tests.support import DEFAULT, SAMPLE, as_arguments, python, read, settings, write

TRAIN = (SAMPLE / "en/train.conll").read_text().split("\n\n")
FEW = "\n\n".join(TRAIN[::8])
TEXT = "".join(" ".join(s.tokens) + "\n" for s in read(SAMPLE / "en/train.conll").examples)

# It dies as it is about to do something for the n-th time.
KILLED = """
import importlib, itertools, os, signal, sys
from nertagger.cli import main

module, owner, name, deadly = sys.argv[1:5]
del sys.argv[1:5]
owner = getattr(importlib.import_module(f"nertagger.{module}"), owner)
work, calls = getattr(owner, name), itertools.count(1)

def working(*arguments):
    if next(calls) == int(deadly):
        os.kill(os.getpid(), signal.SIGKILL)
    return work(*arguments)

setattr(owner, name, working)
main()
"""


@pytest.fixture(autouse=True)
def _brief_timing(monkeypatch):
    monkeypatch.setattr(planning, "_SECONDS", 0)


def overrides(bert, output="run", **teaching):
    text = write("text.xz", lzma.compress(TEXT.encode()))
    teaching = {"encoder": bert, "tuned_layers": 1, "teacher_epochs": 2, "text": text} | teaching
    keys = {f"distillation.{key}": value for key, value in teaching.items()}
    return settings(output, keys | {"data.train": write("few", FEW), "cache": f"{output}-cache"})


def weights(folder):
    return Path(folder, "model.safetensors").read_bytes()


def test_two_commands_give_a_teacher_and_a_student_that_needs_no_transformer(cli, bert):
    data = [SAMPLE / f"en/{split}.conll" for split in ("train", "dev", "test")]
    planned = cli("init", *data, "--best", "--text", write("text", TEXT), "--encoder", bert)
    config = yaml.safe_load(planned.out)
    assert "Training will take about" in planned.err and "download" not in planned.err
    assert config["distillation"]["text"] == ["text"] and config["distillation"]["tokens"] >= 4000

    fewer = "training.epochs=3", "distillation.teacher_epochs=12", "distillation.per_epoch=1"
    result = cli("train", write("ner.yaml", planned.out), *fewer, "distillation.copies=1")
    assert result.err.index("This run takes about") < result.err.index("epoch  1/")
    table = [line.split() for line in result.out.splitlines()[-2:]]
    for (name, f1, _, _), folder in zip(table, ("runs/ner/teacher", "runs/ner"), strict=True):
        scores = json.loads(cli("evaluate", folder, data[2], "--json").out)
        assert f1 == f"{100 * scores['f1']:.2f}" != "0.00"
        assert (load_bundle(Path(folder))[0].featurizer.subwords is None) == (name == "student")
    assert [path.name for path in Path("runs/ner/last").iterdir()] == ["checkpoint.safetensors"]


def test_a_run_that_is_killed_in_each_stage_ends_the_same_and_repeats_no_work(bert, monkeypatch):
    nertagger.train(DEFAULT, overrides(bert, "whole"))

    def killed(*where):
        arguments = "train", DEFAULT, *as_arguments(overrides(bert)), "--resume"
        result = python("-c", KILLED, *where, *arguments)
        assert result.returncode == -signal.SIGKILL, result.stderr
        return result.stderr

    assert "epoch  1/2" in killed("training.folder", "RunFolder", "save_checkpoint", 3)
    with pytest.raises(UserError, match="already holds a run"):
        nertagger.train(DEFAULT, overrides(bert))
    said = killed("model.caching", "Cache", "put", 2)
    assert "epoch  2/2" in said and "epoch  1/2" not in said
    said = killed("training.folder", "RunFolder", "save_checkpoint", 2)
    assert "is finished" in said and "First the teacher" not in said and "epoch  1/2" in said

    monkeypatch.setattr("nertagger.model.caching.Cache.put", None)
    scores = nertagger.train(DEFAULT, overrides(bert), resume=True)
    assert weights("run/teacher") == weights("whole/teacher")
    assert weights("run/best") == weights("whole/best")
    assert list(scores["models"]) == ["teacher", "student"]


@pytest.mark.parametrize(("tuned", "changed"), [(0, set()), (1, {"1"})])
def test_only_the_top_layers_are_tuned(bert, tuned, changed):
    nertagger.train(DEFAULT, overrides(bert, tuned_layers=tuned, tokens=300))
    before, after = (
        load_pretrained(str(bert), "")[0].state_dict(),
        load_bundle(Path("run/teacher"))[1],
    )
    differing = [
        name
        for name, tensor in before.items()
        if "pooler" not in name
        and (tensor.numpy() != after[f"emitter.transformer.encoder.{name}"]).any()
    ]
    assert {name.split(".")[2] for name in differing} == changed


def test_the_upper_layers_can_be_left_out(bert):
    nertagger.train(DEFAULT, overrides(bert, encoder_layers=1, tokens=300))
    names = "".join(load_bundle(Path("run/teacher"))[1])
    assert "layer.0." in names and "layer.1." not in names
    assert len(nertagger.load("run/teacher").predict(["Ada left Oslo."])) == 1


def test_a_fault_loses_no_run_and_the_user_s_files_stay(bert):
    keys = overrides(bert, tokens=300)
    nertagger.train(DEFAULT, keys)
    before, notes = weights("run/teacher"), write("run/teacher/notes.txt", "mine")
    for fault, message in [
        ({"distillation.text": "absent"}, "absent: cannot be read"),
        ({"distillation.text": write("cut.xz", Path("text.xz").read_bytes()[:-9])}, "cut short"),
        ({"data.unlabelled": "unknown"}, "unknown label"),
        ({"distillation.encoder": str(Path.cwd())}, "distillation.encoder"),
    ]:
        with pytest.raises(UserError, match=message):
            nertagger.train(DEFAULT, keys | fault, overwrite=True)
    with pytest.raises(UserError, match="teacher_epochs has changed"):
        nertagger.train(DEFAULT, keys | {"distillation.teacher_epochs": 3}, resume=True)
    other = {"distillation.encoder": None, "distillation.teacher": "run/teacher"}
    with pytest.raises(UserError, match="encoder has changed"):
        nertagger.train(DEFAULT, keys | other, resume=True)
    assert weights("run/teacher") == before
    nertagger.train(DEFAULT, keys | {"seed": 2}, overwrite=True)
    assert weights("run/teacher") != before and notes.read_text() == "mine"

    Path("run/teacher/model.json").unlink()
    with pytest.raises(UserError, match="the teacher is gone"):
        nertagger.train(DEFAULT, keys | {"seed": 2}, resume=True)
    shutil.copyfile(notes, "run/teacher/model.json")
    with pytest.raises(UserError, match="did not write"):
        nertagger.train(DEFAULT, keys, overwrite=True)


def test_a_run_that_lies_where_the_teacher_would_is_not_taken_for_it(bert, english):
    shutil.copytree(english, "run/teacher")
    with pytest.raises(UserError, match="did not write"):
        nertagger.train(DEFAULT, overrides(bert), overwrite=True)


def test_no_other_run_takes_the_folder_while_the_teacher_labels(bert, monkeypatch):
    def take_the_folder(*_):
        with RunFolder(Path("run")).locked():
            pytest.fail("the folder was not locked")

    monkeypatch.setattr("nertagger.training.run.labelled", take_the_folder)
    with pytest.raises(UserError, match="another run is using"):
        nertagger.train(DEFAULT, overrides(bert, tokens=300))


def test_without_text_the_teacher_labels_copies(cli, bert):
    result = cli("init", SAMPLE / "en/train.conll", "--best", "--encoder", bert)
    teaching = yaml.safe_load(result.out)["distillation"]
    assert "With no --text" in result.err and teaching["copies"] > 1 and "text" not in teaching


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--minutes", "5"], "Add --best"),
        (["--best", "--minutes", "0"], "above 0"),
        (["--best", "--minutes", "nan"], "above 0"),
        (["--best", "--text", "-"], "is no file"),
        (["--best", "--text", "absent"], "cannot be read"),
    ],
)
def test_flags_that_cannot_work_are_refused(cli, flags, message):
    assert message in cli("init", SAMPLE / "en/train.conll", *flags, status=2).err


@pytest.mark.parametrize("teaching", [{"copies": 1}, {"teacher": "a", "encoder": "b"}])
def test_a_student_has_one_teacher(teaching):
    with pytest.raises(UserError, match="either a teacher, or an encoder"):
        nertagger.train(DEFAULT, {"distillation": teaching})
