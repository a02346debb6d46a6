import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from nertagger.model.layers import CharacterCNN, Dropout, Recurrent

LENGTHS = np.array([3, 1, 5])


def test_two_one_way_layers_equal_torch_s_bidirectional_one():
    ours, theirs = Recurrent(4, 6), nn.LSTM(4, 6, bidirectional=True)
    forwards, backwards = (cell.state_dict() for cell in ours.directions)
    theirs.load_state_dict(forwards | {f"{name}_reverse": w for name, w in backwards.items()})
    inputs = torch.randn(9, 4)
    expected = torch.cat([theirs(sentence)[0] for sentence in inputs.split([3, 1, 5])])
    assert_close(ours(inputs, LENGTHS), expected)


def test_the_character_cnn_is_a_convolution_and_a_maximum():
    cnn, characters = CharacterCNN(7, 4, 5), torch.randint(7, (9,))
    kernel, expected = cnn.filters.weight.view(5, 3, 4).transpose(1, 2), []
    for word in characters.split([3, 1, 5]):
        embedded = cnn.embedding(nn.functional.pad(word, (1, 1), value=cnn.edge))
        expected.append(torch.conv1d(embedded.T, kernel, cnn.filters.bias).amax(1))
    assert_close(cnn(characters.numpy(), LENGTHS), torch.stack(expected))


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    values = Dropout(0.35)(torch.ones(1000, 101))
    assert (values == 0).float().mean().item() == pytest.approx(0.35, abs=0.01)
    assert values.mean().item() == pytest.approx(1, abs=0.01)
