"""A CRF's distribution over paths, and decoding it into entities. It needs no Numba.

Read from its end, a path drawn from a CRF is a Markov chain:

    P(tag i at t-1 | tag j at t)  is proportional to  alpha[t-1, i] * transition[i, j]

So alpha and the marginals say everything, whichever kernel made them.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.kernels.search import Moves, Search

Booleans = NDArray[np.bool_]

# The last two rows and columns of a whole transition matrix.
START, END = -2, -1

# A sum of probabilities below this may have lost terms to underflow.
_TINY = 1e-280

# No emission counts as more than this far behind the best, so no possible path underflows at once.
FLOOR = -240.0


class Posterior(NamedTuple):
    """The axis `token` runs over the tokens of all sentences, one sentence after another."""

    alpha: Float64Array  # [token, tag]: logs, up to a constant for each token
    marginals: Float64Array  # [token, tag]
    lengths: Integers  # [sentence]
    transitions: Float64Array  # [tag + 2, tag + 2]

    def segment(self, first: int, tags: Sequence[int]) -> float:
        """The probability that the tokens from `first` on, all in one sentence, have these tags."""
        steps = (self._back(t, j)[i] for t, (i, j) in enumerate(pairwise(tags), first + 1))
        return float(self.marginals[first + len(tags) - 1, tags[-1]] * np.exp(sum(steps)))

    def runs(
        self, firsts: Integers, lasts: Integers, members: Booleans, joins: Booleans
    ) -> Float64Array:
        """[run]: the probability that just the tokens from a first to a last are joined together.

        `joins` [tag, tag] says which moves join two tokens, and `members` [run, tag] which tags a
        run's tokens may have. The sum is over every way to tag the run and its neighbours. Runs
        may overlap, and the work that grows with the square of the tags is done once for a token.
        """
        if not len(firsts):
            return np.zeros(0)
        between = self.transitions[:START, :START]
        factors = np.exp(between - between.max())
        apart = factors * ~joins
        opens = np.zeros(len(self.alpha) + 1, bool)
        opens[0] = opens[self.lengths.cumsum()] = True

        # A row for the move into each token that is in a run or follows one.
        edges = np.bincount(firsts, minlength=len(opens) + 1)
        edges -= np.bincount(lasts + 2, minlength=len(opens) + 1)
        needed = (edges.cumsum()[:-1] > 0) & ~opens
        rows = needed.cumsum() - 1
        before = self.alpha[np.flatnonzero(needed) - 1].astype(np.float64)
        before = np.exp(before - before.max(1, keepdims=True))
        arriving = before @ factors + 1e-300

        tags, real = _listed(members)
        mass, inner = self.marginals[lasts[:, None], tags].astype(np.float64), ~opens[lasts + 1]
        after, which = np.unique(lasts[inner] + 1, return_inverse=True)
        closing = before[rows[after]] * (self.marginals[after] / arriving[rows[after]] @ apart.T)
        mass[inner] = closing[which[:, None], tags[inner]]
        mass *= real

        active, back = np.flatnonzero(lasts > firsts), 0
        while len(active):
            own, row = tags[active], rows[lasts[active] - back, None]
            pairs = own[:, :, None], own[:, None, :]
            moves, shares = factors[pairs] * joins[pairs], mass[active] / arriving[row, own]
            mass[active] = before[row, own] * np.einsum("rij,rj->ri", moves, shares) * real[active]
            back += 1
            active = active[lasts[active] - back > firsts[active]]

        inner = ~opens[firsts]
        starts, which = np.unique(rows[firsts[inner]], return_inverse=True)
        opening = before[starts] @ apart / arriving[starts]
        mass[inner] *= opening[which[:, None], tags[inner]]
        return mass.sum(1).clip(0, 1)

    def log_probabilities(self, tags: Integers) -> Float64Array:
        """[sentence]: of the paths `tags` [token]."""
        ends = self.lengths.cumsum() - 1
        following = np.append(tags[1:], END)
        following[ends] = END
        arriving = self.alpha + self.transitions[:START, following].T
        steps = arriving[np.arange(len(tags)), tags] - np.logaddexp.reduce(arriving, 1)
        return np.add.reduceat(steps, ends + 1 - self.lengths)

    def entropies(self) -> Float64Array:
        """[token]: of its tag, given the next one. A sentence's add up to that of its paths."""
        alpha, between = self.alpha.astype(np.float64), self.transitions[:START, :START]
        before = np.exp(alpha - alpha.max(1, keepdims=True))
        factors, marginals = np.exp(between - between.max()), self.marginals.astype(np.float64)
        # [token, next tag]: the entropy of weights w that sum to z is log z - sum(w log w) / z.
        totals = before @ factors + 1e-300
        weighted = _x_log_x(before) @ factors + before @ _x_log_x(factors)
        entropies = (np.roll(marginals, -1, 0) * (np.log(totals) - weighted / totals)).sum(1)
        lasts = self.lengths.cumsum() - 1
        entropies[lasts] = -_x_log_x(marginals[lasts]).sum(1)
        return entropies.clip(0)

    def best_paths(self, n: int) -> Iterator[list[tuple[list[int], float]]]:
        """Each sentence's `n` likeliest possible paths, with their log probabilities."""
        search, emissions = Search(self.transitions[:START, :START]), self._emissions()
        for sentence in np.split(emissions, self.lengths.cumsum()[:-1]):
            yield search.best_paths(sentence, n)

    def _emissions(self) -> Float64Array:
        """[token, tag]: with the transitions between tags, they sum to a path's log probability."""
        between, alpha = self.transitions[:START, :START], self.alpha.astype(np.float64)
        lasts = self.lengths.cumsum() - 1
        inner = np.delete(np.arange(len(alpha)), lasts)

        # What arrives at each tag from the token before, as a product unless that underflows.
        peaks, top = alpha[inner].max(1, keepdims=True), between.max()
        with np.errstate(invalid="ignore"):
            sums = np.exp(alpha[inner] - peaks) @ np.exp(between - top)
        arriving = np.log(np.fmax(sums, _TINY)) + peaks + top
        doubtful = ~(sums > _TINY) & (alpha[inner + 1] > -np.inf)
        for row in np.flatnonzero(doubtful.any(1)):
            moves = alpha[inner[row], :, None] + between[:, doubtful[row]]
            arriving[row, doubtful[row]] = np.logaddexp.reduce(moves)

        alpha[lasts] = _normalised((alpha[lasts] + self.transitions[:START, END]).T).T
        alpha[inner + 1] -= np.where(arriving > -np.inf, arriving, 0)
        return alpha

    def _back(self, token: int, tag: int) -> Float64Array:
        """[i]: log P(tag i before `token` | `tag` at it)."""
        return _normalised(self.alpha[token - 1] + self.transitions[:START, tag])


