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
    move_counts: Tensor  # Row and column 0 are START and END.

    def __init__(self, spec: ModelSpec, config: HmmConfig) -> None:
        super().__init__()
        words, shapes = spec.featurizer.vocabularies.values()
        tags, self.smoothing = len(spec.tagset), config.smoothing
        self.missing = int(words.number([""])[0])
        for name, rows in (("word", len(words)), ("shape", len(shapes))):
            self.register_buffer(f"{name}s", torch.zeros(rows, tags))
            self.register_buffer(f"{name}_counts", torch.zeros(rows, tags))
        self.register_buffer("move_counts", torch.zeros(tags + 1, tags + 1))

    def forward(self, batch: Batch) -> Tensor:
        words, shapes = send(batch.attributes, self.words)
        return self.words[words].where(words.unsqueeze(1) != UNKNOWN, self.shapes[shapes])

    @torch.no_grad()
    def prepare(self, data: Batch, tags: Integers, chain: CRF) -> None:
        words, shapes = data.attributes
        _add(self.word_counts, words, tags)
        once = self.word_counts.sum(1).numpy(force=True)[words] == 1
        _add(self.shape_counts, shapes[once], tags[once])
        path = np.append(np.insert(tags + 1, data.lengths.cumsum() - data.lengths, 0), 0)
        _add(self.move_counts, path[:-1], path[1:])

        emitted = torch.cat([self.word_counts, self.shape_counts]) + self.smoothing
        emitted[[UNKNOWN, self.missing]] = 0
        logs = (emitted / emitted.sum(0)).log()
        logs[[UNKNOWN, self.missing]] = 0
        self.words, self.shapes = (
            part.clone() for part in logs.split([len(self.words), len(self.shapes)])
        )

        size = len(self.move_counts) - 1
        forbidden = chain.forbidden[[START, *range(size)]][:, [END, *range(size)]]
        moves = (self.move_counts + self.smoothing).masked_fill(forbidden, 0)
        logs = (moves / moves.sum(1, keepdim=True)).log().masked_fill(forbidden, 0)
        chain.start_transitions.copy_(logs[0, 1:])
        chain.transitions.copy_(logs[1:, 1:])
        chain.end_transitions.copy_(logs[1:, 0])


def _add(counts: Tensor, rows: Integers, columns: Integers) -> None:
    counts.index_put_((send(rows, counts), send(columns, counts)), counts.new_ones(()), True)
