"""The CRF's Triton programs. One instance runs one sentence, with the transitions in registers.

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


def _jit(function: Callable[..., None]) -> Any:
    """Return `triton.jit(function)`, set not to compile again for each alignment of an argument."""
    variables = [name for name in signature(function).parameters if name != "BLOCK"]
    return triton.jit(function, do_not_specialize=variables)


@_jit
def forward(
    bounds: tl.tensor,
    rows: tl.tensor,
    path: tl.tensor,
    emissions: tl.tensor,
    starts: tl.tensor,
    transitions: tl.tensor,
    ends: tl.tensor,
    forbidden: tl.tensor,
    alphas: tl.tensor,  # out [token, tag]: log alpha, less its largest at that token
    saved_transitions: tl.tensor,  # out [tag, tag + 1]: from each tag to every tag and to END
    results: tl.tensor,  # out, float64 [sentence]: the path's score minus the log partition
    size: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Run the forward algorithm and score the path, as `Kernel.forward` describes."""
    sentence = tl.program_id(0)
    tags = tl.arange(0, BLOCK)
    first = tl.load(bounds + sentence)
    stop = tl.load(bounds + sentence + 1)
    mask = tags < size
    arriving, between, end = _load_transitions(starts, transitions, ends, forbidden, tags, size)
    if sentence == 0:
        # `backward` reads this copy, so the parameters may change before it runs.
        leaving = saved_transitions + tags * (size + 1)
        tl.store(leaving[:, None] + tags[None, :], between, mask[:, None] & mask[None, :])
        tl.store(leaving + size, end, mask)

    # alpha[j] sums over all ways to tag the tokens so far that end in tag j. A loss is a small
    # difference of two sums that can be huge, so alpha's maximum is moved to a total in float64.
    alpha = arriving
    total = tl.full((), 0, tl.float64)
    token = first
    while token < stop:
        emission = tl.load(emissions + tl.load(rows + token) * size + tags, mask, IMPOSSIBLE)
        peak = _peak(arriving + emission)
        alpha = arriving + (emission - peak)  # In this order a large emission cancels exactly.
        total += peak.to(tl.float64)
        tl.store(alphas + token * size + tags, alpha, mask)
        arriving = _logsumexp(alpha[:, None] + between)
        token += 1
    total += _logsumexp(alpha + end).to(tl.float64)

    # The path's steps are independent of each other, so they are scored BLOCK at a time.
    steps = tl.full((BLOCK,), 0, tl.float64)
    token = first
    while token < stop:
        tokens = token + tl.arange(0, BLOCK)
        tag = tl.load(path + tokens, tokens < stop, -1)
        has_tag = tag >= 0
        is_first = has_tag & (tokens == first)
        has_previous = tokens > first
        is_last = has_tag & (tokens == stop - 1)
        previous = tl.load(path + tokens - 1, has_tag & has_previous, 0)
        steps += tl.load(emissions + tl.load(rows + tokens, has_tag, 0) * size + tag, has_tag, 0)
        steps += _load_scores(starts + tag, forbidden, size, tag, size, is_first, 0)
        is_inner = has_tag & has_previous
        pair = transitions + previous * size + tag
        steps += _load_scores(pair, forbidden, previous, tag, size, is_inner, 0)
        steps += _load_scores(ends + tag, forbidden, tag, size + 1, size, is_last, 0)
        token += BLOCK
    score = tl.sum(steps, 0)
    # An impossible path has probability 0 even where no path is possible.
    tl.store(results + sentence, tl.where(score == IMPOSSIBLE, score, score - total))


