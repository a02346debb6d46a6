"""The compiled loops of the CRF. Call them through `crf.Lattice`, which checks their arrays.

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
from nertagger.kernels.chain import END, FLOOR, START, Booleans
from nertagger.kernels.compiling import compiled, helper
from nertagger.kernels.products import add_product, keep_larger_sum, tile

# The rows of `links` [4, slot]. A sentence's first slot has PREVIOUS -1, and its last NEXT -1.
TOKEN, SENTENCE, PREVIOUS, NEXT = range(4)
_MIN_PROBABILITY = 1e-80

_ROWS, _COLUMNS = 4, 8
_sum_tile = tile(0.0, add_product, _ROWS, _COLUMNS)
_max_tile = tile(-np.inf, keep_larger_sum, _ROWS, _COLUMNS)


@compiled
def arrange(lengths: Integers, order: Integers, links: Integers, steps: Integers) -> None:
    """Fill `links`, and `steps` [time + 1] with each step's first slot.

    `order` lists the sentences from the longest down.
    """
    firsts = np.empty(len(lengths), np.int64)
    for sentence in range(len(lengths)):
        firsts[sentence] = firsts[sentence - 1] + lengths[sentence - 1] if sentence else 0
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
    pairs = _padded(size, size)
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
    arriving = _padded(steps[1], size)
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


@compiled
def find_entities(
    links: Integers,
    factors: Float64Array,
    alpha: Float64Array,
    sums: Float64Array,
    marginals: Float64Array,
    ratios: Float64Array,  # all as `backward_scaled` leaves them
    tags: Integers,  # [token]
    joins: Booleans,
    kinds: Integers,
) -> tuple[Integers, Integers, Float64Array]:
    """Return each entity's first and last token, and its probability over all ways to tag it.

    It computes what `chain.mentions_in` does, without leaving slot order.
    """
    count, size = alpha.shape
    slots = np.empty(count, np.int64)
    firsts = np.empty_like(tags)
    lasts = np.empty_like(tags)
    for slot in range(count):
        slots[links[TOKEN, slot]] = slot
    members = np.empty(size, np.int64)
    mass = np.empty(size)
    earlier = np.empty(size)
    probabilities = np.empty(count)
    found = 0
    for last in range(count):
        slot = slots[last]
        next_slot = links[NEXT, slot]
        if tags[last] == 0 or (next_slot >= 0 and joins[tags[last], tags[last + 1]]):
            continue
        num_members = 0
        for tag in range(size):
            members[num_members] = tag
            num_members += kinds[tag] == kinds[tags[last]]

        # The probability of each of the type's tags here, and that the entity then ends.
        for m in range(num_members):
            i = members[m]
            mass[m] = marginals[slot, i]
            if next_slot >= 0:
                ending = 0.0
                for j in range(size):
                    if not joins[i, j]:
                        ending += factors[i, j] * ratios[next_slot, j]
                mass[m] = alpha[slot, i] * ending

        # Carry it back along the transitions inside the entity, and then over its start.
        first = last
        opening = 0.0
        while links[PREVIOUS, slot] >= 0 and joins[tags[first - 1], tags[first]]:
            previous_slot = links[PREVIOUS, slot]
            for m in range(num_members):
                i = members[m]
                earlier[m] = 0.0
                for n in range(num_members):
                    if joins[i, members[n]] and mass[n] > 0:
                        factor = alpha[previous_slot, i] * factors[i, members[n]]
                        earlier[m] += mass[n] * factor / sums[slot, members[n]]
            first -= 1
            slot = previous_slot
            mass, earlier = earlier, mass
        for m in range(num_members):
            j = members[m]
            share = 1.0
            previous_slot = links[PREVIOUS, slot]
            if previous_slot >= 0 and mass[m] > 0:
                share = 0.0
                for i in range(size):
                    if not joins[i, j]:
                        share += alpha[previous_slot, i] * factors[i, j]
                share /= sums[slot, j]
            opening += mass[m] * share
        firsts[found] = first
        lasts[found] = last
        probabilities[found] = min(opening, 1.0)
        found += 1
    return firsts[:found], lasts[:found], probabilities[:found]


def padded(rows: int, columns: int) -> Float64Array:
    """Return zeros, with the columns rounded up as `right` and `out` of a product need them."""
    return np.zeros((rows, -(-columns // _COLUMNS) * _COLUMNS))


_padded = helper(padded)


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


@helper
def _between(matrix: Float64Array, transpose: bool) -> Float64Array:
    """Return the tag-to-tag part of a full transition matrix, padded for a product."""
    size = len(matrix) - 2
    between = _padded(size, size)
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
