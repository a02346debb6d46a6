"""The hidden Markov model: emissions and transitions are logs of smoothed relative counts."""

import numpy as np
import torch
from torch import Tensor

from nertagger.bundle.spec import ModelSpec
from nertagger.config.models import HmmConfig
from nertagger.crf.layer import CRF
from nertagger.features.attributes import UNKNOWN
from nertagger.features.batch import Batch
from nertagger.kernels.arrays import Integers
from nertagger.kernels.chain import END, START
from nertagger.model.device import send
from nertagger.model.emitter import Emitter


class HmmEmitter(Emitter):
    """A tag emits a known word, or else an unknown one of some shape.

    Words that were seen once show how often each tag emits a new word, and of what shape. The empty
    token is a missing word: summed over all that it could be, its probability is 1.
    """

    words: Tensor  # log P(word | tag)
    shapes: Tensor  # log P(an unknown word of this shape | tag)
    # The counts are saved too, so that more data can be added to them.
    word_counts: Tensor
    shape_counts: Tensor
    move_counts: Tensor  # Of transitions. Row and column 0 are START and END.

    def __init__(self, spec: ModelSpec, config: HmmConfig) -> None:
        super().__init__()
        words, shapes = spec.featurizer.vocabularies.values()
        num_tags = len(spec.tagset)
        self.smoothing = config.smoothing
        self.missing = int(words.number([""])[0])
        self.register_buffer("words", torch.zeros(len(words), num_tags))
        self.register_buffer("word_counts", torch.zeros(len(words), num_tags))
        self.register_buffer("shapes", torch.zeros(len(shapes), num_tags))
        self.register_buffer("shape_counts", torch.zeros(len(shapes), num_tags))
        self.register_buffer("move_counts", torch.zeros(num_tags + 1, num_tags + 1))

    def forward(self, batch: Batch) -> Tensor:
        words, shapes = send(batch.attributes, self.words)
        return self.words[words].where(words.unsqueeze(1) != UNKNOWN, self.shapes[shapes])

    @torch.no_grad()
    def prepare(self, data: Batch, tags: Integers, crf: CRF) -> None:
        """Add the data to the counts, and set the emissions and the CRF's transitions by them."""
        words, shapes = data.attributes
        _count_pairs(self.word_counts, words, tags)
        is_singleton = self.word_counts.sum(1).numpy(force=True)[words] == 1
        _count_pairs(self.shape_counts, shapes[is_singleton], tags[is_singleton])
        # All sentences as one path, with 0 before, between and after them.
        starts = data.lengths.cumsum() - data.lengths
        path = np.append(np.insert(tags + 1, starts, 0), 0)
        _count_pairs(self.move_counts, path[:-1], path[1:])

        self._estimate_emissions()
        self._estimate_transitions(crf)

    def _estimate_emissions(self) -> None:
        counts = torch.cat([self.word_counts, self.shape_counts]) + self.smoothing
        counts[[UNKNOWN, self.missing]] = 0
        log_probs = (counts / counts.sum(0)).log()
        log_probs[[UNKNOWN, self.missing]] = 0
        words, shapes = log_probs.split([len(self.words), len(self.shapes)])
        self.words = words.clone()
        self.shapes = shapes.clone()

    def _estimate_transitions(self, crf: CRF) -> None:
        tags = range(len(self.move_counts) - 1)
        forbidden = crf.forbidden[[START, *tags]][:, [END, *tags]]
        counts = (self.move_counts + self.smoothing).masked_fill(forbidden, 0)
        log_probs = (counts / counts.sum(1, keepdim=True)).log().masked_fill(forbidden, 0)
        crf.start_transitions.copy_(log_probs[0, 1:])
        crf.transitions.copy_(log_probs[1:, 1:])
        crf.end_transitions.copy_(log_probs[1:, 0])


def _count_pairs(counts: Tensor, rows: Integers, columns: Integers) -> None:
    indices = send(rows, counts), send(columns, counts)
    counts.index_put_(indices, counts.new_ones(()), accumulate=True)
