"""The loops under `crf.Lattice`, which checks their arrays.

Tokens lie in slots, in time order: every sentence's first token, then every second token, and so
on, longest sentence first. The predecessors of one step's slots are then the first slots of the
step before, and a step of the whole batch is one matrix product.

The forward algorithm runs on probabilities, rescaled to sum to 1 at each token. That alone would
lose a tag that falls hopelessly behind and later wins. So no finite score exponentiates to less
than e^-240, which keeps every possible tag above zero, and a batch in which one sinks below 1e-80
is done again in log space. Above that, the floor's error is under float64's own rounding.
"""

import math

import numpy as np

from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.kernels.chain import END, START, Booleans
from nertagger.kernels.compiling import compiled, helper
from nertagger.kernels.tiles import add_product, keep_larger_sum, tile

# The rows of `links` [4, slot]. A sentence's first slot has BEFORE -1, and its last has AFTER -1.
TOKEN, SENTENCE, BEFORE, AFTER = range(4)
_FLOOR = -240.0
_TRUSTED = 1e-80

_ROWS, _COLUMNS = 4, 8
_sum_tile = tile(0.0, add_product, _ROWS, _COLUMNS)
_max_tile = tile(-np.inf, keep_larger_sum, _ROWS, _COLUMNS)


@compiled
def arrange(lengths: Integers, order: Integers, links: Integers, steps: Integers) -> None:
    """Fill `links`, and `steps` [time + 1] with each step's first slot. `order` is by length."""
    firsts = np.empty(len(lengths), np.int64)
    for sentence in range(len(lengths)):
        firsts[sentence] = firsts[sentence - 1] + lengths[sentence - 1] if sentence else 0
    slot = steps[0] = 0
    for t in range(len(steps) - 1):
        for rank, sentence in enumerate(order):
            if lengths[sentence] <= t:
                break
            links[TOKEN, slot], links[SENTENCE, slot] = firsts[sentence] + t, sentence
            links[BEFORE, slot] = links[AFTER, slot] = -1
            if t:
                links[BEFORE, slot] = steps[t - 1] + rank
                links[AFTER, steps[t - 1] + rank] = slot
            slot += 1
        steps[t + 1] = slot


@compiled
def shift(scores: Float64Array, scale: float, shifted: Float64Array, peaks: Float64Array) -> None:
    """Subtract each row's largest score, scale, and raise finite results to the floor."""
    for row in range(len(scores)):
        peak = -math.inf
        for j in range(scores.shape[1]):
            peak = scores[row, j] if scores[row, j] > peak else peak
        peaks[row] = peak
        for j in range(scores.shape[1]):
            score = (scores[row, j] - peak) * scale
            shifted[row, j] = _FLOOR if (score < _FLOOR) & (score > -math.inf) else score


@compiled
def forward_scaled(
    links: Integers,
    steps: Integers,
    factors: Float64Array,  # the transition matrix, shifted and exponentiated
    alpha: Float64Array,  # [slot, tag] in: the emissions likewise; out: alpha, rescaled
    sums: Float64Array,  # out, padded: alpha before the token's emission
    totals: Float64Array,  # out, zeroed [sentence]: the log partition of the shifted scores
) -> bool:
    """Return whether probabilities could be trusted with this batch."""
    size = alpha.shape[1]
    between = _between(factors, False)
    for t in range(len(steps) - 1):
        first, stop = steps[t], steps[t + 1]
        if t:
            _multiply(alpha[steps[t - 1] : steps[t - 1] + stop - first], between, sums[first:stop])
        for slot in range(first, stop):
            if t == 0:
                for j in range(size):
                    sums[slot, j] = factors[START, j]
            total, sunk = 0.0, 0
            for j in range(size):
                value = alpha[slot, j] = alpha[slot, j] * sums[slot, j]
                total += value
                sunk += (value > 0.0) & (value < _TRUSTED)
            scale = 1.0 / total
            for j in range(size):
                alpha[slot, j] *= scale
            ending = _ending(alpha, slot, factors) if links[AFTER, slot] < 0 else 1.0
            if sunk or not (total > 0.0 and ending >= _TRUSTED):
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
    after: Float64Array,  # out, padded [slot, tag]: the marginals over the sums
) -> None:
    """Each tag hands its probability back to its predecessors, by their share of its alpha.

    A pair's probability is then alpha[slot before, i] * factors[i, j] * after[slot, j].
    """
    size, backwards = alpha.shape[1], _between(factors, True)
    for t in range(len(steps) - 2, -1, -1):
        first, stop = steps[t], steps[t + 1]
        for slot in range(first, stop):
            if links[AFTER, slot] < 0:
                weight = weights[links[SENTENCE, slot]] / _ending(alpha, slot, factors)
                for i in range(size):
                    marginals[slot, i] = weight * alpha[slot, i] * factors[i, END]
            else:
                for i in range(size):
                    marginals[slot, i] *= alpha[slot, i]
            for j in range(size):
                after[slot, j] = marginals[slot, j] / (sums[slot, j] + 1e-300)
        if t:
            _multiply(after[first:stop], backwards, marginals[steps[t - 1] : first])


