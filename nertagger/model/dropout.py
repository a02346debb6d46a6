"""Variational dropout (Gal and Ghahramani 2016)."""

import numpy as np
from torch import Tensor, nn

from nertagger.features.batch import Integers
from nertagger.model.device import send


class LockedDropout(nn.Module):
    """All tokens of a sentence lose the same features."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor, lengths: Integers) -> Tensor:
        if not self.training or not self.rate:
            return values
        kept = values.new_empty(len(lengths), values.shape[1]).uniform_() >= self.rate
        masks = kept.to(values.dtype) / (1 - self.rate)
        sentences = np.arange(len(lengths)).repeat(lengths)
        return values * masks.index_select(0, send(sentences, values))
