from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from nertagger.features.batch import Ragged
from nertagger.model.accelerated import CompiledCharacterCNN, CompiledLSTM, PaddedRecurrent
from nertagger.model.embeddings import CharacterCNN, CharacterLSTM
from nertagger.model.encoders import LockedDropout, Recurrent

LENGTHS = np.array([3, 1, 5])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def elman(cell, inputs):
    state = torch.zeros(cell.hidden_size)
    for x in inputs:
        bias = cell.bias_ih_l0 + cell.bias_hh_l0
        yield (state := torch.tanh(cell.weight_ih_l0 @ x + cell.weight_hh_l0 @ state + bias))


def lstm(cell, inputs):
    h = c = torch.zeros(cell.hidden_size)
    for x in inputs:
        sums = cell.weight_ih_l0 @ x + cell.weight_hh_l0 @ h + cell.bias_ih_l0 + cell.bias_hh_l0
        i, f, z, o = sums.chunk(4)
        c = f.sigmoid() * c + i.sigmoid() * z.tanh()
        yield (h := o.sigmoid() * c.tanh())


def assert_same_with_gradients(actual, expected, inputs):
    assert_close(actual, expected, atol=2e-5, rtol=1e-4)
    weights = torch.randn_like(expected)
    gradients = (torch.autograd.grad((side * weights).sum(), inputs) for side in (actual, expected))
    assert_close(*gradients, atol=5e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "cell", "equations"),
    [
        (Recurrent, nn.RNN, elman),
        (Recurrent, nn.LSTM, lstm),
        (PaddedRecurrent, nn.RNN, elman),
        (PaddedRecurrent, nn.LSTM, lstm),
        (CompiledLSTM, nn.LSTM, lstm),
    ],
)
@pytest.mark.parametrize("size", [6, 70])
def test_cells_follow_their_equations(kind, cell, equations, size):
    layer, inputs = kind(cell, 4, size, True), (9 * torch.randn(9, 4)).requires_grad_()
    ahead, back = layer.directions
    expected = [
        torch.cat(pair)
        for x in inputs.split(LENGTHS.tolist())
        for pair in zip(equations(ahead, x), reversed([*equations(back, x.flip(0))]), strict=True)
    ]
    assert_same_with_gradients(
        layer(inputs, LENGTHS), torch.stack(expected), [inputs, *layer.parameters()]
    )


@pytest.mark.parametrize("both", [True, False])
def test_the_compiled_lstm_equals_torch_s_on_many_sentences(both):
    layer, lengths = (
        CompiledLSTM(nn.LSTM, 21, 33, both),
        np.random.default_rng(0).integers(1, 12, 110),
    )
    inputs = torch.randn(lengths.sum(), 21, requires_grad=True)
    expected = Recurrent.forward(layer, inputs, lengths)
    with ThreadPoolExecutor(1) as layer.helper:
        assert_same_with_gradients(layer(inputs, lengths), expected, [inputs, *layer.parameters()])


@pytest.mark.parametrize("width", [1, 3, 4])
@pytest.mark.parametrize("kind", [CharacterCNN, CompiledCharacterCNN])
def test_the_character_cnn_is_a_convolution_and_a_maximum(kind, width):
    cnn, characters = kind(17, 4, 5, width), torch.randperm(17)[:9]
    kernel, expected = cnn.filters.weight.view(5, width, 4).transpose(1, 2), []
    for word in characters.split(LENGTHS.tolist()):
        embedded = cnn.embedding(nn.functional.pad(word + 1, ((width - 1) // 2, width // 2)))
        expected.append(torch.conv1d(embedded.T, kernel, cnn.filters.bias).amax(1))
    actual = cnn(Ragged(LENGTHS, characters.numpy()))
    assert_same_with_gradients(actual, torch.stack(expected), list(cnn.parameters()))


def test_the_character_lstm_ends_at_either_end_of_each_word():
    speller, characters = CharacterLSTM(7, 4, 6), torch.randint(7, (9,))
    ahead, back = speller.recurrent.directions
    words = speller.embedding(characters).split(LENGTHS.tolist())
    expected = [torch.cat([ahead(x)[0][-1], back(x.flip(0))[0][-1]]) for x in words]
    assert_close(speller(Ragged(LENGTHS, characters.numpy())), torch.stack(expected))


def test_dropout_drops_its_share_keeps_the_mean_and_is_locked_within_a_sentence():
    values = LockedDropout(0.35)(torch.ones(2000, 101), np.full(1000, 2))
    assert (values == 0).float().mean().item() == pytest.approx(0.35, abs=0.01)
    assert values.mean().item() == pytest.approx(1, abs=0.01)
    assert torch.equal(values[::2], values[1::2])
