"""The BiLSTM-CRF, flat and nested.

Embeddings, a bidirectional LSTM and a linear layer score each tag for each token, and a CRF chooses
among whole sequences of tags.

    Huang, Xu and Yu (2015), Bidirectional LSTM-CRF Models for Sequence Tagging: the architecture,
        and features that are connected straight to the output.
    Lample et al. (2016), Neural Architectures for Named Entity Recognition: the loss, IOBES tags,
        and an LSTM over each word's characters.
    Ma and Hovy (2016), End-to-end Sequence Labeling via Bi-directional LSTM-CNNs-CRF: a CNN over
        the characters, and dropout before and after the LSTM.

A batch has no padding: the axis `token` runs over its sentences, one after another.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from nertagger.bundle.spec import ModelSpec
from nertagger.config.models import NeuralConfig
from nertagger.crf import reference
from nertagger.crf.kernel import Potentials
from nertagger.crf.layer import CRF, transitions_of
from nertagger.features.batch import Batch
from nertagger.model import encoders, inputs
from nertagger.model.emitter import Emitter
from nertagger.model.encoders import LockedDropout


class BiLSTMEmitter(Emitter):
    def __init__(self, spec: ModelSpec, config: NeuralConfig) -> None:
        super().__init__()
        self.embeddings = inputs.Embeddings(spec, config)  # of the word
        self.readers = inputs.Readers(spec, config)  # of its characters, and of static vectors
        self.transformer = inputs.transformer(spec, config)  # None, unless the config names one
        size = inputs.output_size(self.embeddings, self.readers, self.transformer)
        self.input_dropout = LockedDropout(config.input_dropout)
        self.layers = encoders.stack(size, config)
        self.dropout = LockedDropout(config.dropout)
        self.output = nn.Linear(encoders.output_size(self.layers), spec.outputs)
        # Most tokens are O, the first tag, so the model starts out predicting it.
        self.output.bias.detach()[:: len(spec.tagset)] += 5
        self.window = inputs.window(spec, config)  # Huang's features, unless they are turned off

    def forward(self, batch: Batch) -> Tensor:
        """Return the emissions [token, tag]."""
        parts = self.embeddings(batch) + self.readers(batch)
        if self.transformer is not None:
            parts.append(self.transformer(batch))
        states = self.input_dropout(torch.cat(parts, 1), batch.lengths)
        for layer in self.layers:
            states = self.dropout(layer(states, batch.lengths), batch.lengths)
        emissions = self.output(states)
        return emissions if self.window is None else emissions + self.window(batch)


class CrfTagger(nn.Module):
    """An emitter under a CRF. With `BiLSTMEmitter`, it is the BiLSTM-CRF."""

    temperature: Tensor  # Divides every score before it becomes a confidence.

    def __init__(self, emitter: Emitter, crf: CRF) -> None:
        super().__init__()
        self.emitter = emitter
        self.crf = crf
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, batch: Batch) -> Potentials:
        """Return the emissions and the transitions, as any of the CRF's kernels takes them."""
        emissions = self.emitter(batch)
        rows = np.arange(len(emissions))
        return Potentials(emissions, rows, batch.lengths, transitions_of(self.crf))

    def loss(self, batch: Batch, tags: Tensor) -> Tensor:
        """Return the negative log likelihood of `tags` [token], by the forward algorithm."""
        emissions, lengths, transitions = self._padded_inputs(batch)
        padded = _padded(tags, lengths)
        return -reference.log_likelihood(emissions, lengths, transitions, padded).sum()

    def decode(self, batch: Batch) -> Tensor:
        """Return the best tags [token], by Viterbi."""
        emissions, lengths, transitions = self._padded_inputs(batch)
        paths = reference.viterbi(emissions, lengths, transitions)
        return torch.cat([path[:length] for path, length in zip(paths, lengths, strict=True)])

    def _padded_inputs(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        potentials = self(batch)
        lengths = torch.as_tensor(potentials.lengths, device=potentials.emissions.device)
        return _padded(potentials.emissions, lengths), lengths, self.crf.transition_matrix()


class NestedCrfTagger(CrfTagger):
    """One emitter under several chains, one for each depth of nested entities.

    The chains are independent given the text, and share their transitions. So to the CRF a sentence
    with three chains is three sentences: the axis `token` runs over the batch once for each chain.
    """

    def forward(self, batch: Batch) -> Potentials:
        chains = self.emitter(batch).split(self.crf.num_tags, 1)
        emissions = torch.cat(chains)
        lengths = np.tile(batch.lengths, len(chains))
        return Potentials(emissions, np.arange(len(emissions)), lengths, transitions_of(self.crf))


def _padded(values: Tensor, lengths: Tensor) -> Tensor:
    return pad_sequence(list(values.split(lengths.tolist())), batch_first=True)
