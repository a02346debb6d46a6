"""The one place where plain layers are swapped for fast ones.

A fast layer holds the plain one's own weights under the same names, and computes the same thing.
"""

from concurrent.futures import Executor

import numpy as np
import torch
from torch import Tensor, nn

from nertagger import kernels
from nertagger.features.batch import Ragged, positions
from nertagger.kernels.arrays import Integers
from nertagger.model.bilstm_crf import BiLSTMEmitter, CrfTagger
from nertagger.model.device import send
from nertagger.model.embeddings import CharacterCNN
from nertagger.model.encoders import Recurrent

# Above this hidden size, torch's multi-threaded LSTM is faster than the compiled one.
_MAX_COMPILED_HIDDEN_SIZE = 256


def accelerate(model: CrfTagger, device: torch.device) -> CrfTagger:
    """Return the same model, moved to the device, with the layers that are fastest there."""
    compiled = device.type == "cpu" and kernels.compiles()
    for module in model.to(device).modules():
        if type(module) is Recurrent:
            cell = module.directions[0]
            small_lstm = isinstance(cell, nn.LSTM) and cell.hidden_size <= _MAX_COMPILED_HIDDEN_SIZE
            module.__class__ = CompiledLSTM if compiled and small_lstm else PaddedRecurrent
        elif type(module) is CharacterCNN and compiled:
            module.__class__ = CompiledCharacterCNN
        elif type(module) is BiLSTMEmitter:
            module.output.__class__ = SinglePrecisionLinear
    return model


class CompiledLSTM(Recurrent):
    """An LSTM on Numba kernels, without padding. With a `helper`, both directions run at once."""

    helper: Executor | None = None
    bf16 = False

    def forward(self, inputs: Tensor, lengths: Integers) -> Tensor:
        from nertagger.model.autograd import LSTMFunction, LSTMOptions

        options = LSTMOptions(self.helper, torch.bfloat16 if self.bf16 else torch.float32)
        return LSTMFunction.apply(inputs, lengths, options, *self.parameters())


class PaddedRecurrent(Recurrent):
    """torch's own cells, fed by one copy that pads and reverses, with no GPU synchronisation."""

    def forward(self, inputs: Tensor, lengths: Integers) -> Tensor:
        batch_size = len(lengths)
        max_length = int(lengths.max())
        sentence_ids = np.arange(batch_size).repeat(lengths)
        forwards = positions(lengths)
        times = np.stack([forwards, lengths[sentence_ids] - 1 - forwards])
        slots = send(times * batch_size + sentence_ids, inputs)
        outputs = []
        for direction, cell in enumerate(self.directions):
            padded = inputs.new_zeros(max_length * batch_size, inputs.shape[1])
            padded.index_copy_(0, slots[direction], inputs)
            # Autocast can put cuDNN's cells in fp16, not bf16, and their gradients would underflow.
            with torch.autocast(inputs.device.type, enabled=False):
                states, _ = cell(padded.view(max_length, batch_size, -1).float())
            outputs.append(states.flatten(0, 1).index_select(0, slots[direction]))
        return torch.cat(outputs, 1)


class CompiledCharacterCNN(CharacterCNN):
    """A character CNN that multiplies each distinct character by the filters only once."""

    def forward(self, words: Ragged) -> Tensor:
        from nertagger.model.autograd import CharCNNFunction

        used, rows = np.unique(np.append(words.values + 1, 0), return_inverse=True)
        embedded = self.embedding.weight.index_select(0, torch.from_numpy(used))
        filters = self.filters.weight.unflatten(1, (self.width, -1))
        table = torch.einsum("ce,foe->cof", embedded, filters)
        return CharCNNFunction.apply(table, rows[:-1], words.lengths) + self.filters.bias


class SinglePrecisionLinear(nn.Linear):
    """A linear layer that keeps the emissions in float32 under bf16 autocast."""

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            return super().forward(inputs.float())
