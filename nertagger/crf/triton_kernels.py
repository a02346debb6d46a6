"""The GPU kernel's Triton programs. One instance walks one sentence, with the moves in registers.

Sentence s has the tokens from `bounds[s]` to `bounds[s + 1]`. `rows` [token] gives each token's row
of the emissions, and `path` [token] its tag, or -1 throughout where there is no path to score.
Vectors are padded from `size` tags to BLOCK with impossible ones. Scores are logs, and arrays of
them are contiguous and all float32 or all float64, unless marked.

Loops use `while`, as Triton 3.6's interpreter cannot take a `range` of loaded bounds in NumPy 2.4.
"""

from collections.abc import Callable
from inspect import signature
from typing import Any

import triton
import triton.language as tl

IMPOSSIBLE = tl.constexpr(float("-inf"))


def program(function: Callable[..., None]) -> Any:
    """`triton.jit`, without a fresh compilation for each alignment of an address or an integer."""
    variables = [name for name in signature(function).parameters if name != "BLOCK"]
    return triton.jit(function, do_not_specialize=variables)


@program
def forward(
    bounds: tl.tensor,
    rows: tl.tensor,
    path: tl.tensor,
    emissions: tl.tensor,
    starts: tl.tensor,
    moves: tl.tensor,
    ends: tl.tensor,
    forbidden: tl.tensor,
    alphas: tl.tensor,  # out [token, tag]: log alpha, less its largest at that token
    onward: tl.tensor,  # out [tag, tag + 1]: each tag's moves to every tag and to END
    results: tl.tensor,  # out, float64 [sentence]: the path's score minus the log partition
    size: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    sentence, tags = tl.program_id(0), tl.arange(0, BLOCK)
    first, stop, real = tl.load(bounds + sentence), tl.load(bounds + sentence + 1), tags < size
    arriving, between, end = _transitions(starts, moves, ends, forbidden, tags, size)
    if sentence == 0:
        # `backward` reads this copy, so the parameters may change before it runs.
        leaving = onward + tags * (size + 1)
        tl.store(leaving[:, None] + tags[None, :], between, real[:, None] & real[None, :])
        tl.store(leaving + size, end, real)

    # alpha[j] sums over all ways to tag the tokens so far that end in tag j. A loss is a small
    # difference of two sums that can be huge, so alpha's bulk moves to a total in float64.
    alpha, total, token = arriving, tl.full((), 0, tl.float64), first
    while token < stop:
        emission = tl.load(emissions + tl.load(rows + token) * size + tags, real, IMPOSSIBLE)
        peak = _peak(arriving + emission)
        alpha = arriving + (emission - peak)  # In this order a large emission cancels exactly.
        total += peak.to(tl.float64)
        tl.store(alphas + token * size + tags, alpha, real)
        arriving = _logsumexp(alpha[:, None] + between)
        token += 1
    total += _logsumexp(alpha + end).to(tl.float64)

    # The path's steps are independent of each other, so they are scored BLOCK at a time.
    steps, token = tl.full((BLOCK,), 0, tl.float64), first
    while token < stop:
        tokens = token + tl.arange(0, BLOCK)
        tag = tl.load(path + tokens, tokens < stop, -1)
        on = tag >= 0
        opens, goes_on, closes = on & (tokens == first), tokens > first, on & (tokens == stop - 1)
        before = tl.load(path + tokens - 1, on & goes_on, 0)
        steps += tl.load(emissions + tl.load(rows + tokens, on, 0) * size + tag, on, 0)
        steps += _moves(starts + tag, forbidden, size, tag, size, opens, 0)
        steps += _moves(moves + before * size + tag, forbidden, before, tag, size, on & goes_on, 0)
        steps += _moves(ends + tag, forbidden, tag, size + 1, size, closes, 0)
        token += BLOCK
    score = tl.sum(steps, 0)
    # An impossible path has probability 0 even where no path is possible.
    tl.store(results + sentence, tl.where(score == IMPOSSIBLE, score, score - total))


@program
def backward(
    bounds: tl.tensor,
    rows: tl.tensor,
    path: tl.tensor,
    alphas: tl.tensor,
    onward: tl.tensor,
    weights: tl.tensor,  # float64 [sentence]
    grad_emissions: tl.tensor,  # out, zeroed, shaped like the emissions
    grad_transitions: tl.tensor,  # out, zeroed [sentence, tag + 2, tag + 2]
    size: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Write what the path uses minus what a drawn path is expected to use, times the weight."""
    sentence, tags = tl.program_id(0), tl.arange(0, BLOCK)
    first, stop, real = tl.load(bounds + sentence), tl.load(bounds + sentence + 1), tags < size
    leaving, real_pairs = onward + tags * (size + 1), real[:, None] & real[None, :]
    between = tl.load(leaving[:, None] + tags[None, :], real_pairs, IMPOSSIBLE)
    weight = tl.load(weights + sentence).to(between.dtype)
    matrix = grad_transitions + sentence.to(tl.int64) * (size + 2) * (size + 2)

    token = stop - 1
    tag = tl.load(path + token).to(tl.int32)
    alpha = tl.load(alphas + token * size + tags, real, IMPOSSIBLE)
    ending = alpha + tl.load(leaving + size, real, IMPOSSIBLE)
    marginals = _normalised(tl.exp(ending - _peak(ending)))
    tl.store(matrix + tags * (size + 2) + size + 1, weight * _surplus(tags == tag, marginals), real)

    # Each tag hands its probability back to its predecessors, by their share of its alpha.
    counts = tl.full((BLOCK, BLOCK), 0, between.dtype)
    while token > first:
        row = grad_emissions + tl.load(rows + token) * size
        tl.store(row + tags, weight * _surplus(tags == tag, marginals), real)
        token -= 1
        before = tl.load(path + token).to(tl.int32)
        scores = tl.load(alphas + token * size + tags, real, IMPOSSIBLE)[:, None] + between
        shares = tl.exp(scores - _peak(scores)[None, :])
        pairs = shares * (marginals / _divisor(shares))[None, :]
        counts += _surplus((tags[:, None] == before) & (tags[None, :] == tag), pairs)
        # These sum to 1 already, but for rounding, which would build up over a long sentence.
        marginals, tag = _normalised(tl.sum(pairs, 1)), before

    opening = weight * _surplus(tags == tag, marginals)
    tl.store(grad_emissions + tl.load(rows + first) * size + tags, opening, real)
    tl.store(matrix + size * (size + 2) + tags, opening, real)
    tl.store(matrix + tags[:, None] * (size + 2) + tags[None, :], weight * counts, real_pairs)


@program
def viterbi(
    bounds: tl.tensor,
    rows: tl.tensor,
    path: tl.tensor,  # out
    emissions: tl.tensor,
    starts: tl.tensor,
    moves: tl.tensor,
    ends: tl.tensor,
    forbidden: tl.tensor,
    bests: tl.tensor,  # scratch [token, tag]
    size: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    sentence, tags = tl.program_id(0), tl.arange(0, BLOCK)
    first, stop, real = tl.load(bounds + sentence), tl.load(bounds + sentence + 1), tags < size
    arriving, between, leaving = _transitions(starts, moves, ends, forbidden, tags, size)

    # best[j] is the score of the best way to tag the tokens so far that ends in tag j, less the
    # largest of them, which keeps a long sentence precise.
    token = first
    while token < stop:
        emission = tl.load(emissions + tl.load(rows + token) * size + tags, real, IMPOSSIBLE)
        best = arriving + emission
        best -= _peak(best)
        tl.store(bests + token * size + tags, best, real)
        arriving = tl.max(best[:, None] + between, 0)
        token += 1

    # A thread may read below what another one stored above.
    tl.debug_barrier()

    # Finding one predecessor a token on the way back is cheaper than recording them all.
    while token > first:
        token -= 1
        scores = tl.load(bests + token * size + tags, real, IMPOSSIBLE) + leaving
        # NaN has no order, so it could let the padding win, or leave threads disagreeing.
        tag = tl.argmax(tl.where(scores == scores, scores, IMPOSSIBLE), 0)
        tl.store(path + token, tag)
        leaving = _moves(moves + tags * size + tag, forbidden, tags, tag, size, real, IMPOSSIBLE)


@triton.jit
def _transitions(
    starts: tl.tensor,
    moves: tl.tensor,
    ends: tl.tensor,
    forbidden: tl.tensor,
    tags: tl.tensor,
    size: tl.tensor,
) -> tl.tensor:
    """The scores of the moves from START [tag], between tags [tag, tag], and to END [tag]."""
    i, j = tags[:, None], tags[None, :]
    return (
        _moves(starts + tags, forbidden, size, tags, size, tags < size, IMPOSSIBLE),
        _moves(moves + i * size + j, forbidden, i, j, size, (i < size) & (j < size), IMPOSSIBLE),
        _moves(ends + tags, forbidden, tags, size + 1, size, tags < size, IMPOSSIBLE),
    )


@triton.jit
def _moves(
    scores: tl.tensor,
    forbidden: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    size: tl.tensor,
    mask: tl.tensor,
    other: tl.constexpr,
) -> tl.tensor:
    """Load the `scores` of moves from `source` to `target`, with `other` where the mask is off."""
    barred = tl.load(forbidden + source * (size + 2) + target, mask, 0) != 0
    return tl.where(barred, IMPOSSIBLE, tl.load(scores, mask, other))


@triton.jit
def _peak(scores: tl.tensor) -> tl.tensor:
    """The largest over axis 0, or 0 where all are impossible, so that it can be subtracted."""
    peak = tl.max(scores, 0)
    return tl.where(peak == IMPOSSIBLE, 0, peak)


@triton.jit
def _logsumexp(scores: tl.tensor) -> tl.tensor:
    """Over axis 0. The peak passes over NaN, but the sum keeps it."""
    peak = _peak(scores)
    return peak + tl.log(tl.sum(tl.exp(scores - peak), 0))


@triton.jit
def _divisor(masses: tl.tensor) -> tl.tensor:
    """The sum over axis 0, or 1 where there is nothing to divide."""
    total = tl.sum(masses, 0)
    return tl.where(total == 0, 1, total)


@triton.jit
def _normalised(masses: tl.tensor) -> tl.tensor:
    return masses / _divisor(masses)


@triton.jit
def _surplus(used: tl.tensor, expected: tl.tensor) -> tl.tensor:
    return tl.where(used, 1 - expected, -expected)
