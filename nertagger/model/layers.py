"""Layers over unpadded sequences: tensors [token, feature], with each sequence's length."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nertagger.features.batch import Integers, ranges


def indices(array: np.ndarray, beside: Tensor) -> Tensor:
    return torch.from_numpy(array).to(beside.device, non_blocking=True)


class Dropout(nn.Module):
    """Dropout from a byte of randomness a value; torch's own costs a CPU more than the LSTM."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return values
        if not values.is_cpu:
            return functional.dropout(values, self.rate)
        words = torch.empty(-(-values.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        dropped = min(round(256 * self.rate), 255)
        kept = words.numpy().view(np.uint8)[: values.numel()] >= dropped
        mask = np.multiply(kept, np.float32(256 / (256 - dropped)))
        return values * torch.from_numpy(mask).view(values.shape)


class Recurrent(nn.Module):
    """One bidirectional LSTM layer.

    It is two one-way layers on padded input, the second of which reads each sequence reversed
    within its own length. Padding then always comes last and cannot reach a real token, and torch
    takes its fused path, which is several times as fast as the one for packed sequences.
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.directions = nn.ModuleList(nn.LSTM(input_size, hidden_size) for _ in range(2))
        self.output_size = 2 * hidden_size

    def forward(self, inputs: Tensor, lengths: Integers) -> Tensor:
        count, longest = len(lengths), int(lengths.max())
        sequence = np.arange(count).repeat(lengths)
        forwards = ranges(np.zeros_like(lengths), lengths)
        backwards = lengths[sequence] - 1 - forwards
        outputs = []
        for cell, time in zip(self.directions, (forwards, backwards), strict=False):
            slots = indices(time * count + sequence, inputs)
            padded = inputs.new_zeros(longest * count, inputs.shape[1]).index_copy_(
                0, slots, inputs
            )
            states, _ = cell(padded.view(longest, count, -1))
            outputs.append(states.flatten(0, 1).index_select(0, slots))
        return torch.cat(outputs, 1)


class CharacterCNN(nn.Module):
    """Filters over each character and its two neighbours, then each filter's maximum in a word."""

    def __init__(self, alphabet_size: int, embedding_size: int, filters: int) -> None:
        super().__init__()
        self.edge = alphabet_size  # Stands beyond both ends of a word.
        self.embedding = nn.Embedding(alphabet_size + 1, embedding_size)
        self.filters = nn.Linear(3 * embedding_size, filters)

    def forward(self, characters: Integers, lengths: Integers) -> Tensor:
        """[word, filter], from the characters of all words, one word after another."""
        ends = lengths.cumsum()
        windows = np.empty((len(characters), 3), np.int64)
        windows[1:, 0], windows[:, 1], windows[:-1, 2] = characters[:-1], characters, characters[1:]
        windows[ends - lengths, 0] = windows[ends - 1, 2] = self.edge
        table = self.embedding.weight
        embedded = table.index_select(0, indices(windows.reshape(-1), table))
        responses = self.filters(embedded.view(len(characters), -1))
        if responses.is_cpu:
            from nertagger.model.pooling import find_maxima

            winners = find_maxima(responses.numpy(force=True), lengths)
            return responses.gather(0, torch.from_numpy(winners))
        every = torch.arange(len(characters), device=table.device)
        return functional.embedding_bag(
            every, responses, indices(ends - lengths, table), mode="max"
        )
