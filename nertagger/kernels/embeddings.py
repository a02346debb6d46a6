"""From a table's rows to a token's features: sums, means, windows, and the character CNN.

A filter's response is a sum of one number for each character under it, so it is looked up in a
table [character, offset, filter] and not multiplied out. Row 0 stands beyond both ends of a word.
"""

import numpy as np

from nertagger.kernels.arrays import (
    Float32Array,
    Integers,
    require,
    require_indices,
    require_lengths,
)
from nertagger.kernels.compiling import compiled


def sum_rows(table: Float32Array, rows: Integers) -> Float32Array:
    """[item, column]: the sum of each item's `rows` [attribute, item]."""
    require(table, np.float32, None, None)
    require_indices(rows, len(table), None, None)
    sums = np.zeros((rows.shape[1], table.shape[1]), np.float32)
    _sum_rows(table, rows, sums)
    return sums


def mean_rows(table: Float32Array, rows: Integers, groups: Integers, count: int) -> Float32Array:
    """[group, column]: the mean of each group's `rows`, and 0 for a group that has none."""
    require(table, np.float32, None, None)
    require_indices(rows, len(table), None)
    require_indices(groups, count, len(rows))
    means = np.zeros((count, table.shape[1]), np.float32)
    _mean_rows(table, rows, groups, np.bincount(groups), means)
    return means


def add_windows(
    scores: Float32Array, forms: Integers, lengths: Integers, emissions: Float32Array
) -> None:
    """Add to each token's emissions what those around it say: `scores` [form, offset * tag]."""
    require(emissions, np.float32, None, None)
    require(scores, np.float32, None, None)
    require_indices(forms, len(scores), len(emissions))
    require_lengths(lengths, len(emissions))
    _add_windows(scores, forms, lengths, emissions)


@compiled
def _sum_rows(table: Float32Array, rows: Integers, sums: Float32Array) -> None:
    for item in range(len(sums)):
        total = sums[item]
        for attribute in range(len(rows)):
            row = table[rows[attribute, item]]
            for k in range(len(total)):
                total[k] += row[k]


@compiled
def _mean_rows(
    table: Float32Array, rows: Integers, groups: Integers, sizes: Integers, means: Float32Array
) -> None:
    for use, group in enumerate(groups):
        mean, row, share = means[group], table[rows[use]], np.float32(1 / sizes[group])
        for k in range(len(mean)):
            mean[k] += share * row[k]


@compiled
def _add_windows(
    scores: Float32Array, forms: Integers, lengths: Integers, emissions: Float32Array
) -> None:
    size, first = emissions.shape[1], 0
    width = scores.shape[1] // size
    for length in lengths:
        for place in range(length):
            total = emissions[first + place]
            for offset in range(width):
                at = place + offset - (width - 1) // 2
                if 0 <= at < length:
                    row = scores[forms[first + at], offset * size :]
                    for k in range(size):
                        total[k] += row[k]
        first += length


def maxima(
    table: Float32Array, characters: Integers, lengths: Integers
) -> tuple[Float32Array, np.ndarray]:
    """[word, filter]: each maximum, and the place in its word where it was found."""
    require(table, np.float32, None, None, None)
    require_indices(characters, len(table), None)
    require_lengths(lengths, len(characters))
    found = np.full((len(lengths), table.shape[2]), -np.inf, np.float32)
    places = np.zeros(found.shape, np.int32)
    _maxima(table, characters, lengths, found, places)
    return found, places


def maxima_backward(
    gradient: Float32Array,
    places: np.ndarray,
    characters: Integers,
    lengths: Integers,
    by_entry: Float32Array,
) -> None:
    """Add the gradient by the table to `by_entry`. Only each maximum has any."""
    require(by_entry, np.float32, None, None, None)
    require(gradient, np.float32, len(lengths), by_entry.shape[2])
    require(places, np.int32, *gradient.shape)
    require_indices(characters, len(by_entry), None)
    require_lengths(lengths, len(characters))
    _maxima_backward(gradient, places, characters, lengths, by_entry)


@compiled
def _maxima(
    table: Float32Array,
    characters: Integers,
    lengths: Integers,
    found: Float32Array,
    places: np.ndarray,
) -> None:
    response, first, width = np.empty(table.shape[2], np.float32), 0, table.shape[1]
    for word, length in enumerate(lengths):
        best, winner = found[word], places[word]
        for place in range(length):
            for k in range(len(response)):
                response[k] = 0
            for offset in range(width):
                at = place + offset - (width - 1) // 2
                entry = table[characters[first + at] if 0 <= at < length else 0, offset]
                for k in range(len(response)):
                    response[k] += entry[k]
            for k in range(len(response)):
                value, highest, holder = response[k], best[k], winner[k]
                best[k] = value if value > highest else highest
                winner[k] = np.int32(place) if value > highest else holder
        first += length


@compiled
def _maxima_backward(
    gradient: Float32Array,
    places: np.ndarray,
    characters: Integers,
    lengths: Integers,
    by_entry: Float32Array,
) -> None:
    first, width = 0, by_entry.shape[1]
    for word, length in enumerate(lengths):
        # Going over every place is more work than going to each maximum, but it vectorises.
        winner, given = places[word], gradient[word]
        for place in range(length):
            for offset in range(width):
                at = place + offset - (width - 1) // 2
                entry = by_entry[characters[first + at] if 0 <= at < length else 0, offset]
                for k in range(len(entry)):
                    value = given[k]
                    entry[k] += value if winner[k] == np.int32(place) else np.float32(0)
        first += length
