"""What holds for every kind of model."""

import json
import shutil
from pathlib import Path

import pytest

import nertagger
from tests.support import CONFIGS, SAMPLE, TINY, read, settings, write

FAMILY = {
    "default": ("default", TINY),
    "chinese": ("default", TINY),
    "hmm": ("hmm", {}),
    "feature-crf": ("feature-crf", {}),
    "rnn-crf": ("rnn-crf", TINY),
    "bilstm-softmax": ("bilstm-softmax", TINY),
    "gru-bio": (
        "default",
        TINY | {"model.encoder": "gru", "model.scheme": "bio", "model.layers": 2},
    ),
    "one-way": ("default", TINY | {"model.bidirectional": False, "model.characters": "lstm"}),
    "unconstrained": ("default", TINY | {"model.constraints": False, "model.characters": "none"}),
    "resources": ("default", TINY | {"model.gazetteers": "towns", "model.vectors": "words.vec"}),
}


@pytest.fixture(scope="module", params=FAMILY)
def case(request, tmp_path_factory):
    """A bundle whose run and inputs are gone, its scores, and its test file."""
    folder, (recipe, base) = tmp_path_factory.mktemp("family"), FAMILY[request.param]
    language = "zh" if request.param == "chinese" else "en"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        inputs = (
            write("towns", "Oslo\nSan Jose\n"),
            write("words.vec", "ada 1 0\nthe 0 1\nin 1 1\n"),
        )
        overrides = settings(
            "run", {"training.epochs": 8 if language == "zh" else 5}, language, base
        )
        scores = nertagger.train(CONFIGS / f"{recipe}.yaml", overrides)
        shutil.move("run/best", "bundle")
        for path in inputs:
            path.unlink()
    return folder / "bundle", scores, SAMPLE / language / "test.conll"


def tokens(file):
    return [sentence.tokens for sentence in read(file).examples]


def confidences(found):
    return [entity.confidence for entities in found for entity in entities]


def test_it_learns_and_its_bundle_alone_gives_the_same_scores(case, cli):
    bundle, scores, file = case
    assert scores["dev"]["f1"] > 0.15  # Seeds give Chinese 0.24 to 0.4, and chance next to nothing.
    assert json.loads(cli("evaluate", bundle, file, "--json").out) == scores["test"]
    description = (bundle / "model.json").read_text("utf-8")
    assert "words.vec" not in description and '"towns"]' not in description


def test_alone_equals_batched(case):
    tagger, texts = nertagger.load(case[0], "cpu"), tokens(case[2])[:40]
    alone, batched = [tagger.predict([text])[0] for text in texts], tagger.predict(texts)
    assert alone == batched
    assert confidences(alone) == pytest.approx(confidences(batched), abs=1e-4)


def test_the_first_reading_is_the_prediction(case):
    tagger, texts = nertagger.load(case[0], "cpu"), tokens(case[2])[:20]
    assert [readings[0].entities for readings in tagger.n_best(texts, 1)] == tagger.predict(texts)


def test_an_onnx_export_finds_the_same(case, cli):
    cli("export", case[0], "out", "--format", "onnx")
    texts = tokens(case[2])
    expected, actual = (
        nertagger.load(model, "cpu", precision="float32").predict(texts)
        for model in (case[0], Path("out"))
    )
    assert actual == expected
    assert confidences(actual) == pytest.approx(confidences(expected), abs=1e-4)
