"""Pretrained static vectors."""

import numpy as np
import torch
from torch import Tensor, nn

from nertagger.features.batch import Integers, Ragged
from nertagger.features.word_sets import SETS, members
from nertagger.model.device import send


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
    """The mean of each group of rows, and 0 for an empty one."""
    owners = send(np.arange(len(lengths)).repeat(lengths), values)
    sums = values.new_zeros(len(lengths), values.shape[1]).index_add_(0, owners, values)
    return sums / send(lengths.clip(1), values).unsqueeze(1)
