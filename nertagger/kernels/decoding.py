"""The compiled `Decoder`: from a chunk's emissions to its entities or marginals, in one call.

It takes a few sentences of about one length at a time, so that their lattice stays in the cache.
"""

import math

import numpy as np

from nertagger.kernels import crf_loops as loops
from nertagger.kernels.arrays import (
    Float32Array,
    Float64Array,
    Integers,
    longest_first,
    require,
    require_lengths,
)
from nertagger.kernels.chain import (
    FLOOR,
    Booleans,
    Decoded,
    Posterior,
    TagTables,
    TokenSpans,
    spans_in,
)
from nertagger.kernels.compiling import allocating_helper, compiled, helper
from nertagger.kernels.crf import Lattice
from nertagger.kernels.crf_loops import NEXT, PREVIOUS, TOKEN

_GROUP = 16
# exp(x) is Taylor's series of x / 2 ** _SQUARINGS, squared so many times.
_SQUARINGS = 10
_SERIES = tuple(1 / math.factorial(power) for power in range(10, -1, -1))


class CompiledDecoder:
    """Where scores lie too far apart for scaled probabilities, it falls back on logs."""

    def __init__(self, transitions: Float64Array, temperature: float) -> None:
        require(transitions, np.float64, len(transitions), len(transitions))
        self.transitions = transitions
        self.temperature = temperature
        self._size = len(transitions) - 2
        self._tempered = transitions / temperature
        shifted = self._tempered - self._tempered.max()
        self._factors = np.exp(shifted.clip(FLOOR)) * (shifted > -np.inf)

    def decode(self, emissions: np.ndarray, lengths: Integers) -> Decoded:
        lattice = Lattice(emissions, lengths, self.transitions)
        tags = lattice.viterbi()
        alpha, marginals = lattice.posterior(self.temperature)
        return Decoded(tags, Posterior(alpha, marginals, lengths, self._tempered))

    def spans(self, emissions: np.ndarray, lengths: Integers, tables: TagTables) -> TokenSpans:
        require(tables.joins, np.bool_, self._size, self._size)
        require(tables.kinds, np.int64, self._size)
        is_exact, spans = _spans(*self._arguments(emissions, lengths), self.transitions, *tables)
        return TokenSpans(*spans) if is_exact else spans_in(self.decode(emissions, lengths), tables)

    def marginals(self, emissions: np.ndarray, lengths: Integers) -> Float64Array:
        marginals = np.empty(emissions.shape)
        if _marginals(*self._arguments(emissions, lengths), marginals):
            return marginals
        return self.decode(emissions, lengths).posterior.marginals

    def at(self, temperature: float) -> "CompiledDecoder":
        return CompiledDecoder(self.transitions, temperature)

    def _arguments(
        self, emissions: np.ndarray, lengths: Integers
    ) -> tuple[Float32Array, Integers, Integers, Float64Array, float]:
        emissions = np.ascontiguousarray(emissions, np.float32)
        require(emissions, np.float32, len(emissions), self._size)
        require_lengths(lengths, len(emissions))
        order = longest_first(lengths)
        return emissions, lengths, order, self._factors, 1 / self.temperature


@compiled
def _spans(
    emissions: Float32Array,
    lengths: Integers,
    order: Integers,
    factors: Float64Array,
    scale: float,
    transitions: Float64Array,
    joins: Booleans,
    kinds: Integers,
) -> tuple[bool, tuple[Integers, Integers, Integers, Float64Array]]:
    """Return whether the probabilities are exact, and then the fields of `TokenSpans`."""
    sentence_firsts = _firsts(lengths)
    tags = np.empty(len(emissions), np.int64)
    # At first these are by an entity's last token.
    firsts = np.empty(len(emissions), np.int64)
    confidences = np.empty(len(emissions))
    for group in range(0, len(order), _GROUP):
        links, steps = loops.arrange(sentence_firsts, lengths, order[group : group + _GROUP])
        loops.viterbi(links, steps, _by_slot(emissions, links), transitions, tags)
        is_exact, lattice = _forward_backward(emissions, lengths, links, steps, factors, scale)
        if not is_exact:
            return False, (tags, firsts, firsts, confidences)
        _find_entities(links, factors, lattice, tags, joins, kinds, firsts, confidences)
    lasts = np.empty(len(emissions), np.int64)
    found = 0
    for last in range(len(emissions)):
        if firsts[last] >= 0:
            firsts[found] = firsts[last]
            lasts[found] = last
            confidences[found] = confidences[last]
            found += 1
    return True, (tags, firsts[:found], lasts[:found], confidences[:found])


