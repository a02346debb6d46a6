"""N-best decoding: A* search, with Viterbi's scores as an exact heuristic. It needs no Numba."""

import math
from heapq import heappop, heappush, nsmallest
from typing import NamedTuple

import numpy as np

from nertagger.kernels.arrays import Float64Array, Integers

# In BIO and IOBES, a tag that continues an entity can follow only the B and the I of its type.
_NARROW_SOURCES = 2
# Up to this many transitions, trying them all costs less than pruning.
_SMALL_BLOCK = 4096


class Moves(NamedTuple):
    """A transition matrix [source, target], stored without most of its impossible entries.

    The `narrow` targets have few possible sources, and the `wide` ones share a dense block.
    """

    sources: Integers  # [source]
    wide: Integers  # [wide]
    block: Float64Array  # [source, wide]
    narrow: Integers  # [narrow]
    narrow_sources: Integers  # [_NARROW_SOURCES, narrow]
    narrow_scores: Float64Array  # [_NARROW_SOURCES, narrow]
    row_maxima: Float64Array  # [source]: the best score in each row of the block

    @classmethod
    def of(cls, matrix: Float64Array) -> "Moves":
        possible = matrix > -np.inf
        is_wide = possible.sum(0) > _NARROW_SOURCES
        wide, narrow = np.flatnonzero(is_wide), np.flatnonzero(~is_wide)
        sources = np.flatnonzero(possible[:, wide].any(1))
        block = matrix[np.ix_(sources, wide)]
        narrow_sources = np.argsort(~possible[:, narrow], axis=0, kind="stable")[:_NARROW_SOURCES]
        row_maxima = block.max(1, initial=-np.inf)
        narrow_scores = matrix[narrow_sources, narrow]
        return cls(sources, wide, block, narrow, narrow_sources, narrow_scores, row_maxima)

    def best(self, scores: Float64Array) -> Float64Array:
        """Return one Viterbi step [target]: the maximum over sources of score plus transition."""
        best = np.empty(len(scores))
        best[self.narrow] = (scores[self.narrow_sources] + self.narrow_scores).max(0)
        if len(self.wide):
            scores = scores[self.sources]
            best_source = scores.argmax()
            # Prune each source whose best transition loses to the best source's worst.
            threshold = scores[best_source] + self.block[best_source].min()
            candidates = scores + self.row_maxima >= threshold
            candidates[best_source] = True
            sums = self.block[candidates]
            sums += scores[candidates, None]
            best[self.wide] = sums.max(0)
        return best

    def best_of_each(self, scores: Float64Array) -> Float64Array:
        """Return `best` [item, target] for each row of `scores` [item, source]."""
        if self.block.size > _SMALL_BLOCK:
            return np.array(list(map(self.best, scores)))
        # With the items last, NumPy's innermost loops are long.
        scores = scores.T
        best = np.full(scores.shape, -np.inf)
        best[self.narrow] = (scores[self.narrow_sources] + self.narrow_scores[:, :, None]).max(0)
        if len(self.wide):
            best[self.wide] = (scores[self.sources, None] + self.block[:, :, None]).max(0)
        return best.T


class _Detour(NamedTuple):
    """The best path that follows `parent` up to a token, and there takes the tag of this rank."""

    gap: float  # how far it scores below the best path
    order: int  # minus the token, so that of equal paths the one with lower tags comes first
    parent: int
    rank: int


class Search:
    """N-best search under the transitions `between` [tag, tag]."""

    def __init__(self, between: Float64Array) -> None:
        self._between = between
        self._backwards = Moves.of(between.T)

    def best_paths(self, emissions: Float64Array, n: int) -> list[tuple[list[int], float]]:
        """Return the `n` best possible paths through `emissions` [token, tag], with scores.

        Each path found offers its detours: the next choice where it left its parent, and the
        second choice at each later token. That reaches every path once.
        """
        suffix_scores = emissions.copy()
        for token in range(len(suffix_scores) - 2, -1, -1):
            suffix_scores[token] += self._backwards.best(suffix_scores[token + 1])
        best = float(suffix_scores[0].max())
        if not best > -math.inf:
            return []

        choices = _Choices(suffix_scores, self._between)
        found: list[tuple[list[int], float]] = []
        # The best path is its own parent.
        detours = [_Detour(0.0, 0, 0, 0)]
        limit = math.inf
        while detours and len(found) < n:
            gap, order, parent, rank = heappop(detours)
            path: list[int] = []
            parent_gap = 0.0
            if found:
                parent_path, parent_gap = found[parent]
                path = parent_path[:-order]
            # The path whose detour is offered, and its gap.
            origin = parent
            origin_gap = parent_gap
            for token in range(-order, len(suffix_scores)):
                previous = path[-1] if path else None
                tags, gaps = choices.ranked(token, previous, rank + 2)
                path.append(tags[rank])
                next_gap = origin_gap + gaps[rank + 1]
                if next_gap <= limit and next_gap < math.inf:
                    heappush(detours, _Detour(next_gap, -token, origin, rank + 1))
                origin = len(found)
                origin_gap = gap
                rank = 0
            found.append((path, gap))
            if len(detours) > 2 * n:
                detours = nsmallest(n, detours)
                limit = detours[-1].gap
        return [(path, best - gap) for path, gap in found]


class _Choices:
    """A token's tags, given the one before, from the best down. They are ranked on demand."""

    def __init__(self, suffix_scores: Float64Array, between: Float64Array) -> None:
        # `suffix_scores` [token, tag] is the best score from that tag to the sentence's end.
        self._suffix_scores = suffix_scores
        self._between = between
        self._cache: dict[tuple[int, int | None], tuple[list[int], list[float]]] = {}

    def ranked(self, token: int, previous: int | None, count: int) -> tuple[list[int], list[float]]:
        """Return at least `count` tags, and each one's gap to the best: infinity if impossible."""
        cached = self._cache.get((token, previous))
        if cached and len(cached[0]) >= count:
            return cached
        scores = self._suffix_scores[token] + (0.0 if previous is None else self._between[previous])
        tags: list[int] = []
        gaps: list[float] = []
        best = scores.item(scores.argmax())
        # Doubling keeps the work linear in the count.
        for _ in range(2 * count - 2):
            tag = int(scores.argmax())
            tags.append(tag)
            gaps.append(best - scores.item(tag))
            scores[tag] = -math.inf
        self._cache[token, previous] = tags, gaps
        return tags, gaps
