"""From emissions to the best tags and the distribution over paths."""

import numpy as np

from nertagger.chain.decoder import Decoded
from nertagger.chain.posterior import Floats, Integers, Posterior
from nertagger.kernels.crf import Lattice


class CompiledDecoder:
    """See `chain.decoder.Decoder`."""

    def __init__(self, transitions: Floats, temperature: float) -> None:
        self.transitions, self.temperature = transitions, temperature
        self._tempered = transitions / temperature

    def decode(self, emissions: np.ndarray, lengths: Integers) -> Decoded:
        lattice = Lattice(emissions, lengths, self.transitions)
        tags = lattice.viterbi()
        alpha, marginals = lattice.posterior(self.temperature)
        return Decoded(tags, Posterior(alpha, marginals, lengths, self._tempered), emissions)

    def at(self, temperature: float) -> "CompiledDecoder":
        return CompiledDecoder(self.transitions, temperature)
