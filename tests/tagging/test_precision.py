import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import nertagger
from nertagger.bundle.storage import load_bundle, save_weights
from tests.support import ROOT, SAMPLE, read

TEXTS = [sentence.tokens for sentence in read(SAMPLE / "en/test.conll").examples]
RELEASED = ROOT / "tests/fixtures/version-1"


def confidences(model, texts=TEXTS, **options):
    found = nertagger.load(model, "cpu", **options).predict(texts)
    return [entity.confidence for entities in found for entity in entities]


@pytest.mark.parametrize(
    ("loss", "taken"), [(0.001, "int8"), (0.0011, "float32"), (None, "float32")]
)
def test_auto_takes_int8_only_where_it_lost_little_on_dev(english, loss, taken):
    spec, weights = load_bundle(english)
    assert abs(spec.tuning.int8_loss) < 0.03
    shutil.copytree(english / "best", "model")
    save_weights(Path("model"), weights, replace(spec.tuning, int8_loss=loss))
    each = {name: confidences("model", precision=name) for name in ("auto", "int8", "float32")}
    assert each["auto"] == each[taken] and each["int8"] != each["float32"]


def test_a_released_model_stays_in_float32_unless_asked():
    auto, int8, float32 = (
        confidences(RELEASED / "run", precision=name) for name in ("auto", "int8", "float32")
    )
    assert auto == float32 != int8


def test_threads_change_nothing(english):
    one, three = (confidences(english, TEXTS * 40, precision="int8", threads=n) for n in (1, 3))
    assert one == three == confidences(english, precision="int8") * 40


@pytest.mark.parametrize("model", ["hmm", "onnx"])
def test_a_model_without_int8_says_so(model, caplog):
    assert confidences(RELEASED / model, precision="int8") == confidences(RELEASED / model)
    assert "runs in float32" in caplog.text


def test_an_unknown_precision_is_refused(english):
    with pytest.raises(ValueError, match="auto, int8, float32"):
        nertagger.load(english, precision="fp16")


@pytest.mark.parametrize("command", ["predict", "evaluate", "report", "compare"])
def test_every_command_that_runs_a_model_takes_the_flags(command, cli):
    models = [RELEASED / "hmm"] * (2 if command == "compare" else 1)
    done = cli(command, *models, RELEASED / "en.conll", "--precision", "INT8", "--threads", "2")
    assert "runs in float32" in done.err
