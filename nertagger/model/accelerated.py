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

# A larger LSTM does better on torch's threads.
_LARGEST_COMPILED = 256


def accelerate(model: CrfTagger, device: torch.device) -> CrfTagger:
    """Move the model to the device, and give it the layers that are fastest there."""
    compiled = device.type == "cpu" and kernels.compiles()
    for module in model.to(device).modules():
        if type(module) is Recurrent:
            cell = module.directions[0]
            small_lstm = isinstance(cell, nn.LSTM) and cell.hidden_size <= _LARGEST_COMPILED
            module.__class__ = CompiledLSTM if compiled and small_lstm else PaddedRecurrent
        elif type(module) is CharacterCNN and compiled:
            module.__class__ = CompiledCharacterCNN
        elif type(module) is BiLSTMEmitter:
            module.output.__class__ = SinglePrecisionLinear
    return model


class CompiledLSTM(Recurrent):
    """It skips padding, and with a `helper` its two directions run at once."""

    helper: Executor | None = None
    bf16 = False

    def forward(self, inputs: Tensor, lengths: Integers) -> Tensor:
        from nertagger.model.autograd import LSTMFunction, Shortcuts

        shortcuts = Shortcuts(self.helper, torch.bfloat16 if self.bf16 else torch.float32)
        return LSTMFunction.apply(inputs, lengths, shortcuts, *self.parameters())


class PaddedRecurrent(Recurrent):
    """It pads and reverses all sentences in one copy, and never waits for a GPU."""

    def forward(self, inputs: Tensor, lengths: Integers) -> Tensor:
        count, longest = len(lengths), int(lengths.max())
        sentence, forwards = np.arange(count).repeat(lengths), positions(lengths)
        times = np.stack([forwards, lengths[sentence] - 1 - forwards])
        slots, outputs = send(times * count + sentence, inputs), []
        for direction, cell in enumerate(self.directions):
            padded = inputs.new_zeros(longest * count, inputs.shape[1])
            padded.index_copy_(0, slots[direction], inputs)
            # Autocast can put cuDNN's cells in fp16, not bf16, and their gradients would underflow.
            with torch.autocast(inputs.device.type, enabled=False):
                states, _ = cell(padded.view(longest, count, -1).float())
            outputs.append(states.flatten(0, 1).index_select(0, slots[direction]))
        return torch.cat(outputs, 1)


class CompiledCharacterCNN(CharacterCNN):
    """It multiplies each distinct character by the filters once, and then only looks up."""

    def forward(self, words: Ragged) -> Tensor:
        from nertagger.model.autograd import CharCNNFunction

        used, rows = np.unique(np.append(words.values + 1, 0), return_inverse=True)
        embedded = self.embedding.weight.index_select(0, torch.from_numpy(used))
        filters = self.filters.weight.unflatten(1, (self.width, -1))
        table = torch.einsum("ce,foe->cof", embedded, filters)
        return CharCNNFunction.apply(table, rows[:-1], words.lengths) + self.filters.bias


class SinglePrecisionLinear(nn.Linear):
    """The emissions stay in float32 while the layers below them run in bf16."""

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            return super().forward(inputs.float())
