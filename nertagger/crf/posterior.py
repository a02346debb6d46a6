"""Questions about a CRF's distribution over paths, answered from one forward-backward pass.

Read from its end, a path drawn from a CRF is a Markov chain:

    P(tag i at t-1 | tag j at t)  is proportional to  alpha[t-1, i] * transition[i, j]

So alpha and the marginals say everything, whichever kernel made them. This module needs no torch.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Booleans = NDArray[np.bool_]

# The last two rows and columns of a whole transition matrix.
START, END = -2, -1


class Posterior(NamedTuple):
    """The axis `token` runs over the tokens of all sentences, one sentence after another."""

    alpha: Floats  # [token, tag]: logs, up to a constant for each token
    marginals: Floats  # [token, tag]
    lengths: Integers  # [sentence]
    transitions: Floats  # [tag + 2, tag + 2]

    def segment(self, first: int, tags: Sequence[int]) -> float:
        """The probability that the tokens from `first` on, all in one sentence, have these tags."""
        steps = (self._back(t)[pair] for t, pair in enumerate(pairwise(tags), first + 1))
        return float(self.marginals[first + len(tags) - 1, tags[-1]] * np.exp(sum(steps)))

    def runs(self, firsts: Integers, lasts: Integers, members: Booleans, joins: Booleans) -> Floats:
        """[run]: the probability that just the tokens from a first to a last are joined together.

        `joins` [tag, tag] says which moves join two tokens, and `members` [run, tag] which tags a
        run's last token may have. The sum is over every way to tag the run and its neighbours.
        """
        between = self.transitions[:START, :START]
        factors = np.exp(between - between.max())
        opens = np.zeros(len(self.alpha) + 1, bool)
        opens[0] = opens[self.lengths.cumsum()] = True

        def hand_back(mass: Floats, tokens: Integers, moves: Booleans) -> Floats:
            before = self.alpha[tokens - 1].astype(np.float64)
            before = np.exp(before - before.max(1, keepdims=True))
            return before * (mass / (before @ factors + 1e-300) @ (factors * moves).T)

        mass, inner = self.marginals[lasts].astype(np.float64), ~opens[lasts + 1]
        mass[inner] = hand_back(self.marginals[lasts[inner] + 1], lasts[inner] + 1, ~joins)
        mass *= members
        active, back = np.flatnonzero(lasts > firsts), 0
        while len(active):
            mass[active] = hand_back(mass[active], lasts[active] - back, joins)
            back += 1
            active = active[lasts[active] - back > firsts[active]]
        inner = ~opens[firsts]
        mass[inner] = hand_back(mass[inner], firsts[inner], ~joins)
        return mass.sum(1).clip(0, 1)

    def best_paths(self, n: int) -> Iterator[list[tuple[list[int], float]]]:
        """Each sentence's `n` likeliest possible paths, with their log probabilities."""
        for first, stop in pairwise([0, *self.lengths.cumsum().tolist()]):
            # Viterbi from the end, keeping for each tag its n best continuations [tag, rank].
            best = _normalised(self.alpha[stop - 1] + self.transitions[:START, END])[:, None]
            pointers = []
            for token in range(stop - 1, first, -1):
                scores = (self._back(token)[:, :, None] + best).reshape(len(best), -1)
                order = np.argsort(-scores, kind="stable")[:, :n]
                pointers.append(np.divmod(order, best.shape[1]))
                best = np.take_along_axis(scores, order, 1)

            order = np.argsort(-best, None, "stable")[:n]
            order = order[best.flat[order] > -np.inf]
            tags, ranks = np.divmod(order, best.shape[1])
            paths = [tags]
            for next_tags, next_ranks in reversed(pointers):
                tags, ranks = next_tags[tags, ranks], next_ranks[tags, ranks]
                paths.append(tags)
            yield list(zip(np.stack(paths, 1).tolist(), best.flat[order].tolist(), strict=True))

    def _back(self, token: int) -> Floats:
        """[i, j]: log P(tag i before `token` | tag j at it)."""
        return _normalised(self.alpha[token - 1][:, None] + self.transitions[:START, :START])


def _normalised(scores: Floats) -> Floats:
    """Log softmax over axis 0, which leaves scores that are all minus infinity as they are."""
    total = np.logaddexp.reduce(scores)
    return scores - np.where(total > -np.inf, total, 0)
