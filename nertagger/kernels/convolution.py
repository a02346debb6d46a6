"""The character CNN: filters over each character and its neighbours, then each one's maximum.

A filter's response is a sum of one number for each character under it, so it is looked up in a
table [character, offset, filter] and not multiplied out. Row 0 stands beyond both ends of a word.
"""

import numpy as np

from nertagger.kernels.arrays import Integers, Singles, require, require_indices, require_lengths
from nertagger.kernels.compiling import compiled


def maxima(table: Singles, characters: Integers, lengths: Integers) -> tuple[Singles, np.ndarray]:
    """[word, filter]: each maximum, and the place in its word where it was found."""
    require(table, np.float32, None, None, None)
    require_indices(characters, len(table), None)
    require_lengths(lengths, len(characters))
    found = np.full((len(lengths), table.shape[2]), -np.inf, np.float32)
    places = np.zeros(found.shape, np.int32)
    _maxima(table, characters, lengths, found, places)
    return found, places


def maxima_backward(
    gradient: Singles,
    places: np.ndarray,
    characters: Integers,
    lengths: Integers,
    by_entry: Singles,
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
    table: Singles, characters: Integers, lengths: Integers, found: Singles, places: np.ndarray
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
    gradient: Singles,
    places: np.ndarray,
    characters: Integers,
    lengths: Integers,
    by_entry: Singles,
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
