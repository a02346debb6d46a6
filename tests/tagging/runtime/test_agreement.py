"""The plain model defines the right answer. The accelerated one and the runtime give it too."""

import weakref
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from nertagger.bundle.spec import ModelSpec, Tuning
from nertagger.config.models import FeatureConfig, HmmConfig, NeuralConfig
from nertagger.crf import functional
from nertagger.features.featurizer import Featurizer, flat
from nertagger.features.gazetteer import Gazetteer
from nertagger.features.lexicon import Lexicon
from nertagger.model.accelerated import accelerate
from nertagger.model.building import build_model, weights_of
from nertagger.tagging.loading import backend_for
from nertagger.tagging.runtime import emitter
from nertagger.tagging.runtime.backend import RuntimeBackend
from nertagger.text.tags import TagSet
from nertagger.text.tokenizer import Tokenizer
from tests.support import emit

KNOWN = ["Ada", "left", "Oslo", "New", ".", "1999", "北", "京", "McCoy-19", "İz", "ΟΔΟΣ", "٣"]
WORDS = [*KNOWN, "unseen", "ÆØ", "x" * 40, "oslo", "İzmir", "ΟΔΟΣ", "New Oslo", "", "\0Ada"]

sizes = st.integers(1, 20)
shared = {"scheme": st.sampled_from(["bio", "iobes"]), "constraints": st.booleans()}
columns = st.sampled_from([{}, {"pos": 2}])
configs = {
    "neural": st.builds(
        NeuralConfig,
        encoder=st.sampled_from(["lstm", "gru", "rnn"]),
        bidirectional=st.booleans(),
        hidden_size=st.sampled_from([1, 5, 16, 33]),
        layers=st.integers(1, 2),
        output=st.sampled_from(["crf", "softmax"]),
        word_dim=sizes,
        bigram_dim=st.integers(0, 4),
        characters=st.sampled_from(["cnn", "lstm", "none"]),
        character_dim=sizes,
        character_filters=sizes,
        character_width=st.integers(1, 5),
        window=st.sampled_from([None, 0, 2]),
        columns=columns,
        **shared,
    ),
    "feature-crf": st.builds(FeatureConfig, window=st.integers(0, 3), columns=columns, **shared),
    "hmm": st.builds(HmmConfig, **shared),
}
texts = st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=9), min_size=1, max_size=9)


def random_model(config, unit="word", resources=False, word_sets=False):
    gazetteers = [Gazetteer.of(["new oslo", "ada"])] if resources and not config.counted else []
    attributes, count = config.attributes(unit), len(config.columns)
    featurizer = Featurizer.empty(attributes, config.spells(unit), count, gazetteers)
    featurizer = featurizer.learn([KNOWN], [KNOWN] * count)
    if resources and config.kind == "neural":
        featurizer = replace(
            featurizer, lexicons={"vectors0": Lexicon.of(["ada", "un", " seen"], 3)}
        )
    if word_sets and config.kind == "neural":
        covering = Lexicon.of(
            ["京", *map("".join, product(KNOWN, repeat=2)), "AdaAdaAda"], 2, covers=True
        )
        featurizer = replace(featurizer, lexicons=featurizer.lexicons | {"vectors1": covering})
    spec = ModelSpec(config, Tokenizer(unit), TagSet(["A", "B"], config.scheme), featurizer)
    torch.manual_seed(0)
    model = build_model(spec).eval()
    for tensor in model.state_dict().values():
        tensor.normal_(0, 0.5)
    model.temperature.fill_(1)
    return spec, model


