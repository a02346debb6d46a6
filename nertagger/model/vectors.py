"""Pretrained static vectors."""

import numpy as np
import torch
from torch import Tensor, nn

from nertagger.features.batch import Integers, Ragged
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


def means(values: Tensor, lengths: Integers) -> Tensor:
    """The mean of each group of rows."""
    owners = send(np.arange(len(lengths)).repeat(lengths), values)
    sums = values.new_zeros(len(lengths), values.shape[1]).index_add_(0, owners, values)
    return sums / send(lengths, values).unsqueeze(1)
