"""From emissions to entities. `NumpyDecoder` serves where Numba is absent or turned off."""

from typing import NamedTuple, Protocol

import numpy as np

from nertagger.chain.posterior import END, START, Booleans, Floats, Integers, Posterior
from nertagger.chain.search import Moves

# No emission counts as more than this far behind the best, so no possible path underflows at once.
FLOOR = -240.0


class Reader(NamedTuple):
    """How tags are read as entities. Tag 0 is O."""

    joins: Booleans  # [tag, tag]: whether two neighbours lie in one entity
    kinds: Integers  # [tag]: equal for the tags of one type


class Decoded(NamedTuple):
    tags: Integers  # [token]: each sentence's best path
    posterior: Posterior  # the calibrated distribution over all paths


class Mentions(NamedTuple):
    """The entities on the best paths."""

    tags: Integers  # [token]
    firsts: Integers  # [entity]: its first token
    lasts: Integers
    confidences: Floats


class Decoder(Protocol):
    """The best path is found before the temperature is applied, so it cannot depend on it."""

    transitions: Floats  # [tag + 2, tag + 2]
    temperature: float

    def decode(self, emissions: np.ndarray, lengths: Integers) -> Decoded: ...

    def mentions(self, emissions: np.ndarray, lengths: Integers, reader: Reader) -> Mentions: ...

    def marginals(self, emissions: np.ndarray, lengths: Integers) -> Floats:
        """[token, tag]: those of `decode`, for less work."""

    def at(self, temperature: float) -> "Decoder":
        """The same chain at another temperature."""


def entity_edges(tags: Integers, lengths: Integers, joins: Booleans) -> tuple[Integers, Integers]:
    joined = np.zeros(len(tags) + 1, bool)
    joined[1:-1] = joins[tags[:-1], tags[1:]]
    joined[lengths.cumsum()] = False
    inside = tags != 0
    return np.flatnonzero(inside & ~joined[:-1]), np.flatnonzero(inside & ~joined[1:])


def mentions_in(decoded: Decoded, reader: Reader) -> Mentions:
    (tags, posterior), (joins, kinds) = decoded, reader
    firsts, lasts = entity_edges(tags, posterior.lengths, joins)
    members = kinds[tags[firsts], None] == kinds
    return Mentions(tags, firsts, lasts, posterior.runs(firsts, lasts, members, joins))


class NumpyDecoder:
    """All sentences take each step together."""

    def __init__(self, transitions: Floats, temperature: float) -> None:
        self.transitions, self.temperature = transitions, temperature
        self._moves = Moves.of(transitions[:START, :START])
        self._tempered = transitions / temperature
        self._factors = np.exp(self._tempered - self._tempered.max())

    def decode(self, emissions: np.ndarray, lengths: Integers) -> Decoded:
        firsts, lasts, steps = _walk(lengths)
        tags = self._viterbi(emissions.astype(np.float64), firsts, lasts, steps)
        alpha, marginals = self._forward_backward(emissions, firsts, lasts, steps)
        with np.errstate(divide="ignore"):
            return Decoded(tags, Posterior(np.log(alpha), marginals, lengths, self._tempered))

    def mentions(self, emissions: np.ndarray, lengths: Integers, reader: Reader) -> Mentions:
        return mentions_in(self.decode(emissions, lengths), reader)

    def marginals(self, emissions: np.ndarray, lengths: Integers) -> Floats:
        return self._forward_backward(emissions, *_walk(lengths))[1]

    def at(self, temperature: float) -> "NumpyDecoder":
        return NumpyDecoder(self.transitions, temperature)

    def _forward_backward(
        self, emissions: np.ndarray, firsts: Integers, lasts: Integers, steps: list[Integers]
    ) -> tuple[Floats, Floats]:
        """Alpha, rescaled at each token, and the marginals."""
        scores = emissions.astype(np.float64)
        between = self._factors[:START, :START]
        logs = (scores - scores.max(1, keepdims=True)) / self.temperature
        weights = np.exp(np.maximum(logs, FLOOR)) * (logs > -np.inf)
        alpha, beta = np.empty_like(weights), np.empty_like(weights)
        alpha[firsts] = _normalised(self._factors[START, :START] * weights[firsts])
        for tokens in steps:
            alpha[tokens] = _normalised(alpha[tokens - 1] @ between * weights[tokens])
        beta[lasts] = self._factors[:START, END]
        for tokens in reversed(steps):
            beta[tokens - 1] = _normalised(beta[tokens] * weights[tokens] @ between.T)
        return alpha, _normalised(alpha * beta)

    def _viterbi(
        self, best: Floats, firsts: Integers, lasts: Integers, steps: list[Integers]
    ) -> Integers:
        """`best` comes in as the emissions, and ends as each tag's best score."""
        best[firsts] += self.transitions[START, :START]
        for tokens in steps:
            best[tokens] += self._moves.best_of_each(best[tokens - 1])
        tags, into = np.empty(len(best), np.int64), self.transitions[:START].T
        tags[lasts] = (best[lasts] + into[END]).argmax(1)
        for tokens in reversed(steps):
            tags[tokens - 1] = (best[tokens - 1] + into[tags[tokens]]).argmax(1)
        return tags


def _walk(lengths: Integers) -> tuple[Integers, Integers, list[Integers]]:
    """Each sentence's first and last token, and for each later step the tokens that take it."""
    firsts = lengths.cumsum() - lengths
    steps = [firsts[lengths > step] + step for step in range(1, lengths.max())]
    return firsts, firsts + lengths - 1, steps


def _normalised(values: Floats) -> Floats:
    return values / values.sum(1, keepdims=True)
