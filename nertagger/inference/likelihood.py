"""The probability of a text's words under an HMM."""

import numpy as np

from nertagger.chain.posterior import Floats, Integers, path_scores
from nertagger.errors import UserError
from nertagger.inference.backends.onnx import OnnxBackend
from nertagger.inference.chunks import Texts
from nertagger.inference.engine import Engine
from nertagger.text.split import Split


def log_likelihoods(engine: Engine, texts: Texts) -> list[float]:
    if not engine.spec.config.counted:
        raise UserError("only an HMM gives the likelihood of a text; a CRF takes it as given.")
    if isinstance(engine.backend, OnnxBackend):
        raise UserError(
            "an ONNX export does not give likelihoods. Load the run folder or a bundle."
        )
    decoder = engine.backend.decoder.at(1.0)

    def log_partition(split: Split, emissions: np.ndarray) -> tuple[Integers, Floats]:
        """P(words) = P(words, tags) / P(tags given the words), for any possible tags."""
        tags, posterior = decoder.decode(emissions, split.lengths)
        joint = path_scores(emissions, split.lengths, decoder.transitions, tags)
        return split.owners, joint - posterior.log_probabilities(tags)

    totals = np.zeros(len(texts.contents))
    for owners, logs in engine.run(texts, log_partition, revised=False):
        np.add.at(totals, owners, logs)
    return totals.tolist()
