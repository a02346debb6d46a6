"""Viterbi and forward-backward in NumPy, for many tags. This module needs no torch."""

import numpy as np

from nertagger.crf.posterior import END, START, Floats, Integers, Posterior
from nertagger.crf.search import Moves

# No emission counts as more than this far behind the best, so no possible path underflows at once.
FLOOR = -240.0


class Decoder:
    """Computes what an export's own decoder does, but skips the moves that cannot win."""

    def __init__(self, transitions: Floats) -> None:
        self._transitions, self._moves = transitions, Moves.of(transitions[:START, :START])
        self._factors = np.exp(transitions - transitions.max())

    def decode(self, emissions: Floats, lengths: Integers) -> tuple[Integers, Posterior]:
        """From `emissions` [token, tag], whose greatest for each token is 0."""
        ends = lengths.cumsum()
        tags = np.concatenate([self._viterbi(own) for own in np.split(emissions, ends[:-1])])

        between, firsts = self._factors[:START, :START], ends - lengths
        weights = np.exp(np.maximum(emissions, FLOOR))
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
            return tags, Posterior(np.log(alpha), marginals, lengths, self._transitions)

    def _viterbi(self, emissions: Floats) -> Integers:
        best = emissions.copy()
        best[0] += self._transitions[START, :START]
        for token in range(1, len(best)):
            best[token] += self._moves.best(best[token - 1])
        tags, tag = np.empty(len(best), np.int64), END
        for token in reversed(range(len(best))):
            tags[token] = tag = int((best[token] + self._transitions[:START, tag]).argmax())
        return tags


def _normalised(values: Floats) -> Floats:
    return values / values.sum(1, keepdims=True)
