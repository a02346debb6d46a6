"""The probability of a text's words under an HMM."""

from collections.abc import Sequence

from nertagger.chain.decoder import Decoded
from nertagger.chain.posterior import Floats, path_scores
from nertagger.errors import UserError
from nertagger.inference.backends.onnx import OnnxBackend
from nertagger.inference.engine import Engine, Text


def log_likelihoods(engine: Engine, texts: Sequence[Text]) -> list[float]:
    if not engine.spec.config.counted:
        raise UserError("only an HMM gives the likelihood of a text; a CRF takes it as given.")
    if isinstance(engine.backend, OnnxBackend):
        raise UserError(
            "an ONNX export does not give likelihoods. Load the run folder or a bundle."
        )
    decoder = engine.backend.decoder.at(1.0)

    def log_partition(decoded: Decoded) -> Floats:
        """P(words) = P(words, tags) / P(tags given the words), for any possible tags."""
        assert decoded.emissions is not None
        lengths = decoded.posterior.lengths
        tags, posterior, _ = decoder.decode(decoded.emissions, lengths)
        joint = path_scores(decoded.emissions, lengths, decoder.transitions, tags)
        return joint - posterior.log_probabilities(tags)

    totals = [0.0] * len(texts)
    for parts, logs in engine.run(texts, log_partition):
        for part, log in zip(parts, logs.tolist(), strict=True):
            totals[part.owner] += log
    return totals
