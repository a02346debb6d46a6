"""From emissions to entities, and to the distribution over paths."""

import numpy as np

from nertagger.chain.decoder import Decoded, Mentions, Reader, mentions_in
from nertagger.chain.posterior import Floats, Integers, Posterior
from nertagger.kernels.crf import Lattice, factors_of


class CompiledDecoder:
    """See `chain.decoder.Decoder`."""

    def __init__(self, transitions: Floats, temperature: float) -> None:
        self.transitions, self.temperature = transitions, temperature
        self._tempered, self._factors = (
            transitions / temperature,
            factors_of(transitions, temperature),
        )

    def decode(self, emissions: np.ndarray, lengths: Integers) -> Decoded:
        lattice = Lattice(emissions, lengths, self.transitions)
        tags = lattice.viterbi()
        alpha, marginals = lattice.posterior(self.temperature)
        return Decoded(tags, Posterior(alpha, marginals, lengths, self._tempered))

    def mentions(self, emissions: np.ndarray, lengths: Integers, reader: Reader) -> Mentions:
        lattice = Lattice(emissions, lengths, self.transitions)
        tags = lattice.viterbi()
        if found := lattice.entities(tags, reader, self.temperature, self._factors):
            return Mentions(tags, *found)
        return mentions_in(self.decode(emissions, lengths), reader)

    def marginals(self, emissions: np.ndarray, lengths: Integers) -> Floats:
        lattice = Lattice(emissions, lengths, self.transitions)
        found = lattice.marginals(self.temperature, self._factors)
        return lattice.posterior(self.temperature)[1] if found is None else found

    def at(self, temperature: float) -> "CompiledDecoder":
        return CompiledDecoder(self.transitions, temperature)
