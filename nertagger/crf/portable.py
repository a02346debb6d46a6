"""The CRF in plain batched torch, for any device: the textbook's algorithms as they are written."""

import numpy as np
import torch
from torch import Tensor

from nertagger.crf.posterior import END, START, Integers
from nertagger.crf.scores import Scores


class PortableKernel:
    """See `kernel.Kernel`. Inside, tensors are padded to [sentence, time, ...]."""

    def __init__(self, scores: Scores) -> None:
        emissions, rows, lengths, transitions = scores
        self.shape, self.device = emissions.shape, emissions.device
        # A loss is a small difference of two sums that can be huge, so it wants float64.
        dtype = torch.float32 if self.device.type == "mps" else torch.float64

        real = np.arange(lengths.max()) < lengths[:, None]
        self.real, self.rows = self._tensor(real), self._tensor(rows)
        self.tokens = tuple(map(self._tensor, real.nonzero()))
        self.last = self._tensor(np.arange(len(lengths))), self._tensor(lengths - 1)
        self.emissions = self._pad(emissions.flatten(0, -2)[self.rows].to(dtype))
        self.transitions = transitions.matrix().to(dtype)
        self.between = self.transitions[:START, :START]

    def forward(self, tags: Integers | None) -> Tensor:
        # alpha[s, t, j] sums over all ways to tag tokens 0..t that end in tag j.
        alpha = [self.transitions[START, :START] + self.emissions[:, 0]]
        for emission in self.emissions.unbind(1)[1:]:
            alpha.append((alpha[-1].unsqueeze(2) + self.between).logsumexp(1) + emission)
        self.alpha = torch.stack(alpha, 1)
        self.ending = self.alpha[self.last] + self.transitions[:START, END]

        self.path = None if tags is None else self._pad(self._tensor(tags))
        if self.path is None:
            return -self.ending.logsumexp(1)
        self.previous = torch.nn.functional.pad(self.path[:, :-1], (1, 0), value=START)
        steps = self.transitions[self.previous, self.path]
        steps += self.emissions.gather(2, self.path.unsqueeze(2)).squeeze(2)
        score = steps.where(self.real, 0).sum(1) + self.transitions[self.path[self.last], END]
        # An impossible path has probability 0 even where no path is possible.
        return score.where(score == -torch.inf, score - self.ending.logsumexp(1))

    def backward(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        weights = weights.to(self.alpha.dtype)
        by_token, by_transition = self._expectations(-weights)
        if self.path is not None:
            steps = weights.unsqueeze(1) * self.real
            by_token.scatter_add_(2, self.path.unsqueeze(2), steps.unsqueeze(2))
            by_transition.index_put_((self.previous, self.path), steps, accumulate=True)
            by_transition[:, END].index_add_(0, self.path[self.last], weights)

        by_emission = by_token.new_zeros(self.shape)
        by_emission.view(-1, self.shape[-1])[self.rows] = by_token[self.tokens]
        return by_emission, by_transition

    def posterior(self) -> tuple[Tensor, Tensor]:
        marginals, _ = self._expectations(torch.ones_like(self.forward(None)))
        return self.alpha[self.tokens], marginals[self.tokens]

    def viterbi(self) -> Tensor:
        # best[t][s, j] is the score of the best way to tag tokens 0..t that ends in tag j.
        best = [self.transitions[START, :START] + self.emissions[:, 0]]
        for emission in self.emissions.unbind(1)[1:]:
            best.append((best[-1].unsqueeze(2) + self.between).amax(1) + emission)

        # Walk back from END, which fills the padding, taking each tag's best predecessor.
        tags = torch.full((len(self.real), len(best) + 1), END, device=self.device)
        for t in reversed(range(len(best))):
            previous = (best[t] + self.transitions[:START, tags[:, t + 1]].T).argmax(1)
            tags[:, t] = previous.where(self.real[:, t], END)
        return tags[self.tokens]

    def _expectations(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Each tag's probability at each token, and each transition's expected count, weighted."""
        marginals, counts = torch.zeros_like(self.alpha), torch.zeros_like(self.transitions)
        marginals[self.last] = _softmax(self.ending) * weights.unsqueeze(1)
        counts[:START, END] = marginals[self.last].sum(0)

        # Each tag hands its probability back to its predecessors, by their share of its alpha.
        # Padding has none to hand back, so it needs no mask.
        for t in reversed(range(1, self.alpha.shape[1])):
            shares = _softmax(self.alpha[:, t - 1].unsqueeze(2) + self.between)
            pairs = shares * marginals[:, t].unsqueeze(1)
            marginals[:, t - 1] += pairs.sum(2)
            counts[:START, :START] += pairs.sum(0)
        counts[START, :START] = marginals[:, 0].sum(0)
        return marginals, counts

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def _pad(self, values: Tensor) -> Tensor:
        padded = values.new_zeros(*self.real.shape, *values.shape[1:])
        padded[self.tokens] = values
        return padded


def _softmax(scores: Tensor) -> Tensor:
    """Softmax over axis 1, with zeros where every score is minus infinity."""
    return scores.softmax(1).masked_fill(scores == -torch.inf, 0)
