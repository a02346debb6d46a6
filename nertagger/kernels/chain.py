"""A CRF's posterior over tag paths, and decoding it into entities, in plain NumPy.

Read from its end, a path drawn from a CRF is a Markov chain:

    P(tag i at t-1 | tag j at t)  is proportional to  alpha[t-1, i] * transition[i, j]

So alpha and the marginals define the whole distribution, whichever kernel computed them.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.kernels.search import Moves, Search

Booleans = NDArray[np.bool_]

# The last two rows and columns of the full transition matrix.
START, END = -2, -1

# A sum of probabilities below this may have lost terms to underflow.
_TINY = 1e-280

# Emissions are clamped to this far below a token's best, so that exp never turns one into zero.
FLOOR = -240.0


class Posterior(NamedTuple):
    """The distribution over the tag paths of some sentences.

    The axis `token` runs over the tokens of all sentences, one sentence after another.
    """

    alpha: Float64Array  # [token, tag]: logs, up to a constant for each token
    marginals: Float64Array  # [token, tag]
    lengths: Integers  # [sentence]
    transitions: Float64Array  # [tag + 2, tag + 2]

    def segment_probability(self, first: int, tags: Sequence[int]) -> float:
        """Return the probability that the tokens from `first` on, in one sentence, have `tags`."""
        log_steps = sum(
            self._log_backward_step(token, tag)[previous]
            for token, (previous, tag) in enumerate(pairwise(tags), first + 1)
        )
        last = first + len(tags) - 1
        return float(self.marginals[last, tags[-1]] * np.exp(log_steps))

    def span_probabilities(
        self, firsts: Integers, lasts: Integers, members: Booleans, joins: Booleans
    ) -> Float64Array:
        """Return the probability [span] that each span is exactly one entity.

        The sum is over every way to tag the span and its neighbours. Spans may overlap. The work
        that is quadratic in the number of tags is done once for each token.

        Args:
            firsts: [span], each span's first token.
            lasts: [span], its last token.
            members: [span, tag], the tags that its tokens may have.
            joins: [tag, tag], the transitions that keep two tokens in one entity.
        """
        if not len(firsts):
            return np.zeros(0)
        between = self.transitions[:START, :START]
        factors = np.exp(between - between.max())
        boundary_factors = factors * ~joins
        is_start = np.zeros(len(self.alpha) + 1, bool)
        is_start[0] = is_start[self.lengths.cumsum()] = True

        # One row for the transition into each token that is in a span or follows one.
        edges = np.bincount(firsts, minlength=len(is_start) + 1)
        edges -= np.bincount(lasts + 2, minlength=len(is_start) + 1)
        needed = (edges.cumsum()[:-1] > 0) & ~is_start
        rows = needed.cumsum() - 1
        alpha = self.alpha[np.flatnonzero(needed) - 1].astype(np.float64)
        alpha = np.exp(alpha - alpha.max(1, keepdims=True))
        arriving = alpha @ factors + 1e-300

        # The probability of each tag at a span's last token, and that the entity ends there.
        tags, mask = _true_columns(members)
        mass = self.marginals[lasts[:, None], tags].astype(np.float64)
        has_next = ~is_start[lasts + 1]
        following, inverse = np.unique(lasts[has_next] + 1, return_inverse=True)
        shares = self.marginals[following] / arriving[rows[following]]
        closing = alpha[rows[following]] * (shares @ boundary_factors.T)
        mass[has_next] = closing[inverse[:, None], tags[has_next]]
        mass *= mask

        # Carry it back to the first token, along the transitions that stay inside the entity.
        active = np.flatnonzero(lasts > firsts)
        distance = 0
        while len(active):
            span_tags = tags[active]
            row = rows[lasts[active] - distance, None]
            pairs = span_tags[:, :, None], span_tags[:, None, :]
            shares = mass[active] / arriving[row, span_tags]
            carried = np.einsum("rij,rj->ri", factors[pairs] * joins[pairs], shares)
            mass[active] = alpha[row, span_tags] * carried * mask[active]
            distance += 1
            active = active[lasts[active] - distance > firsts[active]]

        # Keep the part in which the entity starts there.
        has_previous = ~is_start[firsts]
        starts, inverse = np.unique(rows[firsts[has_previous]], return_inverse=True)
        opening = alpha[starts] @ boundary_factors / arriving[starts]
        mass[has_previous] *= opening[inverse[:, None], tags[has_previous]]
        return mass.sum(1).clip(0, 1)

    def log_probabilities(self, tags: Integers) -> Float64Array:
        """Return the log probability [sentence] of each sentence's path in `tags` [token]."""
        ends = self.lengths.cumsum() - 1
        following = np.append(tags[1:], END)
        following[ends] = END
        arriving = self.alpha + self.transitions[:START, following].T
        steps = arriving[np.arange(len(tags)), tags] - np.logaddexp.reduce(arriving, 1)
        return np.add.reduceat(steps, ends + 1 - self.lengths)

    def entropies(self) -> Float64Array:
        """Return the entropy [token] of each tag given the next. They sum to the sentence's."""
        alpha = self.alpha.astype(np.float64)
        between = self.transitions[:START, :START]
        weights = np.exp(alpha - alpha.max(1, keepdims=True))
        factors = np.exp(between - between.max())
        marginals = self.marginals.astype(np.float64)
        # [token, next tag]: the entropy of weights w that sum to z is log z - sum(w log w) / z.
        totals = weights @ factors + 1e-300
        weighted = _x_log_x(weights) @ factors + weights @ _x_log_x(factors)
        entropies = (np.roll(marginals, -1, 0) * (np.log(totals) - weighted / totals)).sum(1)
        lasts = self.lengths.cumsum() - 1
        entropies[lasts] = -_x_log_x(marginals[lasts]).sum(1)
        return entropies.clip(0)

    def best_paths(self, n: int) -> Iterator[list[tuple[list[int], float]]]:
        """Yield each sentence's `n` likeliest possible paths, with their log probabilities."""
        search = Search(self.transitions[:START, :START])
        emissions = self._emissions()
        for sentence in np.split(emissions, self.lengths.cumsum()[:-1]):
            yield search.best_paths(sentence, n)

    def _emissions(self) -> Float64Array:
        """Return emissions [token, tag] under which a path's score is its log probability."""
        between = self.transitions[:START, :START]
        alpha = self.alpha.astype(np.float64)
        lasts = self.lengths.cumsum() - 1
        not_last = np.delete(np.arange(len(alpha)), lasts)

        # What arrives at each tag from the token before, as a product unless that underflows.
        peaks = alpha[not_last].max(1, keepdims=True)
        max_transition = between.max()
        with np.errstate(invalid="ignore"):
            sums = np.exp(alpha[not_last] - peaks) @ np.exp(between - max_transition)
        arriving = np.log(np.fmax(sums, _TINY)) + peaks + max_transition
        underflowed = ~(sums > _TINY) & (alpha[not_last + 1] > -np.inf)
        for row in np.flatnonzero(underflowed.any(1)):
            scores = alpha[not_last[row], :, None] + between[:, underflowed[row]]
            arriving[row, underflowed[row]] = np.logaddexp.reduce(scores)

        alpha[lasts] = _log_softmax((alpha[lasts] + self.transitions[:START, END]).T).T
        alpha[not_last + 1] -= np.where(arriving > -np.inf, arriving, 0)
        return alpha

    def _log_backward_step(self, token: int, tag: int) -> Float64Array:
        """Return, for each tag i, log P(i at `token - 1` | `tag` at `token`)."""
        return _log_softmax(self.alpha[token - 1] + self.transitions[:START, tag])


