"""The feature CRF's emitter: a weighted sum of binary features of the surrounding tokens."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nertagger.bundle.spec import ModelSpec
from nertagger.config.models import FeatureConfig
from nertagger.crf.layer import CRF
from nertagger.features.batch import Batch, neighbours
from nertagger.kernels.arrays import Integers
from nertagger.model.device import send
from nertagger.model.emitter import Emitter


class WindowFeatures(nn.Module):
    """A table with a row for each value of each attribute, and in it a weight [offset, tag].

    So a token is looked up once, however many windows it stands in.
    """

    def __init__(self, spec: ModelSpec, window: int) -> None:
        super().__init__()
        attributes = spec.windowed()
        self.rows = spec.featurizer.rows(attributes)
        self.width = 2 * window + 1
        self.sizes = [len(spec.featurizer.vocabularies[name]) for name in attributes]
        self.firsts = np.cumsum([0, *self.sizes[:-1]])
        zeros = torch.zeros(sum(self.sizes), self.width * spec.outputs)
        self.table = nn.EmbeddingBag.from_pretrained(zeros, freeze=False, mode="sum", sparse=True)

    def features(self, batch: Batch) -> Integers:
        """Return each attribute's row of the table: [token, attribute]."""
        return np.add(batch.attributes[self.rows].T, self.firsts, order="C")

    def forward(self, batch: Batch) -> Tensor:
        """Return the emissions [token, tag]."""
        sums = self.table(send(self.features(batch), self.table.weight))
        # Row 0 is for what lies beyond the sentence, and adds nothing.
        sums = functional.pad(sums.view(len(sums) * self.width, -1), (0, 0, 1, 0))
        window = neighbours(batch.lengths, self.width)
        rows = np.where(window >= 0, window * self.width + np.arange(1, self.width + 1), 0)
        scores = sums.index_select(0, send(rows.reshape(-1), sums))
        return scores.view(*rows.shape, -1).sum(1)

    def blocks(self) -> Sequence[Tensor]:
        """Return the weights [value, offset, tag] of each attribute."""
        return self.table.weight.unflatten(1, (self.width, -1)).split(self.sizes)


class FeatureEmitter(Emitter):
    def __init__(self, spec: ModelSpec, config: FeatureConfig) -> None:
        super().__init__()
        self.window = WindowFeatures(spec, config.window)
        self.l2 = config.l2

    def forward(self, batch: Batch) -> Tensor:
        return self.window(batch)

    def prepare(self, data: Batch, tags: Integers, crf: CRF) -> None:
        rows = self.window.features(data).reshape(-1)
        self._train_counts = np.bincount(rows, minlength=sum(self.window.sizes))

    def penalty(self, batch: Batch) -> Tensor:
        """Return the L2 term, split evenly among each feature's uses to keep updates sparse."""
        table = self.window.table
        rows, counts = np.unique(self.window.features(batch), return_counts=True)
        fractions = counts / np.maximum(self._train_counts[rows], counts)
        shares = send(fractions.astype(np.float32), table.weight)
        weights = table(send(rows[:, None], table.weight))
        return self.l2 * (weights.square().sum(1) * shares).sum()