@compiled
def _marginals(
    emissions: Float32Array,
    lengths: Integers,
    order: Integers,
    factors: Float64Array,
    scale: float,
    out: Float64Array,
) -> bool:
    sentence_firsts = _firsts(lengths)
    for group in range(0, len(order), _GROUP):
        links, steps = loops.arrange(sentence_firsts, lengths, order[group : group + _GROUP])
        is_exact, lattice = _forward_backward(emissions, lengths, links, steps, factors, scale)
        if not is_exact:
            return False
        _, _, marginals, _ = lattice
        for slot in range(len(marginals)):
            token = links[TOKEN, slot]
            for tag in range(out.shape[1]):
                out[token, tag] = marginals[slot, tag]
    return True


@allocating_helper
def _firsts(lengths: Integers) -> Integers:
    firsts = np.empty(len(lengths), np.int64)
    first = 0
    for sentence in range(len(lengths)):
        firsts[sentence] = first
        first += lengths[sentence]
    return firsts


@allocating_helper
def _by_slot(emissions: Float32Array, links: Integers) -> Float64Array:
    scores = np.empty((links.shape[1], emissions.shape[1]))
    for slot in range(len(scores)):
        token = links[TOKEN, slot]
        for tag in range(scores.shape[1]):
            scores[slot, tag] = emissions[token, tag]
    return scores


@compiled
def _forward_backward(
    emissions: Float32Array,
    lengths: Integers,
    links: Integers,
    steps: Integers,
    factors: Float64Array,
    scale: float,
) -> tuple[bool, tuple[Float64Array, ...]]:
    """Return whether nothing underflowed, and alpha, sums, marginals and ratios [slot, tag]."""
    alpha = _by_slot(emissions, links)
    slots, size = alpha.shape
    loops.shift(alpha, scale, alpha, np.empty(slots))
    _exponentiate(alpha.reshape(-1))
    sums = loops.padded_zeros(slots, size)
    marginals = loops.padded_zeros(slots, size)
    ratios = loops.padded_zeros(slots, size)
    per_sentence = np.empty(len(lengths))
    is_exact = loops.forward_scaled(links, steps, factors, alpha, sums, per_sentence)
    if is_exact:
        for slot in range(steps[1]):
            per_sentence[links[loops.SENTENCE, slot]] = 1.0
        loops.backward_scaled(links, steps, factors, alpha, sums, per_sentence, marginals, ratios)
    return is_exact, (alpha, sums, marginals, ratios)


@helper
def _exponentiate(values: Float64Array) -> None:
    """Replace values from FLOOR to 0, or minus infinity, by their exp. This vectorises."""
    for k in range(len(values)):
        x = values[k] / 2**_SQUARINGS
        result = 0.0
        for coefficient in _SERIES:
            result = result * x + coefficient
        for _ in range(_SQUARINGS):
            result *= result
        values[k] = result if x > -math.inf else 0.0


@allocating_helper
def _find_entities(
    links: Integers,
    factors: Float64Array,
    lattice: tuple[Float64Array, ...],
    tags: Integers,  # [token]
    joins: Booleans,
    kinds: Integers,
    firsts: Integers,  # out [token]: the first token of the entity that ends here, or -1
    confidences: Float64Array,  # out [token]: its probability over all ways to tag it
) -> None:
    """Compute what `chain.spans_in` does, without leaving slot order."""
    alpha, sums, marginals, ratios = lattice
    count, size = alpha.shape
    members = np.empty(size, np.int64)
    mass = np.empty(size)
    earlier = np.empty(size)
    for last_slot in range(count):
        slot = last_slot
        last = links[TOKEN, slot]
        next_slot = links[NEXT, slot]
        firsts[last] = -1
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
        firsts[last] = first
        confidences[last] = min(opening, 1.0)