def whole_matrix(
    start: np.ndarray, between: np.ndarray, end: np.ndarray, forbidden: Booleans
) -> Float64Array:
    """Return all transitions [tag + 2, tag + 2], as `crf.reference.transition_matrix` does."""
    matrix = np.full(forbidden.shape, -np.inf)
    matrix[START, :START] = start
    matrix[:START, :START] = between
    matrix[:START, END] = end
    matrix[forbidden] = -np.inf
    return matrix


def path_scores(
    emissions: np.ndarray, lengths: Integers, transitions: Float64Array, tags: Integers
) -> Float64Array:
    """Return the unnormalised score [sentence] of each sentence's path in `tags` [token]."""
    firsts = lengths.cumsum() - lengths
    previous = np.roll(tags, 1)
    previous[firsts] = START
    steps = transitions[previous, tags] + emissions[np.arange(len(tags)), tags]
    return np.add.reduceat(steps, firsts) + transitions[tags[firsts + lengths - 1], END]


class TagTables(NamedTuple):
    """The tagging scheme as arrays, for reading entities off a path. Tag 0 is O."""

    joins: Booleans  # [tag, tag]: whether two neighbours lie in one entity
    kinds: Integers  # [tag]: equal for the tags of one type


class Decoded(NamedTuple):
    tags: Integers  # [token]: each sentence's best path
    posterior: Posterior  # the calibrated distribution over all paths


class TokenSpans(NamedTuple):
    """The entities on the best paths, by their tokens."""

    tags: Integers  # [token]
    firsts: Integers  # [entity]: its first token
    lasts: Integers
    confidences: Float64Array


class Decoder(Protocol):
    """Viterbi and forward-backward over emissions [token, tag] and lengths [sentence].

    The best path is found before the temperature is applied, so it cannot depend on it.
    """

    transitions: Float64Array  # [tag + 2, tag + 2]
    temperature: float

    def decode(self, emissions: np.ndarray, lengths: Integers) -> Decoded:
        """Return the best paths and the posterior."""

    def spans(self, emissions: np.ndarray, lengths: Integers, tables: TagTables) -> TokenSpans:
        """Return the entities on the best paths, with their confidences."""

    def marginals(self, emissions: np.ndarray, lengths: Integers) -> Float64Array:
        """Return only the marginals [token, tag], for less work than `decode`."""

    def at(self, temperature: float) -> "Decoder":
        """Return a decoder with the same transitions and another temperature."""


