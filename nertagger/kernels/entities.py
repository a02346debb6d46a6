"""The entities on the best paths, and their probabilities. See `chain.posterior.Posterior.runs`."""

import numpy as np

from nertagger.chain.posterior import Booleans
from nertagger.kernels.arrays import Floats, Integers
from nertagger.kernels.compiling import compiled
from nertagger.kernels.crf_loops import AFTER, BEFORE, TOKEN


@compiled
def find_entities(
    links: Integers,
    factors: Floats,
    alpha: Floats,
    sums: Floats,
    marginals: Floats,
    after: Floats,  # all as `crf_loops.backward_scaled` leaves them
    tags: Integers,  # [token]
    joins: Booleans,
    kinds: Integers,
) -> tuple[Integers, Integers, Floats]:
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