def whole_matrix(
    start: np.ndarray, between: np.ndarray, end: np.ndarray, forbidden: Booleans
) -> Float64Array:
    """[tag + 2, tag + 2], as `crf.reference.transition_matrix` lays it out."""
    matrix = np.full(forbidden.shape, -np.inf)
    matrix[START, :START], matrix[:START, :START], matrix[:START, END] = start, between, end
    matrix[forbidden] = -np.inf
    return matrix


def path_scores(
    emissions: np.ndarray, lengths: Integers, transitions: Float64Array, tags: Integers
) -> Float64Array:
    """[sentence]: of the paths `tags` [token]."""
    firsts, previous = lengths.cumsum() - lengths, np.roll(tags, 1)
    previous[firsts] = START
    steps = transitions[previous, tags] + emissions[np.arange(len(tags)), tags]
    return np.add.reduceat(steps, firsts) + transitions[tags[firsts + lengths - 1], END]


def _listed(members: Booleans) -> tuple[Integers, Booleans]:
    """The columns that are true in each row [row, slot], and which slots are not padding."""
    rows, columns = np.divmod(np.flatnonzero(members), members.shape[1])
    counts = np.bincount(rows, minlength=len(members))
    real = np.arange(counts.max()) < counts[:, None]
    listed = np.zeros(real.shape, np.int64)
    listed[real] = columns
    return listed, real


def _x_log_x(values: Float64Array) -> Float64Array:
    return values * np.log(np.where(values > 0, values, 1))


