import numpy as np
import pytest
from safetensors.numpy import load_file

from nertagger.bundle.storage import load_bundle
from nertagger.corpus.example import Example, Location
from nertagger.model.building import weights_of
from nertagger.tagging.chunks import Texts
from nertagger.tagging.engine import Engine
from nertagger.tagging.loading import backend_for
from nertagger.text.spans import Span
from nertagger.training.finishing import fit_temperature
from tests.support import SAMPLE, read, tiny_trainer, write


def at(temperature, spec, weights):
    weights = weights | {"temperature": np.float32(temperature)}
    return Engine(spec, backend_for(spec, weights, "cpu", 1))


def test_the_temperature_makes_confidence_the_share_that_is_right():
    data = write("data", "Ada B-X\n\nso O\n\n" * 20)
    overrides = {"data.train": data, "data.dev": data, "model.kind": "hmm", "model.smoothing": 0.5}
    trainer = tiny_trainer(overrides, base={})
    model = trainer.spec, weights_of(trainer.model)
    spans = [(Span(0, 1, "X"),)] * 160 + [()] * 40
    dev = [Example.unchecked(("Ada",), gold, Location("dev", 1)) for gold in spans]
    before, after = (
        at(temperature, *model).tag(Texts([["Ada"]]))[0][0].confidence
        for temperature in (1, fit_temperature(at(1, *model), dev))
    )
    assert before > 0.95 and after == pytest.approx(0.8, abs=0.01)


def test_the_temperature_changes_no_entity(english):
    texts = Texts([sentence.tokens for sentence in read(SAMPLE / "en/test.conll").examples])
    model = load_bundle(english)
    assert at(9, *model).tag(texts) == at(1, *model).tag(texts)


def test_a_small_dev_set_leaves_it_at_one(english):
    assert np.equal(load_file(english / "best/model.safetensors")["temperature"], 1)
