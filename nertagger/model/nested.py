"""Nested entities: one emitter scores a chain of tags for each depth, the outermost first.

The chains are independent given the text, and share their transitions. So to the CRF a sentence
with three chains is three sentences, and every kernel serves as it is.
"""

import numpy as np
import torch

from nertagger.crf.layer import transitions_of
from nertagger.crf.potentials import Potentials
from nertagger.features.batch import Batch
from nertagger.model.bilstm_crf import CrfTagger


class NestedCrfTagger(CrfTagger):
    """The axis `token` runs over the whole batch once for each chain."""

    def forward(self, batch: Batch) -> Potentials:
        chains = self.emitter(batch).split(self.crf.num_tags, 1)
        emissions, lengths = torch.cat(chains), np.tile(batch.lengths, len(chains))
        return Potentials(emissions, np.arange(len(emissions)), lengths, transitions_of(self.crf))
