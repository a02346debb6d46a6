"""The compiled loops of the CRF. `crf.Lattice` and `decoding` call them, and check their arrays.

Tokens lie in slots, in time order: every sentence's first token, then every second token, and so
on, longest sentence first. The predecessors of one step's slots are then the first slots of the
step before, and a step of the whole batch is one matrix product.

The forward algorithm runs on probabilities, rescaled to sum to 1 at each token. That alone would
lose a tag that falls very far behind and later wins. So no finite score exponentiates to less
than e^-240, which keeps every possible tag above zero, and a batch in which one drops below 1e-80
is done again in log space. Above that, the floor's error is under float64's own rounding.
"""

import math

import numpy as np

from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.kernels.chain import END, FLOOR, START
from nertagger.kernels.compiling import allocating_helper, compiled, helper
from nertagger.kernels.products import add_product, keep_larger_sum, tile

# The rows of `links` [4, slot]. A sentence's first slot has PREVIOUS -1, and its last NEXT -1.
TOKEN, SENTENCE, PREVIOUS, NEXT = range(4)
_MIN_PROBABILITY = 1e-80

_ROWS, _COLUMNS = 4, 8
_sum_tile = tile(0.0, add_product, _ROWS, _COLUMNS)
_max_tile = tile(-np.inf, keep_larger_sum, _ROWS, _COLUMNS)


@compiled
def arrange(firsts: Integers, lengths: Integers, order: Integers) -> tuple[Integers, Integers]:
    """Return `links`, and `steps` [time + 1] with each step's first slot.

    `order` lists the sentences to take, from the longest down. `firsts` are their first tokens.
    """
    slots = 0
    for sentence in order:
        slots += lengths[sentence]
    links = np.empty((4, slots), np.int64)
    steps = np.empty(lengths[order[0]] + 1, np.int64)
    slot = steps[0] = 0
    for t in range(len(steps) - 1):
        for rank, sentence in enumerate(order):
            if lengths[sentence] <= t:
                break
            links[TOKEN, slot] = firsts[sentence] + t
            links[SENTENCE, slot] = sentence
            links[PREVIOUS, slot] = links[NEXT, slot] = -1
            if t:
                links[PREVIOUS, slot] = steps[t - 1] + rank
                links[NEXT, steps[t - 1] + rank] = slot
            slot += 1
        steps[t + 1] = slot
    return links, steps


@compiled
def shift(scores: Float64Array, scale: float, shifted: Float64Array, peaks: Float64Array) -> None:
    """Fill `shifted` with (score - row maximum) * scale, clamped to FLOOR where it is finite."""
    for row in range(len(scores)):
        peak = -math.inf
        for j in range(scores.shape[1]):
            peak = scores[row, j] if scores[row, j] > peak else peak
        peaks[row] = peak
        for j in range(scores.shape[1]):
            score = (scores[row, j] - peak) * scale
            shifted[row, j] = FLOOR if (score < FLOOR) & (score > -math.inf) else score


@compiled
def forward_scaled(
    links: Integers,
    steps: Integers,
    factors: Float64Array,  # the transition matrix, shifted and exponentiated
    alpha: Float64Array,  # [slot, tag] in: the emissions likewise; out: alpha, rescaled
    sums: Float64Array,  # out, padded: alpha before the token's emission
    totals: Float64Array,  # out, zeroed [sentence]: the log partition of the shifted scores
) -> bool:
    """Run the scaled forward algorithm. Return False if it underflows and must be done in logs."""
    size = alpha.shape[1]
    between = _between(factors, False)
    for t in range(len(steps) - 1):
        first, stop = steps[t], steps[t + 1]
        if t:
            previous = steps[t - 1]
            _multiply(alpha[previous : previous + stop - first], between, sums[first:stop])
        for slot in range(first, stop):
            if t == 0:
                for j in range(size):
                    sums[slot, j] = factors[START, j]
            total = 0.0
            underflows = 0
            for j in range(size):
                value = alpha[slot, j] * sums[slot, j]
                alpha[slot, j] = value
                total += value
                underflows += (value > 0.0) & (value < _MIN_PROBABILITY)
            scale = 1.0 / total
            for j in range(size):
                alpha[slot, j] *= scale
            ending = _end_probability(alpha, slot, factors) if links[NEXT, slot] < 0 else 1.0
            if underflows or not (total > 0.0 and ending >= _MIN_PROBABILITY):
                return False
            totals[links[SENTENCE, slot]] += math.log(total * ending)
    return True