@pytest.mark.parametrize("kind", configs)
@settings(max_examples=40)
@given(st.data(), st.sampled_from(["word", "character"]), st.booleans(), texts)
def test_all_three_agree(kind, data, unit, resources, sentences):
    spec, plain = random_model(
        data.draw(configs[kind]), unit, resources, resources and unit == "character"
    )
    tokens, lengths = flat(sentences)
    cells = [tokens] * len(spec.config.columns)
    batch = spec.featurizer.encode(sentences, cells)
    emissions, tags = plain.emitter(batch), plain.decode(batch)
    loss = plain.loss(batch, tags)

    saved = ModelSpec.from_json(spec.hashed(7).to_json())
    assert_same_batch(saved.featurizer.encode(sentences, cells), batch)
    backend = backend_for(data.draw(st.sampled_from([spec, saved])), weights_of(plain), "cpu", 1)
    assert isinstance(backend, RuntimeBackend)
    emitted = emit(backend, sentences, cells)
    decoded = backend.decoder.decode(emitted, lengths)
    assert_close(torch.from_numpy(emitted), emissions, atol=1e-4, rtol=1e-4)
    assert plain.loss(batch, torch.from_numpy(decoded.tags)).item() == pytest.approx(
        loss.item(), abs=1e-3
    )
    assert -decoded.posterior.log_probabilities(tags.numpy()).sum() == pytest.approx(
        loss.item(), abs=1e-3
    )

    fast = accelerate(deepcopy(plain), torch.device("cpu"))
    assert list(fast.state_dict()) == list(plain.state_dict())
    fast_loss = -functional.log_likelihood(fast(batch), tags.numpy()).sum()
    assert_close(fast_loss, loss, atol=1e-3, rtol=1e-4)
    if loss.requires_grad:
        assert_close(gradients(fast, fast_loss), gradients(plain, loss), atol=2e-3, rtol=1e-3)


def assert_same_batch(actual, expected):
    assert np.array_equal(actual.attributes, expected.attributes)
    for name, part in expected.parts.items():
        assert np.array_equal(actual.parts[name].values, part.values)


def gradients(model, loss):
    """Equal responses of a filter tie, and which of them takes the gradient makes no difference."""
    loss.backward()
    return {n: w.grad.to_dense() for n, w in model.named_parameters() if w.grad is not None}


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_neither_the_batch_nor_a_full_cache_of_forms_changes_a_bit(monkeypatch, precision):
    spec, model = random_model(NeuralConfig(hidden_size=4))
    sentences = [[WORDS[(3 * n + k) % len(WORDS)] for k in range(1 + n % 7)] for n in range(70)]
    opened = partial(backend_for, spec, weights_of(model), "cpu", 1, precision)
    expected = emit(opened(), sentences)
    monkeypatch.setattr(emitter, "_MOST_BYTES", 3000)
    backend = opened()
    actual = [emit(backend, [sentence]) for sentence in sentences]
    assert np.array_equal(np.concatenate(actual), expected)


def test_a_dropped_model_is_freed_without_waiting_for_the_cycle_collector():
    spec, model = random_model(NeuralConfig(hidden_size=4))
    backend = backend_for(spec, weights_of(model), "cpu", 1)
    emit(backend, [KNOWN])
    emit(backend, [WORDS])
    held = weakref.ref(backend.emit)
    del backend
    assert held() is None


@pytest.mark.parametrize("bits", [7, 8])
@settings(max_examples=25)
@given(configs["neural"], st.sampled_from(["word", "character"]), st.booleans(), texts)
def test_int8_stays_near_the_plain_model(bits, config, unit, resources, sentences):
    config = config.model_copy(update={"encoder": "lstm", "window": None})
    spec, plain = random_model(config, unit, resources)
    spec = replace(spec, tuning=Tuning(int8_bits=bits))
    for weight in plain.emitter.layers.parameters():
        weight.detach().mul_(0.3)  # With larger weights, the recurrence is chaotic.
    plain.emitter.output.bias.detach().zero_()
    tokens, _ = flat(sentences)
    cells = [tokens] * len(config.columns)
    expected = plain.emitter(spec.featurizer.encode(sentences, cells)).detach().numpy()
    backend = backend_for(spec, weights_of(plain), "cpu", 1, "int8")
    error = abs(emit(backend, sentences, cells) - expected).max()
    assert backend.int8 and error < (0.01 + 0.05 * abs(expected).max()) * 2 ** (8 - bits)


def test_int8_stays_near_the_plain_model_with_word_sets():
    config = NeuralConfig(hidden_size=16, word_dim=3, bigram_dim=0, window=None)
    spec, plain = random_model(config, "character", word_sets=True)
    plain.emitter.output.bias.detach().zero_()
    sentences = [KNOWN, ["Ada"] * 4, ["京", "unseen"]]
    expected = plain.emitter(spec.featurizer.encode(sentences)).detach().numpy()
    backend = backend_for(spec, weights_of(plain), "cpu", 1, "int8")
    error = abs(emit(backend, sentences) - expected).max()
    assert backend.int8 and error < 0.01 + 0.05 * abs(expected).max()
