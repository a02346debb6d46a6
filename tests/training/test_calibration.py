import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from nertagger.corpus.sentence import Place, Sentence, Span
from nertagger.inference.engine import Engine, Text
from nertagger.model.backend import TorchBackend
from nertagger.training.calibration import calibrate
from tests.support import SAMPLE, read, tiny_trainer, write


def test_the_temperature_makes_confidence_the_share_that_is_right():
    data = write("data", "Ada B-X\n\nso O\n\n" * 20)
    overrides = {"data.train": data, "data.dev": data, "model.kind": "hmm", "model.smoothing": 0.5}
    trainer = tiny_trainer(overrides, base={})
    engine = Engine(trainer.blueprint, backend := TorchBackend(trainer.network))
    spans = [(Span(0, 1, "X"),)] * 160 + [()] * 40
    assert engine.tag([Text(["Ada"])])[0][0][0].confidence > 0.95
    calibrate(engine, backend, [Sentence(("Ada",), gold, Place("dev", 1)) for gold in spans])
    assert engine.tag([Text(["Ada"])])[0][0][0].confidence == pytest.approx(0.8, abs=0.01)


def test_the_temperature_changes_no_entity(english):
    from nertagger.inference.tagger import load_engine

    engine = load_engine(english, "cpu")
    texts = [Text(sentence.tokens) for sentence in read(SAMPLE / "en/test.conll").examples]
    before = engine.tag(texts)
    engine.backend.network.temperature = torch.tensor(9.0)
    assert engine.tag(texts) == before


def test_a_small_dev_set_leaves_it_at_one(english):
    assert np.equal(load_file(english / "best/model.safetensors")["temperature"], 1)