@compiled
def count_scaled(
    links: Integers,
    factors: Float64Array,
    alpha: Float64Array,
    marginals: Float64Array,
    after: Float64Array,
    counts: Float64Array,
) -> None:
    """Fill `counts`, zeroed [tag + 2, tag + 2], with each transition's expected count, weighted."""
    slots, size = alpha.shape
    before, pairs = np.zeros((size, slots)), _padded(size, size)
    for slot in range(slots):
        if links[BEFORE, slot] < 0:
            for i in range(size):
                counts[START, i] += marginals[slot, i]
        for i in range(size):
            if links[AFTER, slot] < 0:
                counts[i, END] += marginals[slot, i]
            else:
                before[i, links[AFTER, slot]] = alpha[slot, i]
    _multiply(before, after, pairs)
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
    """`forward_scaled` in log space, on the scores themselves."""
    size = alpha.shape[1]
    for slot, before in enumerate(links[BEFORE]):
        for j in range(size):
            arriving = transitions[START, j]
            if before >= 0:
                arriving = _log_arriving(alpha[before], transitions, j)
            alpha[slot, j] = arriving + emissions[slot, j]
        if links[AFTER, slot] < 0:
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
    """`backward_scaled` for the alpha of `forward_logs`."""
    size = alpha.shape[1]
    for slot in range(len(alpha) - 1, -1, -1):
        before = links[BEFORE, slot]
        if links[AFTER, slot] < 0:
            weight = weights[links[SENTENCE, slot]]
            _hand_back(weight, size + 1, alpha[slot], transitions, marginals[slot], counts)
        for j in range(size):
            mass = marginals[slot, j]
            if before < 0:
                counts[START, j] += mass
            elif mass != 0.0:
                _hand_back(mass, j, alpha[before], transitions, marginals[before], counts)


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
        before, sentence = links[BEFORE, slot], links[SENTENCE, slot]
        previous = tags[before] if before >= 0 else START
        scores[sentence] += transitions[previous, tag] + emissions[slot, tag]
        if links[AFTER, slot] < 0:
            scores[sentence] += transitions[tag, END]


@compiled
def count_paths(
    links: Integers,
    weights: Float64Array,
    tags: Integers,
    by_slot: Float64Array,
    grad_transitions: Float64Array,
) -> None:
    """Add each sentence's weight to every emission and transition that its path uses."""
    for slot, tag in enumerate(tags):
        before, weight = links[BEFORE, slot], weights[links[SENTENCE, slot]]
        by_slot[slot, tag] += weight
        grad_transitions[tags[before] if before >= 0 else START, tag] += weight
        if links[AFTER, slot] < 0:
            grad_transitions[tag, END] += weight


@compiled
def viterbi(
    links: Integers, steps: Integers, best: Float64Array, transitions: Float64Array, tags: Integers
) -> None:
    """Fill `tags` [token]. `best` comes in as the emissions, and ends as each tag's best score."""
    size = best.shape[1]
    between, arriving = _between(transitions, False), _padded(steps[1], size)
    for slot in range(steps[1]):
        for j in range(size):
            best[slot, j] += transitions[START, j]
    for t in range(1, len(steps) - 1):
        first, active = steps[t], steps[t + 1] - steps[t]
        _maximise(best[steps[t - 1] : steps[t - 1] + active], between, arriving)
        for rank in range(active):
            for j in range(size):
                best[first + rank, j] += arriving[rank, j]

    # Finding one predecessor a token on the way back is cheaper than recording them all.
    for slot in range(len(best) - 1, -1, -1):
        after = links[AFTER, slot]
        following = tags[links[TOKEN, after]] if after >= 0 else size + 1
        tag, highest = 0, -math.inf
        for i in range(size):
            score = best[slot, i] + transitions[i, following]
            if score > highest:
                tag, highest = i, score
        tags[links[TOKEN, slot]] = tag