@compiled
def backward_scaled(
    links: Integers,
    steps: Integers,
    factors: Float64Array,
    alpha: Float64Array,
    sums: Float64Array,
    weights: Float64Array,  # [sentence]
    marginals: Float64Array,  # out, padded [slot, tag]: each tag's probability, weighted
    ratios: Float64Array,  # out, padded [slot, tag]: marginals / sums
) -> None:
    """Run the backward pass: each tag shares its probability among its predecessors by alpha.

    A pair's probability is then alpha[previous slot, i] * factors[i, j] * ratios[slot, j].
    """
    size = alpha.shape[1]
    transposed = _between(factors, True)
    for t in range(len(steps) - 2, -1, -1):
        first, stop = steps[t], steps[t + 1]
        for slot in range(first, stop):
            if links[NEXT, slot] < 0:
                weight = weights[links[SENTENCE, slot]] / _end_probability(alpha, slot, factors)
                for i in range(size):
                    marginals[slot, i] = weight * alpha[slot, i] * factors[i, END]
            else:
                for i in range(size):
                    marginals[slot, i] *= alpha[slot, i]
            for j in range(size):
                ratios[slot, j] = marginals[slot, j] / (sums[slot, j] + 1e-300)
        if t:
            _multiply(ratios[first:stop], transposed, marginals[steps[t - 1] : first])


@compiled
def count_scaled(
    links: Integers,
    factors: Float64Array,
    alpha: Float64Array,
    marginals: Float64Array,
    ratios: Float64Array,
    counts: Float64Array,
) -> None:
    """Fill `counts`, zeroed [tag + 2, tag + 2], with each transition's expected count, weighted."""
    slots, size = alpha.shape
    previous_alpha = np.zeros((size, slots))
    pairs = padded_zeros(size, size)
    for slot in range(slots):
        if links[PREVIOUS, slot] < 0:
            for i in range(size):
                counts[START, i] += marginals[slot, i]
        for i in range(size):
            if links[NEXT, slot] < 0:
                counts[i, END] += marginals[slot, i]
            else:
                previous_alpha[i, links[NEXT, slot]] = alpha[slot, i]
    _multiply(previous_alpha, ratios, pairs)
    for i in range(size):
        for j in range(size):
            counts[i, j] = pairs[i, j] * factors[i, j]


@compiled
def forward_logs(
    links: Integers,
    emissions: Float64Array,
    transitions: Float64Array,
    alpha: Float64Array,
    totals: Float64Array,
) -> None:
    """Run the forward algorithm in log space, for a batch that `forward_scaled` refused."""
    size = alpha.shape[1]
    for slot, previous_slot in enumerate(links[PREVIOUS]):
        for j in range(size):
            arriving = transitions[START, j]
            if previous_slot >= 0:
                arriving = _log_arriving(alpha[previous_slot], transitions, j)
            alpha[slot, j] = arriving + emissions[slot, j]
        if links[NEXT, slot] < 0:
            totals[links[SENTENCE, slot]] = _log_arriving(alpha[slot], transitions, size + 1)


@compiled
def backward_logs(
    links: Integers,
    transitions: Float64Array,
    alpha: Float64Array,
    weights: Float64Array,
    marginals: Float64Array,
    counts: Float64Array,
) -> None:
    """Fill `marginals` and `counts`, both zeroed, from the alpha of `forward_logs`."""
    size = alpha.shape[1]
    for slot in range(len(alpha) - 1, -1, -1):
        previous_slot = links[PREVIOUS, slot]
        if links[NEXT, slot] < 0:
            weight = weights[links[SENTENCE, slot]]
            _share_among_predecessors(
                weight, size + 1, alpha[slot], transitions, marginals[slot], counts
            )
        for j in range(size):
            mass = marginals[slot, j]
            if previous_slot < 0:
                counts[START, j] += mass
            elif mass != 0.0:
                _share_among_predecessors(
                    mass, j, alpha[previous_slot], transitions, marginals[previous_slot], counts
                )


@compiled
def score_paths(
    links: Integers,
    emissions: Float64Array,
    transitions: Float64Array,
    tags: Integers,
    scores: Float64Array,
) -> None:
    """Add the score of each sentence's path through `tags` [slot] to `scores`."""
    for slot, tag in enumerate(tags):
        previous_slot = links[PREVIOUS, slot]
        sentence = links[SENTENCE, slot]
        previous = tags[previous_slot] if previous_slot >= 0 else START
        scores[sentence] += transitions[previous, tag] + emissions[slot, tag]
        if links[NEXT, slot] < 0:
            scores[sentence] += transitions[tag, END]


