"""The CRF kernel for any device: the algorithms of `reference`, and their backward pass."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nertagger.crf import reference
from nertagger.crf.kernel import Potentials
from nertagger.kernels.arrays import Integers
from nertagger.kernels.chain import END, START


class PortableKernel:
    """A `Kernel` in plain torch. Inside, tensors are padded to [sentence, time, ...]."""

    def __init__(self, potentials: Potentials) -> None:
        emissions, rows, lengths, transitions = potentials
        self.shape = emissions.shape
        self.device = emissions.device
        # A loss is a small difference of two sums that can be huge, so it wants float64.
        dtype = torch.float32 if self.device.type == "mps" else torch.float64

        mask = np.arange(lengths.max()) < lengths[:, None]
        self.mask = self._tensor(mask)
        self.rows = self._tensor(rows)
        self.lengths = self._tensor(lengths)
        self.tokens = tuple(map(self._tensor, mask.nonzero()))
        self.emissions = self._pad(emissions.flatten(0, -2)[self.rows].to(dtype))
        self.transitions = transitions.matrix().to(dtype)

    def forward(self, tags: Integers | None) -> Tensor:
        self.alpha = reference.forward_algorithm(self.emissions, self.transitions)
        log_partition = reference.log_partition(self.alpha, self.lengths, self.transitions)
        self.path = None if tags is None else self._pad(self._tensor(tags))
        if self.path is None:
            return -log_partition
        score = reference.path_score(self.emissions, self.lengths, self.transitions, self.path)
        # An impossible path has probability 0 even where no path is possible.
        return score.where(score == -torch.inf, score - log_partition)

    def backward(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradients without autograd, which would keep [tag, tag] for every token."""
        weights = weights.to(self.alpha.dtype)
        grad_padded, grad_transitions = self._expectations(-weights)
        if self.path is not None:
            steps = weights.unsqueeze(1) * self.mask
            previous = functional.pad(self.path[:, :-1], (1, 0), value=START)
            grad_padded.scatter_add_(2, self.path.unsqueeze(2), steps.unsqueeze(2))
            grad_transitions.index_put_((previous, self.path), steps, accumulate=True)
            last_tags = reference.last(self.path, self.lengths)
            grad_transitions[:, END].index_add_(0, last_tags, weights)

        grad_emissions = grad_padded.new_zeros(self.shape)
        grad_emissions.view(-1, self.shape[-1])[self.rows] = grad_padded[self.tokens]
        return grad_emissions, grad_transitions

    def posterior(self) -> tuple[Tensor, Tensor]:
        marginals, _ = self._expectations(torch.ones_like(self.forward(None)))
        return self.alpha[self.tokens], marginals[self.tokens]

    def viterbi(self) -> Tensor:
        return reference.viterbi(self.emissions, self.lengths, self.transitions)[self.tokens]

    def _expectations(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the marginals and the expected transition counts, weighted by sentence."""
        marginals = torch.zeros_like(self.alpha)
        counts = torch.zeros_like(self.transitions)
        ending = reference.last(self.alpha, self.lengths) + self.transitions[:START, END]
        closing = _softmax(ending) * weights.unsqueeze(1)
        marginals[torch.arange(len(closing), device=self.device), self.lengths - 1] = closing
        counts[:START, END] = closing.sum(0)

        # Each tag shares its probability among its predecessors, by their part in its alpha.
        # Padding has no probability, so it needs no mask.
        for t in reversed(range(1, self.alpha.shape[1])):
            shares = _softmax(self.alpha[:, t - 1].unsqueeze(2) + self.transitions[:START, :START])
            pairs = shares * marginals[:, t].unsqueeze(1)
            marginals[:, t - 1] += pairs.sum(2)
            counts[:START, :START] += pairs.sum(0)
        counts[START, :START] = marginals[:, 0].sum(0)
        return marginals, counts

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def _pad(self, values: Tensor) -> Tensor:
        padded = values.new_zeros(*self.mask.shape, *values.shape[1:])
        padded[self.tokens] = values
        return padded


def _softmax(scores: Tensor) -> Tensor:
    """Return the softmax over axis 1, with zeros where every score is minus infinity."""
    return scores.softmax(1).masked_fill(scores == -torch.inf, 0)
