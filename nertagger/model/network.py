"""A whole model: an emitter followed by a chain."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nertagger.bundle.blueprint import Blueprint
from nertagger.bundle.tensors import Arrays
from nertagger.corpus.tagset import allowed_transitions
from nertagger.crf.layer import CRF, transitions_of
from nertagger.crf.scores import Scores
from nertagger.features.batch import Batch
from nertagger.model.emitter import Emitter
from nertagger.model.features import FeatureEmitter
from nertagger.model.hmm import HmmEmitter
from nertagger.model.neural import NeuralEmitter

EMITTERS: dict[str, Callable[[Blueprint, Any], Emitter]] = {
    "neural": NeuralEmitter,
    "feature-crf": FeatureEmitter,
    "hmm": HmmEmitter,
}


class Network(nn.Module):
    temperature: Tensor
    """Divides every score before it becomes a confidence."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        config, tagset = blueprint.config, blueprint.tagset
        self.emitter = EMITTERS[config.kind](blueprint, config)
        constrained = config.constraints and config.chained
        allowed = allowed_transitions(tagset.names, tagset.scheme) if constrained else None
        self.crf = CRF(len(tagset), allowed=allowed)
        # With every transition at zero, the tokens are independent and the CRF is a softmax.
        if config.counted or not config.chained:
            for weight in self.crf.requires_grad_(False).parameters():
                weight.zero_()
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, batch: Batch) -> Scores:
        emissions = self.emitter(batch)
        return Scores(emissions, np.arange(len(emissions)), batch.lengths, transitions_of(self.crf))

    def weights(self) -> Arrays:
        return {name: tensor.numpy(force=True) for name, tensor in self.state_dict().items()}

    def load_weights(self, weights: Arrays, strict: bool = True) -> None:
        tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
        self.load_state_dict(tensors, strict)


def load_network(blueprint: Blueprint, weights: Arrays, device: torch.device) -> Network:
    with torch.random.fork_rng([]):  # Loading a model leaves the caller's random numbers alone.
        network = Network(blueprint)
    network.load_weights(weights)
    return network.to(device).eval()
