"""A sentence's best paths, by best-first search with Viterbi's scores as an exact heuristic.

This module needs no torch.
"""

import math
from heapq import heappop, heappush, nsmallest
from typing import NamedTuple

import numpy as np

from nertagger.kernels.arrays import Float64Array, Integers

# In BIO and IOBES, a tag that continues an entity can follow only the B and the I of its type.
_FEW = 2
# Up to this many moves, trying them all costs less than picking out those that can win.
_SMALL_BLOCK = 4096


class Moves(NamedTuple):
    """A matrix of scores [source, target], without the bulk of its impossible moves.

    The `narrow` targets have few possible sources, and the `wide` ones share a dense block.
    """

    sources: Integers  # [source]
    wide: Integers  # [wide]
    block: Float64Array  # [source, wide]
    narrow: Integers  # [narrow]
    narrow_sources: Integers  # [few, narrow]
    narrow_scores: Float64Array  # [few, narrow]
    ceilings: Float64Array  # [source]: the best score in each row of the block

    @classmethod
    def of(cls, matrix: Float64Array) -> "Moves":
        possible = matrix > -np.inf
        is_wide = possible.sum(0) > _FEW
        wide, narrow = np.flatnonzero(is_wide), np.flatnonzero(~is_wide)
        sources = np.flatnonzero(possible[:, wide].any(1))
        block = matrix[np.ix_(sources, wide)]
        few = np.argsort(~possible[:, narrow], axis=0, kind="stable")[:_FEW]
        ceilings = block.max(1, initial=-np.inf)
        return cls(sources, wide, block, narrow, few, matrix[few, narrow], ceilings)

    def best(self, scores: Float64Array) -> Float64Array:
        """[target]: the most that a source's score and its move can add up to."""
        best = np.empty(len(scores))
        best[self.narrow] = (scores[self.narrow_sources] + self.narrow_scores).max(0)
        if len(self.wide):
            scores = scores[self.sources]
            leader = scores.argmax()
            # A source whose best move loses to the leader's worst wins no target.
            rivals = scores + self.ceilings >= scores[leader] + self.block[leader].min()
            rivals[leader] = True
            sums = self.block[rivals]
            sums += scores[rivals, None]
            best[self.wide] = sums.max(0)
        return best

    def best_of_each(self, scores: Float64Array) -> Float64Array:
        """`best` for each row of `scores` [item, source]."""
        if self.block.size > _SMALL_BLOCK:
            return np.array(list(map(self.best, scores)))
        # With the items last, NumPy's innermost loops are long.
        scores, best = scores.T, np.full(scores.T.shape, -np.inf)
        best[self.narrow] = (scores[self.narrow_sources] + self.narrow_scores[:, :, None]).max(0)
        if len(self.wide):
            best[self.wide] = (scores[self.sources, None] + self.block[:, :, None]).max(0)
        return best.T


class _Detour(NamedTuple):
    """The best path that follows `parent` up to a token, and there takes the choice of a rank."""

    loss: float  # how far it scores below the best path
    order: int  # minus the token, so that of equal paths the one with lower tags comes first
    parent: int
    rank: int


class Search:
    """Paths score their emissions plus `between` [tag, tag] for each pair of neighbours."""

    def __init__(self, between: Float64Array) -> None:
        self._between, self._backwards = between, Moves.of(between.T)

    def best_paths(self, emissions: Float64Array, n: int) -> list[tuple[list[int], float]]:
        """The `n` best possible paths through `emissions` [token, tag], with their scores.

        Each path found offers its detours: the next choice where it left its parent, and the
        second choice at each later token. That reaches every path once.
        """
        ahead = emissions.copy()
        for token in range(len(ahead) - 2, -1, -1):
            ahead[token] += self._backwards.best(ahead[token + 1])
        best = float(ahead[0].max())
        if not best > -math.inf:
            return []

        choices = _Choices(ahead, self._between)
        found: list[tuple[list[int], float]] = []
        # The best path is its own parent.
        detours, limit = [_Detour(0.0, 0, 0, 0)], math.inf
        while detours and len(found) < n:
            loss, order, parent, rank = heappop(detours)
            path, parent_loss = (found[parent][0][:-order], found[parent][1]) if found else ([], 0)
            # The path whose detour is offered, and its loss.
            origin, base = parent, parent_loss
            for token in range(-order, len(ahead)):
                tags, losses = choices.ranked(token, path[-1] if path else None, rank + 2)
                path.append(tags[rank])
                following = base + losses[rank + 1]
                if following <= limit and following < math.inf:
                    heappush(detours, _Detour(following, -token, origin, rank + 1))
                origin, base, rank = len(found), loss, 0
            found.append((path, loss))
            if len(detours) > 2 * n:
                detours = nsmallest(n, detours)
                limit = detours[-1].loss
        return [(path, best - loss) for path, loss in found]


class _Choices:
    """A token's tags, given the one before, from the best down. They are ranked on demand."""

    def __init__(self, ahead: Float64Array, between: Float64Array) -> None:
        # `ahead` [token, tag] is the best score of the rest of the sentence, from that tag on.
        self._ahead, self._between = ahead, between
        self._known: dict[tuple[int, int | None], tuple[list[int], list[float]]] = {}

    def ranked(self, token: int, previous: int | None, count: int) -> tuple[list[int], list[float]]:
        """At least `count` tags, and what each loses to the first: infinity if it is impossible."""
        known = self._known.get((token, previous))
        if known and len(known[0]) >= count:
            return known
        scores = self._ahead[token] + (0.0 if previous is None else self._between[previous])
        tags: list[int] = []
        losses: list[float] = []
        best = scores.item(scores.argmax())
        # Doubling keeps the work linear in the count.
        for _ in range(2 * count - 2):
            tag = int(scores.argmax())
            tags.append(tag)
            losses.append(best - scores.item(tag))
            scores[tag] = -math.inf
        self._known[token, previous] = tags, losses
        return tags, losses
