"""Tagging on a CPU from a bundle's weights, without torch.

It computes what `nertagger.model` defines, for every model but one with a transformer inside.
"""

from nertagger.bundle.spec import ModelSpec
from nertagger.config.models import NeuralConfig

_ENCODERS = "lstm", "gru", "rnn"


def covers(spec: ModelSpec) -> bool:
    """Return whether the runtime has every layer of this model. Any other tags through torch."""
    if isinstance(spec.config, NeuralConfig):
        return spec.featurizer.subwords is None and spec.config.encoder in _ENCODERS
    return spec.config.kind in ("feature-crf", "hmm")


def has_int8(spec: ModelSpec) -> bool:
    """Return whether the runtime can also run this model in int8."""
    return covers(spec) and isinstance(spec.config, NeuralConfig) and spec.config.encoder == "lstm"