def padded(rows: int, columns: int) -> Float64Array:
    """Zeros, with the columns rounded up as the `right` and `out` of a product need them."""
    return np.zeros((rows, -(-columns // _COLUMNS) * _COLUMNS))


_padded = helper(padded)


@helper
def _multiply(left: Float64Array, right: Float64Array, out: Float64Array) -> None:
    """out[r, j] = sum_i left[r, i] * right[i, j]"""
    for row in range(0, len(left), _ROWS):
        for column in range(0, right.shape[1], _COLUMNS):
            _sum_tile(left, right, out, row, column, column)


@helper
def _maximise(left: Float64Array, right: Float64Array, out: Float64Array) -> None:
    """out[r, j] = max_i left[r, i] + right[i, j]"""
    for row in range(0, len(left), _ROWS):
        for column in range(0, right.shape[1], _COLUMNS):
            _max_tile(left, right, out, row, column, column)


@helper
def _between(matrix: Float64Array, transpose: bool) -> Float64Array:
    """The tag-to-tag part of a whole transition matrix, padded for a product."""
    size = len(matrix) - 2
    between = _padded(size, size)
    for i in range(size):
        for j in range(size):
            between[i, j] = matrix[j, i] if transpose else matrix[i, j]
    return between


@helper
def _ending(alpha: Float64Array, slot: int, factors: Float64Array) -> float:
    total = 0.0
    for i in range(alpha.shape[1]):
        total += alpha[slot, i] * factors[i, END]
    return total


@helper
def _log_arriving(alpha: Float64Array, transitions: Float64Array, tag: int) -> float:
    """log sum_i exp(alpha[i] + transitions[i, tag])"""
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
def _hand_back(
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


@compiled
def find_entities(
    links: Integers,
    factors: Float64Array,
    alpha: Float64Array,
    sums: Float64Array,
    marginals: Float64Array,
    after: Float64Array,  # all as `crf_loops.backward_scaled` leaves them
    tags: Integers,  # [token]
    joins: Booleans,
    kinds: Integers,
) -> tuple[Integers, Integers, Float64Array]:
    """Each entity's first and last token and its probability, summed over all its spellings."""
    count, size = alpha.shape
    slots, firsts, lasts = np.empty(count, np.int64), np.empty_like(tags), np.empty_like(tags)
    for slot in range(count):
        slots[links[TOKEN, slot]] = slot
    members, mass, earlier = np.empty(size, np.int64), np.empty(size), np.empty(size)
    probabilities, found = np.empty(count), 0
    for last in range(count):
        slot, following = slots[last], links[AFTER, slots[last]]
        if tags[last] == 0 or (following >= 0 and joins[tags[last], tags[last + 1]]):
            continue
        width = 0
        for tag in range(size):
            members[width] = tag
            width += kinds[tag] == kinds[tags[last]]

        # The probability of each of the type's tags here, and that the entity then ends.
        for m in range(width):
            i, mass[m] = members[m], marginals[slot, members[m]]
            if following >= 0:
                ending = 0.0
                for j in range(size):
                    if not joins[i, j]:
                        ending += factors[i, j] * after[following, j]
                mass[m] = alpha[slot, i] * ending

        # Hand it back along the moves that join, and last along those that do not.
        first, opening = last, 0.0
        while links[BEFORE, slot] >= 0 and joins[tags[first - 1], tags[first]]:
            before = links[BEFORE, slot]
            for m in range(width):
                i, earlier[m] = members[m], 0.0
                for n in range(width):
                    if joins[i, members[n]] and mass[n] > 0:
                        move = alpha[before, i] * factors[i, members[n]]
                        earlier[m] += mass[n] * move / sums[slot, members[n]]
            first, slot, mass, earlier = first - 1, before, earlier, mass
        for m in range(width):
            j, share, before = members[m], 1.0, links[BEFORE, slot]
            if before >= 0 and mass[m] > 0:
                share = 0.0
                for i in range(size):
                    if not joins[i, j]:
                        share += alpha[before, i] * factors[i, j]
                share /= sums[slot, j]
            opening += mass[m] * share
        firsts[found], lasts[found], probabilities[found] = first, last, min(opening, 1.0)
        found += 1
    return firsts[:found], lasts[:found], probabilities[:found]
