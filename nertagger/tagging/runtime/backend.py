"""The backend for a CPU, and its decoder. They need Numba, and no torch."""

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.storage import Arrays
from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.kernels.chain import Decoded, Decoder, Posterior, SpanArrays, TagTables, mentions_in
from nertagger.kernels.crf import Lattice, factors_of
from nertagger.tagging.backend import MOST_SCORES
from nertagger.tagging.runtime.emitter import Emitter


class CompiledDecoder:
    """The `Decoder` that runs on the Numba kernels."""

    def __init__(self, transitions: Float64Array, temperature: float) -> None:
        self.transitions = transitions
        self.temperature = temperature
        self._tempered = transitions / temperature
        self._factors = factors_of(transitions, temperature)

    def decode(self, emissions: np.ndarray, lengths: Integers) -> Decoded:
        lattice = Lattice(emissions, lengths, self.transitions)
        tags = lattice.viterbi()
        alpha, marginals = lattice.posterior(self.temperature)
        return Decoded(tags, Posterior(alpha, marginals, lengths, self._tempered))

    def mentions(self, emissions: np.ndarray, lengths: Integers, tables: TagTables) -> SpanArrays:
        lattice = Lattice(emissions, lengths, self.transitions)
        tags = lattice.viterbi()
        if found := lattice.entities(tags, tables, self.temperature, self._factors):
            return SpanArrays(tags, *found)
        return mentions_in(self.decode(emissions, lengths), tables)

    def marginals(self, emissions: np.ndarray, lengths: Integers) -> Float64Array:
        lattice = Lattice(emissions, lengths, self.transitions)
        marginals = lattice.marginals(self.temperature, self._factors)
        if marginals is None:
            _, marginals = lattice.posterior(self.temperature)
        return marginals

    def at(self, temperature: float) -> "CompiledDecoder":
        return CompiledDecoder(self.transitions, temperature)


class RuntimeBackend:
    def __init__(self, spec: ModelSpec, weights: Arrays, decoder: Decoder, int8: bool) -> None:
        self.emit = Emitter(spec, weights, int8)
        self.decoder = decoder
        self.int8 = int8
        self.chunk_tokens = min(4096, MOST_SCORES // spec.outputs)