@compiled
def count_paths(
    links: Integers,
    weights: Float64Array,
    tags: Integers,
    grad_emissions: Float64Array,
    grad_transitions: Float64Array,
) -> None:
    """Add each sentence's weight to every emission and transition that its path uses."""
    for slot, tag in enumerate(tags):
        previous_slot = links[PREVIOUS, slot]
        weight = weights[links[SENTENCE, slot]]
        grad_emissions[slot, tag] += weight
        previous = tags[previous_slot] if previous_slot >= 0 else START
        grad_transitions[previous, tag] += weight
        if links[NEXT, slot] < 0:
            grad_transitions[tag, END] += weight


@compiled
def viterbi(
    links: Integers, steps: Integers, best: Float64Array, transitions: Float64Array, tags: Integers
) -> None:
    """Fill `tags` [token] with the best paths. `best` holds the emissions, and is overwritten."""
    size = best.shape[1]
    between = _between(transitions, False)
    arriving = padded_zeros(steps[1], size)
    for slot in range(steps[1]):
        for j in range(size):
            best[slot, j] += transitions[START, j]
    for t in range(1, len(steps) - 1):
        first = steps[t]
        active = steps[t + 1] - steps[t]
        _max_plus(best[steps[t - 1] : steps[t - 1] + active], between, arriving)
        for rank in range(active):
            for j in range(size):
                best[first + rank, j] += arriving[rank, j]

    # Finding one predecessor a token on the way back is cheaper than recording them all.
    for slot in range(len(best) - 1, -1, -1):
        next_slot = links[NEXT, slot]
        following = tags[links[TOKEN, next_slot]] if next_slot >= 0 else size + 1
        tag = 0
        highest = -math.inf
        for i in range(size):
            score = best[slot, i] + transitions[i, following]
            if score > highest:
                tag = i
                highest = score
        tags[links[TOKEN, slot]] = tag


def padded(rows: int, columns: int) -> Float64Array:
    """Return zeros, with the columns rounded up as `right` and `out` of a product need them."""
    return np.zeros((rows, -(-columns // _COLUMNS) * _COLUMNS))


padded_zeros = allocating_helper(padded)


@helper
def _multiply(left: Float64Array, right: Float64Array, out: Float64Array) -> None:
    """out[r, j] = sum_i left[r, i] * right[i, j]"""
    for row in range(0, len(left), _ROWS):
        for column in range(0, right.shape[1], _COLUMNS):
            _sum_tile(left, right, out, row, column, column)


@helper
def _max_plus(left: Float64Array, right: Float64Array, out: Float64Array) -> None:
    """out[r, j] = max_i left[r, i] + right[i, j]"""
    for row in range(0, len(left), _ROWS):
        for column in range(0, right.shape[1], _COLUMNS):
            _max_tile(left, right, out, row, column, column)


@allocating_helper
def _between(matrix: Float64Array, transpose: bool) -> Float64Array:
    """Return the tag-to-tag part of a full transition matrix, padded for a product."""
    size = len(matrix) - 2
    between = padded_zeros(size, size)
    for i in range(size):
        for j in range(size):
            between[i, j] = matrix[j, i] if transpose else matrix[i, j]
    return between


@helper
def _end_probability(alpha: Float64Array, slot: int, factors: Float64Array) -> float:
    total = 0.0
    for i in range(alpha.shape[1]):
        total += alpha[slot, i] * factors[i, END]
    return total


@helper
def _log_arriving(alpha: Float64Array, transitions: Float64Array, tag: int) -> float:
    """Return log sum_i exp(alpha[i] + transitions[i, tag])."""
    peak = -math.inf
    for i in range(len(alpha)):
        score = alpha[i] + transitions[i, tag]
        if score > peak or math.isnan(score):
            peak = score
    if not math.isfinite(peak):
        return peak
    total = 0.0
    for i in range(len(alpha)):
        total += math.exp(alpha[i] + transitions[i, tag] - peak)
    return peak + math.log(total)


@helper
def _share_among_predecessors(
    mass: float,
    tag: int,
    alpha: Float64Array,
    transitions: Float64Array,
    marginals: Float64Array,
    counts: Float64Array,
) -> None:
    """Share the probability of `tag` among its predecessors, given their alpha as logs."""
    total = _log_arriving(alpha, transitions, tag)
    if total != -math.inf:
        for i in range(len(alpha)):
            pair = mass * math.exp(alpha[i] + transitions[i, tag] - total)
            marginals[i] += pair
            counts[i, tag] += pair
