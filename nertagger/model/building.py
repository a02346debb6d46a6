"""Building the model that a spec describes, and moving its weights in and out."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.storage import Arrays
from nertagger.crf.layer import CRF
from nertagger.model.bilstm_crf import BiLSTMEmitter, CrfTagger, NestedCrfTagger
from nertagger.model.emitter import Emitter
from nertagger.model.feature_crf import FeatureEmitter
from nertagger.model.hmm import HmmEmitter

EMITTERS: dict[str, Callable[[ModelSpec, Any], Emitter]] = {
    "neural": BiLSTMEmitter,
    "feature-crf": FeatureEmitter,
    "hmm": HmmEmitter,
}


def build_model(spec: ModelSpec) -> CrfTagger:
    """Return a model with newly initialised weights."""
    emitter = EMITTERS[spec.config.kind](spec, spec.config)
    crf = CRF(len(spec.tagset), allowed=spec.allowed_transitions())
    # With every transition at zero, the tokens are independent and the CRF is a softmax.
    if spec.config.counted or not spec.config.chained:
        for weight in crf.requires_grad_(False).parameters():
            weight.zero_()
    return NestedCrfTagger(emitter, crf) if spec.nested else CrfTagger(emitter, crf)


def load_model(spec: ModelSpec, weights: Arrays) -> CrfTagger:
    """Return a model in eval mode, with its weights in their saved types, not torch's default."""
    with torch.random.fork_rng([]):  # Loading a model leaves the caller's random numbers alone.
        model = build_model(spec)
    model.load_state_dict(as_tensors(weights), assign=True)
    return model.eval()


def as_tensors(weights: Arrays) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in weights.items()}


def weights_of(model: nn.Module) -> Arrays:
    return {name: tensor.numpy(force=True) for name, tensor in model.state_dict().items()}