@_jit
def backward(
    bounds: tl.tensor,
    rows: tl.tensor,
    path: tl.tensor,
    alphas: tl.tensor,
    saved_transitions: tl.tensor,
    weights: tl.tensor,  # float64 [sentence]
    grad_emissions: tl.tensor,  # out, zeroed, shaped like the emissions
    grad_transitions: tl.tensor,  # out, zeroed [sentence, tag + 2, tag + 2]
    size: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Write the gradients: the path's counts minus the expected counts, times the weight."""
    sentence = tl.program_id(0)
    tags = tl.arange(0, BLOCK)
    first = tl.load(bounds + sentence)
    stop = tl.load(bounds + sentence + 1)
    mask = tags < size
    leaving = saved_transitions + tags * (size + 1)
    pair_mask = mask[:, None] & mask[None, :]
    between = tl.load(leaving[:, None] + tags[None, :], pair_mask, IMPOSSIBLE)
    weight = tl.load(weights + sentence).to(between.dtype)
    matrix = grad_transitions + sentence.to(tl.int64) * (size + 2) * (size + 2)

    token = stop - 1
    tag = tl.load(path + token).to(tl.int32)
    alpha = tl.load(alphas + token * size + tags, mask, IMPOSSIBLE)
    ending = alpha + tl.load(leaving + size, mask, IMPOSSIBLE)
    marginals = _normalised(tl.exp(ending - _peak(ending)))
    grad_end = weight * _gradient(tags == tag, marginals)
    tl.store(matrix + tags * (size + 2) + size + 1, grad_end, mask)

    # Each tag shares its probability among its predecessors, by their part in its alpha.
    counts = tl.full((BLOCK, BLOCK), 0, between.dtype)
    while token > first:
        row = grad_emissions + tl.load(rows + token) * size
        tl.store(row + tags, weight * _gradient(tags == tag, marginals), mask)
        token -= 1
        previous = tl.load(path + token).to(tl.int32)
        scores = tl.load(alphas + token * size + tags, mask, IMPOSSIBLE)[:, None] + between
        shares = tl.exp(scores - _peak(scores)[None, :])
        pairs = shares * (marginals / _divisor(shares))[None, :]
        counts += _gradient((tags[:, None] == previous) & (tags[None, :] == tag), pairs)
        # These sum to 1 already, but for rounding, which would build up over a long sentence.
        marginals = _normalised(tl.sum(pairs, 1))
        tag = previous

    grad_start = weight * _gradient(tags == tag, marginals)
    tl.store(grad_emissions + tl.load(rows + first) * size + tags, grad_start, mask)
    tl.store(matrix + size * (size + 2) + tags, grad_start, mask)
    tl.store(matrix + tags[:, None] * (size + 2) + tags[None, :], weight * counts, pair_mask)


@_jit
def viterbi(
    bounds: tl.tensor,
    rows: tl.tensor,
    path: tl.tensor,  # out
    emissions: tl.tensor,
    starts: tl.tensor,
    transitions: tl.tensor,
    ends: tl.tensor,
    forbidden: tl.tensor,
    best_scores: tl.tensor,  # scratch [token, tag]
    size: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Write the sentence's best tags to `path`."""
    sentence = tl.program_id(0)
    tags = tl.arange(0, BLOCK)
    first = tl.load(bounds + sentence)
    stop = tl.load(bounds + sentence + 1)
    mask = tags < size
    arriving, between, leaving = _load_transitions(starts, transitions, ends, forbidden, tags, size)

    # best[j] is the score of the best way to tag the tokens so far that ends in tag j, less the
    # largest of them, which keeps a long sentence precise.
    token = first
    while token < stop:
        emission = tl.load(emissions + tl.load(rows + token) * size + tags, mask, IMPOSSIBLE)
        best = arriving + emission
        best -= _peak(best)
        tl.store(best_scores + token * size + tags, best, mask)
        arriving = tl.max(best[:, None] + between, 0)
        token += 1

    # A thread may read below what another one stored above.
    tl.debug_barrier()

    # Finding one predecessor a token on the way back is cheaper than recording them all.
    while token > first:
        token -= 1
        scores = tl.load(best_scores + token * size + tags, mask, IMPOSSIBLE) + leaving
        # NaN has no order, so it could let the padding win, or leave threads disagreeing.
        tag = tl.argmax(tl.where(scores == scores, scores, IMPOSSIBLE), 0)
        tl.store(path + token, tag)
        column = transitions + tags * size + tag
        leaving = _load_scores(column, forbidden, tags, tag, size, mask, IMPOSSIBLE)


@triton.jit
def _load_transitions(
    starts: tl.tensor,
    transitions: tl.tensor,
    ends: tl.tensor,
    forbidden: tl.tensor,
    tags: tl.tensor,
    size: tl.tensor,
) -> tl.tensor:
    """Return the scores from START [tag], between tags [tag, tag], and to END [tag]."""
    i, j = tags[:, None], tags[None, :]
    mask = tags < size
    pair_mask = (i < size) & (j < size)
    start = _load_scores(starts + tags, forbidden, size, tags, size, mask, IMPOSSIBLE)
    between = _load_scores(transitions + i * size + j, forbidden, i, j, size, pair_mask, IMPOSSIBLE)
    end = _load_scores(ends + tags, forbidden, tags, size + 1, size, mask, IMPOSSIBLE)
    return start, between, end


@triton.jit
def _load_scores(
    scores: tl.tensor,
    forbidden: tl.tensor,
    source: tl.tensor,
    target: tl.tensor,
    size: tl.tensor,
    mask: tl.tensor,
    other: tl.constexpr,
) -> tl.tensor:
    """Return the scores from `source` to `target`, with `other` where the mask is off."""
    is_forbidden = tl.load(forbidden + source * (size + 2) + target, mask, 0) != 0
    return tl.where(is_forbidden, IMPOSSIBLE, tl.load(scores, mask, other))


@triton.jit
def _peak(scores: tl.tensor) -> tl.tensor:
    """Return the maximum over axis 0, or 0 where all are -inf, so that it can be subtracted."""
    peak = tl.max(scores, 0)
    return tl.where(peak == IMPOSSIBLE, 0, peak)


@triton.jit
def _logsumexp(scores: tl.tensor) -> tl.tensor:
    """Return logsumexp over axis 0. The maximum ignores NaN, but the sum keeps it."""
    peak = _peak(scores)
    return peak + tl.log(tl.sum(tl.exp(scores - peak), 0))


@triton.jit
def _divisor(masses: tl.tensor) -> tl.tensor:
    """Return the sum over axis 0, or 1 where it is 0."""
    total = tl.sum(masses, 0)
    return tl.where(total == 0, 1, total)


@triton.jit
def _normalised(masses: tl.tensor) -> tl.tensor:
    return masses / _divisor(masses)


@triton.jit
def _gradient(used: tl.tensor, expected: tl.tensor) -> tl.tensor:
    """Return the observed count, 0 or 1, minus the expected count."""
    return tl.where(used, 1 - expected, -expected)
