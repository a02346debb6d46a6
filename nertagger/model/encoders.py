"""Encoders: from each token's inputs to its state in the context of its sentence."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from nertagger.config.models import NeuralConfig
from nertagger.kernels.arrays import Integers
from nertagger.model.device import send


class Encoder(nn.Module):
    """One layer. It is called on inputs [token, feature] and each sentence's length."""

    output_size: int


class Recurrent(Encoder):
    """One cell reads each sentence from its start, and maybe a second from its end."""

    def __init__(
        self, cell: type[nn.RNNBase], input_size: int, hidden_size: int, bidirectional: bool
    ) -> None:
        super().__init__()
        count = 2 if bidirectional else 1
        self.directions = nn.ModuleList(cell(input_size, hidden_size) for _ in range(count))  # type: ignore[call-arg,arg-type]
        self.output_size = count * hidden_size

    def forward(self, inputs: Tensor, lengths: Integers) -> Tensor:
        sentences = list(inputs.split(lengths.tolist()))
        states = [torch.cat(_run_cell(self.directions[0], sentences))]
        if len(self.directions) == 2:
            backwards = _run_cell(self.directions[1], [sentence.flip(0) for sentence in sentences])
            states.append(torch.cat([sentence.flip(0) for sentence in backwards]))
        return torch.cat(states, 1)


def _run_cell(cell: nn.Module, sentences: list[Tensor]) -> list[Tensor]:
    """Return each sentence's states. Padding comes last, so it cannot reach a real token."""
    states, _ = cell(pad_sequence(sentences))
    return [states[: len(sentence), index] for index, sentence in enumerate(sentences)]


# For each value of `model.encoder`: (input_size, hidden_size, bidirectional) -> a layer.
ENCODERS: dict[str, Callable[[int, int, bool], Encoder]] = {
    "lstm": partial(Recurrent, nn.LSTM),
    "gru": partial(Recurrent, nn.GRU),
    "rnn": partial(Recurrent, nn.RNN),
}


def stack(input_size: int, config: NeuralConfig) -> nn.ModuleList:
    """Return the encoder's layers, from the lowest up."""
    make_layer = ENCODERS[config.encoder]
    layers = []
    for _ in range(config.layers):
        layer = make_layer(input_size, config.hidden_size, config.bidirectional)
        layers.append(layer)
        input_size = layer.output_size
    return nn.ModuleList(layers)


def output_size(layers: nn.ModuleList) -> int:
    top = layers[-1]
    assert isinstance(top, Encoder)
    return top.output_size


class LockedDropout(nn.Module):
    """Variational dropout: all tokens of a sentence share one mask."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor, lengths: Integers) -> Tensor:
        if not self.training or not self.rate:
            return values
        keep = values.new_empty(len(lengths), values.shape[1]).uniform_() >= self.rate
        masks = keep.to(values.dtype) / (1 - self.rate)
        sentences = np.arange(len(lengths)).repeat(lengths)
        return values * masks.index_select(0, send(sentences, values))
