"""The CRF's algorithms on a CPU, in float64 and without padding. `crf_loops` has the loops."""

import numpy as np

from nertagger.kernels import crf_loops as loops
from nertagger.kernels.arrays import (
    Float64Array,
    Integers,
    require,
    require_indices,
    require_lengths,
)
from nertagger.kernels.chain import TagTables
from nertagger.kernels.crf_loops import find_entities


class Lattice:
    """Every way to tag some sentences. Any score may be minus infinity.

    The axis `token` runs over all the sentences, one after another.
    """

    def __init__(self, emissions: np.ndarray, lengths: Integers, transitions: Float64Array) -> None:
        """`emissions` are [token, tag], and `transitions` [tag + 2, tag + 2]."""
        if emissions.ndim != 2:
            raise ValueError(f"expected emissions [token, tag], got shape {emissions.shape}")
        self.size, self.lengths, self.transitions = emissions.shape[1], lengths, transitions
        require(transitions, np.float64, self.size + 2, self.size + 2)
        require_lengths(lengths, len(emissions))
        self.links = np.empty((4, len(emissions)), np.int64)
        order = (-lengths).argsort(kind="stable")
        self.steps = np.empty(lengths.item(order.item(0)) + 1, np.int64)
        loops.arrange(lengths, order, self.links, self.steps)
        self.tokens = self.links[loops.TOKEN]
        self.emissions = emissions.take(self.tokens, 0).astype(np.float64, copy=False)

    def forward(self, tags: Integers | None) -> Float64Array:
        """[sentence]: the score of the path `tags` [token], if any, minus the log partition."""
        self.tags, scores = None, np.zeros(len(self.lengths))
        if tags is not None:
            require_indices(tags, self.size, len(self.tokens))
            self.tags = tags[self.tokens]
            loops.score_paths(self.links, self.emissions, self.transitions, self.tags, scores)
        # An impossible path has probability 0 even where no path is possible.
        return np.subtract(scores, self._log_partition(), out=scores, where=scores != -np.inf)

    def backward(self, weights: Float64Array) -> tuple[Float64Array, Float64Array]:
        """The gradients of `weights @ forward(tags)` by the emissions and by the transitions."""
        require(weights, np.float64, len(self.lengths))
        by_slot, grad_transitions = self._expectations(-weights)
        if self.tags is not None:
            loops.count_paths(self.links, weights, self.tags, by_slot, grad_transitions)
        return self._by_token(by_slot), grad_transitions

    def viterbi(self) -> Integers:
        """[token]: the tags of each sentence's best path."""
        tags = np.empty(len(self.emissions), np.int64)
        loops.viterbi(self.links, self.steps, self.emissions.copy(), self.transitions, tags)
        return tags

    def posterior(self, temperature: float = 1.0) -> tuple[Float64Array, Float64Array]:
        """[token, tag]: log alpha, up to a constant for each token, and the marginals.

        Every score is first divided by the temperature, and stays so.
        """
        self.emissions /= temperature
        self.transitions = self.transitions / temperature
        self._log_partition()
        weights = np.ones(len(self.lengths))
        marginals, _ = (
            self._backward_scaled(weights) if self.scaled else self._expectations(weights)
        )
        alpha = self._by_token(self.alpha)
        if self.scaled:
            with np.errstate(divide="ignore"):
                np.log(alpha, out=alpha)
        return alpha, self._by_token(marginals)

    def entities(
        self, tags: Integers, reader: TagTables, temperature: float, factors: Float64Array
    ) -> tuple[Integers, Integers, Float64Array] | None:
        """The first and last token of each entity in `tags` [token], and its probability.

        `factors` are `factors_of` the transitions at that temperature. The answer is None if the
        scores lie too far apart for probabilities; `posterior` can deal with any.
        """
        require_indices(tags, self.size, len(self.tokens))
        require(reader.joins, np.bool_, self.size, self.size)
        require(reader.kinds, np.int64, self.size)
        if not (weighed := self._forward_backward(temperature, factors)):
            return None
        return find_entities(self.links, factors, self.alpha, self.sums, *weighed, tags, *reader)

    def marginals(self, temperature: float, factors: Float64Array) -> Float64Array | None:
        """[token, tag], or None as for `entities`."""
        weighed = self._forward_backward(temperature, factors)
        return self._by_token(weighed[0]) if weighed else None

    def _forward_backward(
        self, temperature: float, factors: Float64Array
    ) -> tuple[Float64Array, Float64Array] | None:
        require(factors, np.float64, *self.transitions.shape)
        self.factors, (self.alpha, _) = factors, _exponentiate(self.emissions, temperature)
        self.sums, totals = loops.padded(*self.alpha.shape), np.zeros(len(self.lengths))
        if not loops.forward_scaled(*self._arrays(), totals):
            return None
        return self._backward_scaled(np.ones(len(totals)))

    def _by_token(self, by_slot: Float64Array) -> Float64Array:
        by_token = np.empty(self.emissions.shape)
        by_token[self.tokens] = by_slot[:, : self.size]
        return by_token

    def _log_partition(self) -> Float64Array:
        """Run the forward algorithm: on probabilities where that is exact, else on their logs."""
        factors, peak = _exponentiate(self.transitions.reshape(1, -1))
        self.factors = factors.reshape(self.transitions.shape)
        self.alpha, peaks = _exponentiate(self.emissions)
        self.sums, totals = loops.padded(*self.alpha.shape), np.zeros(len(self.lengths))
        self.scaled = loops.forward_scaled(*self._arrays(), totals)
        if self.scaled:
            return totals + np.bincount(self.links[loops.SENTENCE], peaks + peak) + peak
        loops.forward_logs(self.links, self.emissions, self.transitions, self.alpha, totals)
        return totals

    def _expectations(self, weights: Float64Array) -> tuple[Float64Array, Float64Array]:
        """Each tag's probability in each slot, and each transition's expected count, weighted."""
        counts = np.zeros(self.transitions.shape)
        if self.scaled:
            marginals, after = self._backward_scaled(weights)
            loops.count_scaled(self.links, self.factors, self.alpha, marginals, after, counts)
        else:
            marginals = np.zeros(self.sums.shape)
            loops.backward_logs(
                self.links, self.transitions, self.alpha, weights, marginals, counts
            )
        return marginals, counts

    def _backward_scaled(self, weights: Float64Array) -> tuple[Float64Array, Float64Array]:
        marginals, after = np.zeros(self.sums.shape), np.zeros(self.sums.shape)
        loops.backward_scaled(*self._arrays(), weights, marginals, after)
        return marginals, after

    def _arrays(self) -> tuple[Integers, Integers, Float64Array, Float64Array, Float64Array]:
        return self.links, self.steps, self.factors, self.alpha, self.sums


def factors_of(transitions: Float64Array, temperature: float) -> Float64Array:
    return _exponentiate(transitions.reshape(1, -1), temperature)[0].reshape(transitions.shape)


def _exponentiate(
    scores: Float64Array, temperature: float = 1.0
) -> tuple[Float64Array, Float64Array]:
    """exp(scores - each row's largest), and those largest. NumPy's exp is the vectorised one."""
    shifted, peaks = np.empty_like(scores), np.empty(len(scores))
    loops.shift(scores, 1 / temperature, shifted, peaks)
    return np.exp(shifted, out=shifted), peaks