def _normalised(scores: Float64Array) -> Float64Array:
    """Log softmax over axis 0, which leaves scores that are all minus infinity as they are."""
    total = np.logaddexp.reduce(scores)
    return scores - np.where(total > -np.inf, total, 0)


class TagTables(NamedTuple):
    """How tags are read as entities. Tag 0 is O."""

    joins: Booleans  # [tag, tag]: whether two neighbours lie in one entity
    kinds: Integers  # [tag]: equal for the tags of one type


class Decoded(NamedTuple):
    tags: Integers  # [token]: each sentence's best path
    posterior: Posterior  # the calibrated distribution over all paths


class SpanArrays(NamedTuple):
    """The entities on the best paths."""

    tags: Integers  # [token]
    firsts: Integers  # [entity]: its first token
    lasts: Integers
    confidences: Float64Array


class Decoder(Protocol):
    """The best path is found before the temperature is applied, so it cannot depend on it."""

    transitions: Float64Array  # [tag + 2, tag + 2]
    temperature: float

    def decode(self, emissions: np.ndarray, lengths: Integers) -> Decoded: ...

    def mentions(
        self, emissions: np.ndarray, lengths: Integers, reader: TagTables
    ) -> SpanArrays: ...

    def marginals(self, emissions: np.ndarray, lengths: Integers) -> Float64Array:
        """[token, tag]: those of `decode`, for less work."""

    def at(self, temperature: float) -> "Decoder":
        """The same chain at another temperature."""


def entity_edges(tags: Integers, lengths: Integers, joins: Booleans) -> tuple[Integers, Integers]:
    joined = np.zeros(len(tags) + 1, bool)
    joined[1:-1] = joins[tags[:-1], tags[1:]]
    joined[lengths.cumsum()] = False
    inside = tags != 0
    return np.flatnonzero(inside & ~joined[:-1]), np.flatnonzero(inside & ~joined[1:])


def mentions_in(decoded: Decoded, reader: TagTables) -> SpanArrays:
    (tags, posterior), (joins, kinds) = decoded, reader
    firsts, lasts = entity_edges(tags, posterior.lengths, joins)
    members = kinds[tags[firsts], None] == kinds
    return SpanArrays(tags, firsts, lasts, posterior.runs(firsts, lasts, members, joins))


class NumpyDecoder:
    """All sentences take each step together."""

    def __init__(self, transitions: Float64Array, temperature: float) -> None:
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

    def mentions(self, emissions: np.ndarray, lengths: Integers, reader: TagTables) -> SpanArrays:
        return mentions_in(self.decode(emissions, lengths), reader)

    def marginals(self, emissions: np.ndarray, lengths: Integers) -> Float64Array:
        return self._forward_backward(emissions, *_walk(lengths))[1]

    def at(self, temperature: float) -> "NumpyDecoder":
        return NumpyDecoder(self.transitions, temperature)

    def _forward_backward(
        self, emissions: np.ndarray, firsts: Integers, lasts: Integers, steps: list[Integers]
    ) -> tuple[Float64Array, Float64Array]:
        """Alpha, rescaled at each token, and the marginals."""
        scores = emissions.astype(np.float64)
        between = self._factors[:START, :START]
        logs = (scores - scores.max(1, keepdims=True)) / self.temperature
        weights = np.exp(np.maximum(logs, FLOOR)) * (logs > -np.inf)
        alpha, beta = np.empty_like(weights), np.empty_like(weights)
        alpha[firsts] = _summing_to_one(self._factors[START, :START] * weights[firsts])
        for tokens in steps:
            alpha[tokens] = _summing_to_one(alpha[tokens - 1] @ between * weights[tokens])
        beta[lasts] = self._factors[:START, END]
        for tokens in reversed(steps):
            beta[tokens - 1] = _summing_to_one(beta[tokens] * weights[tokens] @ between.T)
        return alpha, _summing_to_one(alpha * beta)

    def _viterbi(
        self, best: Float64Array, firsts: Integers, lasts: Integers, steps: list[Integers]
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


def _summing_to_one(values: Float64Array) -> Float64Array:
    return values / values.sum(1, keepdims=True)
