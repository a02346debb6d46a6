import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from onnx import helper

import nertagger
from nertagger import UserError
from nertagger.export import onnx as emitters
from tests.support import SAMPLE, python, read, write

TEST = SAMPLE / "en/test.conll"


@pytest.fixture(scope="module")
def exported(english, tmp_path_factory):
    nertagger.load(english).save(folder := tmp_path_factory.mktemp("onnx"), format="onnx")
    return folder


def test_an_export_runs_with_only_what_its_requirements_name(exported):
    required = (exported / "requirements.txt").read_text()
    absent = ["torch", "numba", "llvmlite", "onnx", "filelock", "pooch"]
    assert "onnxruntime" in required and "torch" not in required and "numba" not in required
    for name in absent:  # The working folder comes first on the path.
        write(f"{name}.py", "raise ImportError")
    script = "from nertagger.cli import main; main()"
    tagged = python("-c", script, "predict", exported, "--n-best", "2", input="Ada left Oslo.")
    assert [entity["text"] for entity in json.loads(tagged.stdout)["entities"]] == ["Ada", "Oslo"]
    assert "micro" in python("-c", script, "evaluate", exported, TEST).stdout


def test_no_attribute_reaches_onnx_as_a_boolean(english, monkeypatch):
    make_node, values = helper.make_node, []

    def recording(*arguments, **attributes):
        for value in attributes.values():
            values.extend(value if isinstance(value, list) else [value])
        return make_node(*arguments, **attributes)

    monkeypatch.setattr(helper, "make_node", recording)
    nertagger.load(english).save(Path("out"), format="onnx")
    assert values and not any(isinstance(value, bool) for value in values)


def test_the_longest_sentence_gives_the_same_entities(english, exported):
    text = [["Ada", "left", "Oslo", "."] * 2500]
    assert nertagger.load(exported).predict(text) == nertagger.load(english).predict(text)


def test_int8_is_smaller_and_its_cost_is_reported(english, exported, cli):
    message = cli("export", english, "small", "--format", "onnx", "--quantize", "--data", TEST).err
    f1 = [
        json.loads(cli("evaluate", model, TEST, "--json").out)["f1"] for model in (english, "small")
    ]
    assert f"{100 * f1[0]:.2f} before, {100 * f1[1]:.2f} after" in message and "MB, from" in message
    assert f1[1] > f1[0] - 0.03
    assert Path("small/model.onnx").stat().st_size < 0.35 * (exported / "model.onnx").stat().st_size


@pytest.mark.parametrize("flags", [[], ["--quantize"]])
def test_a_graph_that_differs_leaves_nothing_behind(english, cli, monkeypatch, flags):
    monkeypatch.setitem(emitters._CELLS, "LSTM", ([0, 1, 2, 3], {}))
    assert "differs" in cli("export", english, "out", "--format", "onnx", *flags, status=2).err
    assert not list(Path().iterdir())


def test_a_damaged_export_is_reported(exported):
    shutil.copytree(exported, "copy")
    write("copy/model.onnx", (exported / "model.onnx").read_bytes()[:-9])
    with pytest.raises(UserError, match="damaged"):
        nertagger.load("copy")


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_can_share_a_tagger(english, exported, threads):
    texts = [sentence.tokens for sentence in read(TEST).examples]
    jobs = [texts[n:] * 12 for n in range(6)]
    for model in (english, exported):
        tagger = nertagger.load(model, threads=threads)
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(tagger.predict, jobs)) == [
                tagger.predict(texts[n:]) * 12 for n in range(6)
            ]
