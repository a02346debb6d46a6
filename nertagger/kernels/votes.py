"""The document pass's votes, compiled. `tagging.documents` explains and defines them."""

import math
from typing import NamedTuple

import numpy as np

from nertagger.kernels.arrays import (
    Float32Array,
    Float64Array,
    Integers,
    require,
    require_indices,
    require_lengths,
)
from nertagger.kernels.compiling import compiled


def add_votes(
    emissions: Float32Array,  # [token, tag]
    marginals: Float64Array,
    sizes: Integers,  # [section]: its tokens
    word_ids: Integers,  # [token]
    kinds: Integers,  # [tag]
    voting: NamedTuple,
) -> None:
    """Add each section's evidence to the emissions."""
    require(emissions, np.float32, None, None)
    require(marginals, np.float64, *emissions.shape)
    require_lengths(sizes, len(emissions))
    words = int(word_ids.max()) + 1
    require_indices(word_ids, words, len(emissions))
    require_indices(kinds, len(kinds), emissions.shape[1])
    _add_votes(emissions, marginals, sizes, word_ids, words, kinds, kinds.max(), *voting)


@compiled
def _add_votes(
    emissions: Float32Array,
    marginals: Float64Array,
    sizes: Integers,
    word_ids: Integers,
    words: int,
    kinds: Integers,
    types: int,
    weight: float,
    voter_probability: float,
    candidate_probability: float,
    prior_votes: float,
    prior_tokens: float,
) -> None:
    # A word's row of `totals` is that of its first voter in the section, from `first_voters`. An
    # entry that is stale, or was never written, fails the checks below.
    first_voters = np.empty(words, np.int64)
    votes = np.empty((len(emissions), types + 1))
    totals = np.empty((len(emissions), types + 1))
    is_first = np.zeros(len(emissions), np.bool_)
    counts = np.empty(types + 1)
    gains = np.zeros(types + 1, np.float32)
    by_tag = np.empty(len(kinds), np.float32)
    stop = 0
    for size in sizes:
        start = stop
        stop += size
        for kind in range(types + 1):
            counts[kind] = prior_tokens
        for token in range(start, stop):
            if marginals[token, 0] >= 1 - voter_probability:
                continue
            word = word_ids[token]
            row = first_voters[word]
            if not (start <= row < stop and is_first[row] and word_ids[row] == word):
                row = first_voters[word] = token
                is_first[row] = True
            for kind in range(types + 1):
                votes[token, kind] = totals[token, kind] = 0
            for tag in range(len(kinds)):
                votes[token, kinds[tag]] += marginals[token, tag]
            for kind in range(1, types + 1):
                counts[kind] += votes[token, kind]
                votes[token, kind] = (votes[token, kind] ** 2) ** 2
                totals[row, kind] += votes[token, kind]

        total = 0.0
        for kind in range(1, types + 1):
            total += counts[kind]
        for tag in range(len(kinds)):
            by_tag[tag] = weight * (counts[kinds[tag]] / total - 1 / types) if kinds[tag] else 0
        for token in range(start, stop):
            for tag in range(len(kinds)):
                emissions[token, tag] += by_tag[tag]
            if marginals[token, 0] >= 1 - candidate_probability:
                continue
            row = first_voters[word_ids[token]]
            if not (start <= row < stop and is_first[row] and word_ids[row] == word_ids[token]):
                continue
            is_voter = marginals[token, 0] < 1 - voter_probability
            for kind in range(1, types + 1):
                others = totals[row, kind] - (votes[token, kind] if is_voter else 0)
                gains[kind] = weight * math.log1p(others / prior_votes)
            for tag in range(len(kinds)):
                emissions[token, tag] += gains[kinds[tag]]
