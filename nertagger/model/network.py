"""A whole model: an emitter followed by a chain."""

import numpy as np
import torch
from torch import Tensor, nn

from nertagger.bundle.blueprint import Blueprint
from nertagger.bundle.tensors import Arrays
from nertagger.corpus.tagset import allowed_transitions
from nertagger.crf.kernel import kernel_for, log_likelihood
from nertagger.crf.layer import CRF, transitions_of
from nertagger.crf.scores import Scores
from nertagger.features.batch import Batch, Integers
from nertagger.model.neural import NeuralEmitter


class Network(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        config, tagset = blueprint.config, blueprint.tagset
        self.emitter = NeuralEmitter(blueprint)
        allowed = allowed_transitions(tagset.names, tagset.scheme) if config.constraints else None
        self.crf = CRF(len(tagset), allowed=allowed)

    def forward(self, batch: Batch, tags: Integers) -> Tensor:
        """The negative log likelihood of `tags` [token], summed over the sentences."""
        return -log_likelihood(self._scores(batch), tags).sum()

    @torch.inference_mode()
    def decode(self, batch: Batch) -> Integers:
        """[token]: the best tags."""
        return kernel_for(self._scores(batch)).viterbi().numpy(force=True)

    def weights(self) -> Arrays:
        return {name: tensor.numpy(force=True) for name, tensor in self.state_dict().items()}

    def load_weights(self, weights: Arrays) -> None:
        self.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})

    def _scores(self, batch: Batch) -> Scores:
        emissions = self.emitter(batch)
        return Scores(emissions, np.arange(len(emissions)), batch.lengths, transitions_of(self.crf))


def load_network(blueprint: Blueprint, weights: Arrays, device: torch.device) -> Network:
    with torch.random.fork_rng([]):  # Loading a model leaves the caller's random numbers alone.
        network = Network(blueprint)
    network.load_weights(weights)
    return network.to(device).eval()
