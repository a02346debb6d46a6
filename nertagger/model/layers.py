"""Layers over unpadded sequences: tensors [token, feature], with each sequence's length."""

from concurrent.futures import Executor

import numpy as np
import torch
from torch import Tensor, nn

from nertagger.features.batch import Integers, Ragged, positions
from nertagger.model.device import send

CELLS = {"lstm": nn.LSTM, "gru": nn.GRU, "rnn": nn.RNN}


class Dropout(nn.Module):
    """Locked dropout: all tokens of a sentence lose the same features."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor, lengths: Integers) -> Tensor:
        if not self.training or not self.rate:
            return values
        kept = values.new_empty(len(lengths), values.shape[1]).uniform_() >= self.rate
        masks = kept / (1 - self.rate)
        sentences = np.arange(len(lengths)).repeat(lengths)
        return values * masks.index_select(0, send(sentences, values))


class Recurrent(nn.Module):
    """One recurrent layer, in one direction or both.

    Both is two one-way layers on padded input, the second of which reads each sequence reversed
    within its own length. Padding then always comes last and cannot reach a real token, and torch
    takes its fused path, which is several times as fast as the one for packed sequences.
    """

    def __init__(
        self, input_size: int, hidden_size: int, cell: str = "lstm", both: bool = True
    ) -> None:
        super().__init__()
        self.directions = nn.ModuleList(
            CELLS[cell](input_size, hidden_size) for _ in range(1 + both)
        )
        self.output_size = hidden_size * len(self.directions)
        self.helper: Executor | None = None

    def forward(self, inputs: Tensor, lengths: Integers, forms: Integers | None = None) -> Tensor:
        """With `forms` [token], the inputs are [form, feature]."""
        if self.is_compiled() and not torch.is_grad_enabled():
            from nertagger.model.lstm import infer

            forms = np.arange(len(inputs)) if forms is None else forms
            return infer(inputs, forms, lengths, list(self.parameters()))
        if forms is not None:
            inputs = inputs.index_select(0, send(forms, inputs))
        if self.is_compiled():
            from nertagger.model.lstm import Learn

            return Learn.apply(inputs, lengths, self.helper, *self.parameters())
        return self._padded(inputs, lengths)

    def _padded(self, inputs: Tensor, lengths: Integers) -> Tensor:
        count, longest = len(lengths), int(lengths.max())
        sequence, forwards = np.arange(count).repeat(lengths), positions(lengths)
        times = np.stack([forwards, lengths[sequence] - 1 - forwards])
        outputs = []
        for cell, slots in zip(
            self.directions, send(times * count + sequence, inputs), strict=False
        ):
            padded = inputs.new_zeros(longest * count, inputs.shape[1])
            padded.index_copy_(0, slots, inputs)
            # Autocast can put cuDNN's cells in fp16, not bf16, and their gradients would underflow.
            with torch.autocast(inputs.device.type, enabled=False):
                states, _ = cell(padded.view(longest, count, -1).to(next(cell.parameters())))
            outputs.append(states.flatten(0, 1).index_select(0, slots))
        return torch.cat(outputs, 1)

    def is_compiled(self) -> bool:
        """Whether `lstm.py` runs it. A large layer does better on torch's threads."""
        cell = self.directions[0]
        return (
            isinstance(cell, nn.LSTM) and cell.hidden_size <= 256 and next(cell.parameters()).is_cpu
        )


class CharacterCNN(nn.Module):
    """Filters over each character and its neighbours, then each filter's maximum in a word."""

    def __init__(self, alphabet_size: int, embedding_size: int, filters: int, width: int) -> None:
        super().__init__()
        # Row 0 stands beyond both ends of a word, and character n has row n + 1.
        self.embedding = nn.Embedding(alphabet_size + 1, embedding_size)
        self.filters = nn.Linear(width * embedding_size, filters)
        self.width, self.output_size = width, filters

    def forward(self, words: Ragged) -> Tensor:
        """[word, filter]"""
        table, around = self.embedding.weight, neighbours(words.lengths, self.width)
        rows = np.append(words.values + 1, 0)
        if table.is_cpu:
            from nertagger.model.convolution import Maxima

            used = np.bincount(rows) > 0
            weights = self.filters.weight.unflatten(1, (self.width, -1))
            entries = torch.einsum(
                "ce,foe->cof", table.index_select(0, send(used.nonzero()[0], table)), weights
            )
            return (
                Maxima.apply(entries, (used.cumsum() - 1)[rows][around], words.lengths)
                + self.filters.bias
            )
        embedded = table.index_select(0, send(rows[around].reshape(-1), table))
        responses = self.filters(embedded.view(len(around), -1)).float()
        owners = send(np.arange(len(words.lengths)).repeat(words.lengths), table)
        pooled = responses.new_full((len(words.lengths), self.output_size), -torch.inf)
        return pooled.scatter_reduce(0, owners.unsqueeze(1).expand_as(responses), responses, "amax")


class CharacterLSTM(nn.Module):
    """The last states of two LSTMs that read a word from either end."""

    def __init__(self, alphabet_size: int, embedding_size: int, output_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(alphabet_size, embedding_size)
        self.recurrent = Recurrent(embedding_size, -(-output_size // 2))
        self.output_size = self.recurrent.output_size

    def forward(self, words: Ragged) -> Tensor:
        embedded = self.embedding(send(words.values, self.embedding.weight))
        forwards, backwards = self.recurrent(embedded, words.lengths).chunk(2, 1)
        firsts, lasts = send(np.stack([words.starts, words.starts + words.lengths - 1]), embedded)
        return torch.cat([forwards.index_select(0, lasts), backwards.index_select(0, firsts)], 1)


class StaticVectors(nn.Module):
    """A frozen table. A word's vector is the mean of its rows."""

    table: Tensor

    def __init__(self, rows: int, size: int) -> None:
        super().__init__()
        self.register_buffer("table", torch.zeros(rows, size, dtype=torch.float16))
        self.output_size = size

    def forward(self, words: Ragged) -> Tensor:
        return means(
            self.table.index_select(0, send(words.values, self.table)).float(), words.lengths
        )


def means(values: Tensor, lengths: Integers) -> Tensor:
    """The mean of each group of rows."""
    owners = send(np.arange(len(lengths)).repeat(lengths), values)
    sums = values.new_zeros(len(lengths), values.shape[1]).index_add_(0, owners, values)
    return sums / send(lengths, values).unsqueeze(1)


def neighbours(lengths: Integers, width: int) -> Integers:
    """[item, width]: the items around each one, and -1 beyond the ends of its sequence."""
    places, offsets = positions(lengths)[:, None], np.arange(width) - (width - 1) // 2
    inside = (places >= -offsets) & (places < lengths.repeat(lengths)[:, None] - offsets)
    return np.where(inside, np.arange(len(places))[:, None] + offsets, -1)
