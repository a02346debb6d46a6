"""The CRF for the CPU: hands NumPy views of a batch to the compiled loops in `loops`."""

import numpy as np
import torch
from torch import Tensor

from nertagger.crf import loops
from nertagger.crf.posterior import END, START, Floats, Integers
from nertagger.crf.products import padded
from nertagger.crf.scores import Scores


class CpuKernel:
    """See `kernel.Kernel`. It computes in float64, over real tokens only."""

    def __init__(self, scores: Scores) -> None:
        emissions, rows, self.lengths, transitions = scores
        self.links = np.empty((4, len(rows)), np.int64)
        self.steps = np.empty(self.lengths.max() + 1, np.int64)
        loops.arrange(self.lengths, (-self.lengths).argsort(kind="stable"), self.links, self.steps)

        self.size = emissions.shape[-1]
        self.source, self.rows = _array(emissions), rows[self.links[loops.TOKEN]]
        self.emissions = self.source.reshape(-1, self.size).take(self.rows, 0).astype(np.float64)
        self.transitions = np.empty((self.size + 2, self.size + 2))
        self.transitions[START, :START] = _array(transitions.start)
        self.transitions[:START, :START] = _array(transitions.between)
        self.transitions[:START, END] = _array(transitions.end)
        self.transitions[transitions.forbidden.numpy()] = -np.inf

    def forward(self, tags: Integers | None) -> Tensor:
        self.tags = None if tags is None else tags[self.links[loops.TOKEN]]
        scores = np.zeros(len(self.lengths))
        if self.tags is not None:
            loops.score_paths(self.links, self.emissions, self.transitions, self.tags, scores)
        # An impossible path has probability 0 even where no path is possible.
        np.subtract(scores, self._log_partition(), out=scores, where=scores != -np.inf)
        return torch.from_numpy(scores)

    def backward(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        scales = _array(weights).astype(np.float64)
        by_slot, by_transition = self._expectations(-scales)
        if self.tags is not None:
            loops.count_paths(self.links, scales, self.tags, by_slot, by_transition)
        by_emission = np.zeros(self.source.shape, self.source.dtype)
        by_emission.reshape(-1, self.size)[self.rows] = by_slot[:, : self.size]
        by_transition = by_transition.astype(self.source.dtype)
        return torch.from_numpy(by_emission), torch.from_numpy(by_transition)

    def viterbi(self) -> Tensor:
        tags = np.empty(len(self.emissions), np.int64)
        loops.viterbi(self.links, self.steps, self.emissions.copy(), self.transitions, tags)
        return torch.from_numpy(tags)

    def posterior(self) -> tuple[Tensor, Tensor]:
        self._log_partition()
        marginals, _ = self._expectations(np.ones(len(self.lengths)))
        slots = np.empty_like(self.rows)
        slots[self.links[loops.TOKEN]] = np.arange(len(slots))
        alpha = self.alpha.take(slots, 0)
        if self.scaled:
            with np.errstate(divide="ignore"):
                np.log(alpha, out=alpha)
        return torch.from_numpy(alpha), torch.from_numpy(marginals.take(slots, 0)[:, : self.size])

    def _log_partition(self) -> Floats:
        """Run the forward algorithm: on probabilities where that is exact, else on their logs."""
        factors, peak = _exponentiate(self.transitions.reshape(1, -1))
        self.factors = factors.reshape(self.transitions.shape)
        self.alpha, peaks = _exponentiate(self.emissions)
        self.sums, totals = padded(*self.alpha.shape), np.zeros(len(self.lengths))
        self.scaled = loops.forward_scaled(*self._lattice(), totals)
        if self.scaled:
            return totals + np.bincount(self.links[loops.SENTENCE], peaks + peak) + peak
        loops.forward_logs(self.links, self.emissions, self.transitions, self.alpha, totals)
        return totals

    def _expectations(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each tag's probability in each slot, and each transition's expected count, weighted."""
        results = padded(*self.alpha.shape), np.zeros(self.transitions.shape)
        if self.scaled:
            loops.backward_scaled(*self._lattice(), weights, *results)
        else:
            loops.backward_logs(self.links, self.transitions, self.alpha, weights, *results)
        return results

    def _lattice(self) -> tuple[np.ndarray, ...]:
        return self.links, self.steps, self.factors, self.alpha, self.sums


def _array(tensor: Tensor) -> np.ndarray:
    return (tensor.float() if tensor.itemsize < 4 else tensor).numpy(force=True)


def _exponentiate(scores: Floats) -> tuple[Floats, Floats]:
    """exp(scores - each row's largest), and those largest. NumPy's exp is the vectorised one."""
    shifted, peaks = np.empty_like(scores), np.empty(len(scores))
    loops.shift(scores, shifted, peaks)
    return np.exp(shifted, out=shifted), peaks
