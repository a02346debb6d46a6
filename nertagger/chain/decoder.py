"""Viterbi and forward-backward in NumPy, for where Numba is absent or turned off."""

from typing import NamedTuple, Protocol

import numpy as np

from nertagger.chain.posterior import END, START, Floats, Integers, Posterior
from nertagger.chain.search import Moves

# No emission counts as more than this far behind the best, so no possible path underflows at once.
FLOOR = -240.0


class Decoded(NamedTuple):
    tags: Integers  # [token]: each sentence's best path
    posterior: Posterior  # the calibrated distribution over all paths
    emissions: np.ndarray | None  # [token, tag], unless an ONNX graph has kept them to itself


class Decoder(Protocol):
    """The best path is found before the temperature is applied, so it cannot depend on it."""

    transitions: Floats  # [tag + 2, tag + 2]
    temperature: float

    def decode(self, emissions: np.ndarray, lengths: Integers) -> Decoded: ...

    def at(self, temperature: float) -> "Decoder":
        """The same chain at another temperature."""


class NumpyDecoder:
    """Computes what an export's own decoder does, but skips the moves that cannot win."""

    def __init__(self, transitions: Floats, temperature: float) -> None:
        self.transitions, self.temperature = transitions, temperature
        self._moves, self._tempered = (
            Moves.of(transitions[:START, :START]),
            transitions / temperature,
        )
        self._factors = np.exp(self._tempered - self._tempered.max())

    def decode(self, emissions: np.ndarray, lengths: Integers) -> Decoded:
        ends, scores = lengths.cumsum(), emissions.astype(np.float64)
        tags = np.concatenate([self._viterbi(own) for own in np.split(scores, ends[:-1])])

        between, firsts = self._factors[:START, :START], ends - lengths
        logs = (scores - scores.max(1, keepdims=True)) / self.temperature
        weights = np.exp(np.maximum(logs, FLOOR))
        alpha, beta = np.empty_like(weights), np.empty_like(weights)
        alpha[firsts] = _normalised(self._factors[START, :START] * weights[firsts])
        beta[ends - 1] = self._factors[:START, END]
        for step in range(1, lengths.max()):
            tokens = firsts[lengths > step] + step
            alpha[tokens] = _normalised(alpha[tokens - 1] @ between * weights[tokens])
            tokens = ends[lengths > step] - step
            beta[tokens - 1] = _normalised(beta[tokens] * weights[tokens] @ between.T)
        marginals = _normalised(alpha * beta)
        with np.errstate(divide="ignore"):
            posterior = Posterior(np.log(alpha), marginals, lengths, self._tempered)
        return Decoded(tags, posterior, emissions)

    def at(self, temperature: float) -> "NumpyDecoder":
        return NumpyDecoder(self.transitions, temperature)

    def _viterbi(self, emissions: Floats) -> Integers:
        best = emissions.copy()
        best[0] += self.transitions[START, :START]
        for token in range(1, len(best)):
            best[token] += self._moves.best(best[token - 1])
        tags, tag = np.empty(len(best), np.int64), END
        for token in reversed(range(len(best))):
            tags[token] = tag = int((best[token] + self.transitions[:START, tag]).argmax())
        return tags


def _normalised(values: Floats) -> Floats:
    return values / values.sum(1, keepdims=True)
