"""The CRF's algorithms on a CPU, in float64 and without padding. `crf_loops` has the loops."""

import numpy as np

from nertagger.kernels import crf_loops as loops
from nertagger.kernels.arrays import (
    Float64Array,
    Integers,
    longest_first,
    require,
    require_indices,
    require_lengths,
)


class Lattice:
    """The trellis of a batch: every way to tag its sentences. Any score may be minus infinity.

    The axis `token` runs over all the sentences, one after another. Inside, tokens are in time
    order, and that axis is called `slot`.
    """

    def __init__(self, emissions: np.ndarray, lengths: Integers, transitions: Float64Array) -> None:
        """`emissions` are [token, tag], and `transitions` [tag + 2, tag + 2]."""
        if emissions.ndim != 2:
            raise ValueError(f"expected emissions [token, tag], got shape {emissions.shape}")
        self.size = emissions.shape[1]
        self.lengths = lengths
        self.transitions = transitions
        require(transitions, np.float64, self.size + 2, self.size + 2)
        require_lengths(lengths, len(emissions))
        order = longest_first(lengths)
        self.links, self.steps = loops.arrange(lengths.cumsum() - lengths, lengths, order)
        self.tokens = self.links[loops.TOKEN]
        self.emissions = emissions.take(self.tokens, 0).astype(np.float64, copy=False)

    def forward(self, tags: Integers | None) -> Float64Array:
        """Return, for each sentence, the score of `tags` [token] minus the log partition.

        Without tags, the score counts as 0.
        """
        self.tags = None
        scores = np.zeros(len(self.lengths))
        if tags is not None:
            require_indices(tags, self.size, len(self.tokens))
            self.tags = tags[self.tokens]
            loops.score_paths(self.links, self.emissions, self.transitions, self.tags, scores)
        # An impossible path has probability 0 even where no path is possible.
        return np.subtract(scores, self._log_partition(), out=scores, where=scores != -np.inf)

    def backward(self, weights: Float64Array) -> tuple[Float64Array, Float64Array]:
        """Return the gradients of `weights @ forward(tags)`: for emissions, and transitions."""
        require(weights, np.float64, len(self.lengths))
        grad_emissions, grad_transitions = self._expectations(-weights)
        if self.tags is not None:
            loops.count_paths(self.links, weights, self.tags, grad_emissions, grad_transitions)
        return self._to_token_order(grad_emissions), grad_transitions

    def viterbi(self) -> Integers:
        """Return the tags [token] of each sentence's best path."""
        tags = np.empty(len(self.emissions), np.int64)
        loops.viterbi(self.links, self.steps, self.emissions.copy(), self.transitions, tags)
        return tags

    def posterior(self, temperature: float = 1.0) -> tuple[Float64Array, Float64Array]:
        """Return log alpha, up to a constant for each token, and the marginals: [token, tag].

        It divides the lattice's own scores by the temperature, so later calls see them divided.
        """
        self.emissions /= temperature
        self.transitions = self.transitions / temperature
        self._log_partition()
        weights = np.ones(len(self.lengths))
        if self.scaled:
            marginals, _ = self._backward_scaled(weights)
        else:
            marginals, _ = self._expectations(weights)
        alpha = self._to_token_order(self.alpha)
        if self.scaled:
            with np.errstate(divide="ignore"):
                np.log(alpha, out=alpha)
        return alpha, self._to_token_order(marginals)

    def _to_token_order(self, slot_values: Float64Array) -> Float64Array:
        token_values = np.empty(self.emissions.shape)
        token_values[self.tokens] = slot_values[:, : self.size]
        return token_values

    def _log_partition(self) -> Float64Array:
        """Return log Z [sentence], from scaled probabilities if they are exact, else from logs."""
        factors, peak = _exponentiate(self.transitions.reshape(1, -1))
        self.factors = factors.reshape(self.transitions.shape)
        self.alpha, peaks = _exponentiate(self.emissions)
        self.sums = loops.padded(*self.alpha.shape)
        totals = np.zeros(len(self.lengths))
        self.scaled = loops.forward_scaled(*self._scaled_arrays(), totals)
        if self.scaled:
            return totals + np.bincount(self.links[loops.SENTENCE], peaks + peak) + peak
        loops.forward_logs(self.links, self.emissions, self.transitions, self.alpha, totals)
        return totals

    def _expectations(self, weights: Float64Array) -> tuple[Float64Array, Float64Array]:
        """Return the marginals [slot, tag] and the expected transition counts, both weighted."""
        counts = np.zeros(self.transitions.shape)
        if self.scaled:
            marginals, ratios = self._backward_scaled(weights)
            loops.count_scaled(self.links, self.factors, self.alpha, marginals, ratios, counts)
        else:
            marginals = np.zeros(self.sums.shape)
            loops.backward_logs(
                self.links, self.transitions, self.alpha, weights, marginals, counts
            )
        return marginals, counts

    def _backward_scaled(self, weights: Float64Array) -> tuple[Float64Array, Float64Array]:
        marginals = np.zeros(self.sums.shape)
        ratios = np.zeros(self.sums.shape)
        loops.backward_scaled(*self._scaled_arrays(), weights, marginals, ratios)
        return marginals, ratios

    def _scaled_arrays(self) -> tuple[Integers, Integers, Float64Array, Float64Array, Float64Array]:
        return self.links, self.steps, self.factors, self.alpha, self.sums


def _exponentiate(scores: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Return exp(scores - row maximum), and each row's maximum."""
    shifted = np.empty_like(scores)
    peaks = np.empty(len(scores))
    loops.shift(scores, 1.0, shifted, peaks)
    # NumPy's exp is vectorised, and Numba's is not.
    return np.exp(shifted, out=shifted), peaks