def entity_edges(tags: Integers, lengths: Integers, joins: Booleans) -> tuple[Integers, Integers]:
    """Return the first and the last token of each entity in `tags` [token]."""
    joined = np.zeros(len(tags) + 1, bool)
    joined[1:-1] = joins[tags[:-1], tags[1:]]
    joined[lengths.cumsum()] = False
    inside = tags != 0
    return np.flatnonzero(inside & ~joined[:-1]), np.flatnonzero(inside & ~joined[1:])


def spans_in(decoded: Decoded, tables: TagTables) -> TokenSpans:
    """Return the entities on the best paths. Each confidence is a span's posterior probability."""
    tags, posterior = decoded
    joins, kinds = tables
    firsts, lasts = entity_edges(tags, posterior.lengths, joins)
    members = kinds[tags[firsts], None] == kinds
    return TokenSpans(
        tags, firsts, lasts, posterior.span_probabilities(firsts, lasts, members, joins)
    )


class NumpyDecoder:
    """The `Decoder` for an install without Numba. Each time step is vectorised over sentences."""

    def __init__(self, transitions: Float64Array, temperature: float) -> None:
        self.transitions = transitions
        self.temperature = temperature
        self._moves = Moves.of(transitions[:START, :START])
        self._tempered = transitions / temperature
        self._factors = np.exp(self._tempered - self._tempered.max())

    def decode(self, emissions: np.ndarray, lengths: Integers) -> Decoded:
        firsts, lasts, steps = _time_steps(lengths)
        tags = self._viterbi(emissions.astype(np.float64), firsts, lasts, steps)
        alpha, marginals = self._forward_backward(emissions, firsts, lasts, steps)
        with np.errstate(divide="ignore"):
            return Decoded(tags, Posterior(np.log(alpha), marginals, lengths, self._tempered))

    def spans(self, emissions: np.ndarray, lengths: Integers, tables: TagTables) -> TokenSpans:
        return spans_in(self.decode(emissions, lengths), tables)

    def marginals(self, emissions: np.ndarray, lengths: Integers) -> Float64Array:
        _, marginals = self._forward_backward(emissions, *_time_steps(lengths))
        return marginals

    def at(self, temperature: float) -> "NumpyDecoder":
        return NumpyDecoder(self.transitions, temperature)

    def _forward_backward(
        self, emissions: np.ndarray, firsts: Integers, lasts: Integers, steps: list[Integers]
    ) -> tuple[Float64Array, Float64Array]:
        """Return alpha, rescaled at each token, and the marginals. Both are [token, tag]."""
        scores = emissions.astype(np.float64)
        between = self._factors[:START, :START]
        logs = (scores - scores.max(1, keepdims=True)) / self.temperature
        weights = np.exp(np.maximum(logs, FLOOR)) * (logs > -np.inf)
        alpha = np.empty_like(weights)
        beta = np.empty_like(weights)
        alpha[firsts] = _normalise(self._factors[START, :START] * weights[firsts])
        for tokens in steps:
            alpha[tokens] = _normalise(alpha[tokens - 1] @ between * weights[tokens])
        beta[lasts] = self._factors[:START, END]
        for tokens in reversed(steps):
            beta[tokens - 1] = _normalise(beta[tokens] * weights[tokens] @ between.T)
        return alpha, _normalise(alpha * beta)

    def _viterbi(
        self, best: Float64Array, firsts: Integers, lasts: Integers, steps: list[Integers]
    ) -> Integers:
        """Return the best tags [token]. `best` holds the emissions, and is overwritten."""
        best[firsts] += self.transitions[START, :START]
        for tokens in steps:
            best[tokens] += self._moves.best_of_each(best[tokens - 1])
        tags = np.empty(len(best), np.int64)
        incoming = self.transitions[:START].T
        tags[lasts] = (best[lasts] + incoming[END]).argmax(1)
        for tokens in reversed(steps):
            tags[tokens - 1] = (best[tokens - 1] + incoming[tags[tokens]]).argmax(1)
        return tags


def _time_steps(lengths: Integers) -> tuple[Integers, Integers, list[Integers]]:
    """Return each sentence's first and last token, and the tokens at each position from 1 on."""
    firsts = lengths.cumsum() - lengths
    steps = [firsts[lengths > step] + step for step in range(1, lengths.max())]
    return firsts, firsts + lengths - 1, steps


def _true_columns(members: Booleans) -> tuple[Integers, Booleans]:
    """Return each row's true columns, padded to [row, slot], and the mask of real slots."""
    rows, columns = np.divmod(np.flatnonzero(members), members.shape[1])
    counts = np.bincount(rows, minlength=len(members))
    mask = np.arange(counts.max()) < counts[:, None]
    padded = np.zeros(mask.shape, np.int64)
    padded[mask] = columns
    return padded, mask


def _x_log_x(values: Float64Array) -> Float64Array:
    return values * np.log(np.where(values > 0, values, 1))


def _log_softmax(scores: Float64Array) -> Float64Array:
    """Return the log softmax over axis 0. Scores that are all minus infinity stay so."""
    total = np.logaddexp.reduce(scores)
    return scores - np.where(total > -np.inf, total, 0)


def _normalise(values: Float64Array) -> Float64Array:
    return values / values.sum(1, keepdims=True)
