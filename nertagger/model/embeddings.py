"""A word's features from its spelling and from static vectors. Each layer gives [word, feature]."""

import numpy as np
import torch
from torch import Tensor, nn

from nertagger.features.batch import Ragged, neighbours
from nertagger.features.lexicon import SETS, members
from nertagger.kernels.arrays import Integers
from nertagger.model.device import send
from nertagger.model.encoders import Recurrent


class CharacterCNN(nn.Module):
    """Filters that slide over a word, and the maximum of each (Ma and Hovy 2016)."""

    def __init__(self, alphabet_size: int, embedding_size: int, filters: int, width: int) -> None:
        super().__init__()
        # Row 0 pads both ends of a word, and character n has row n + 1.
        self.embedding = nn.Embedding(alphabet_size + 1, embedding_size)
        self.filters = nn.Linear(width * embedding_size, filters)
        self.width = width
        self.output_size = filters

    def forward(self, words: Ragged) -> Tensor:
        window = neighbours(words.lengths, self.width)  # [character, offset]
        rows = np.where(window >= 0, words.values[window] + 1, 0)
        embedded = self.embedding(send(rows, self.filters.weight))
        responses = self.filters(embedded.flatten(1)).float()  # [character, filter]
        word_ids = send(np.arange(len(words.lengths)).repeat(words.lengths), responses)
        pooled = responses.new_full((len(words.lengths), self.output_size), -torch.inf)
        index = word_ids.unsqueeze(1).expand_as(responses)
        return pooled.scatter_reduce(0, index, responses, "amax")


class CharacterLSTM(nn.Module):
    """The last states of two LSTMs that read a word from either end (Lample et al. 2016)."""

    def __init__(self, alphabet_size: int, embedding_size: int, output_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(alphabet_size, embedding_size)
        hidden_size = -(-output_size // 2)
        self.recurrent = Recurrent(nn.LSTM, embedding_size, hidden_size, bidirectional=True)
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
        rows = self.table.index_select(0, send(words.values, self.table))
        return means(rows.float(), words.lengths)


class WordSets(StaticVectors):
    """SoftLexicon: the mean vector of each set of words that cover a character, side by side."""

    def __init__(self, rows: int, size: int) -> None:
        super().__init__(rows, size)
        self.output_size = SETS * size

    def forward(self, words: Ragged) -> Tensor:
        rows, groups = members(words, len(self.table))
        vectors = self.table.index_select(0, send(rows[groups.argsort(kind="stable")], self.table))
        sizes = np.bincount(groups, minlength=SETS * len(words.lengths))
        return means(vectors.float(), sizes).view(-1, self.output_size)


def means(values: Tensor, lengths: Integers) -> Tensor:
    """Return the mean of each run of `lengths` rows, and 0 for an empty run."""
    group_ids = send(np.arange(len(lengths)).repeat(lengths), values)
    sums = values.new_zeros(len(lengths), values.shape[1]).index_add_(0, group_ids, values)
    return sums / send(lengths.clip(1), values).unsqueeze(1)
