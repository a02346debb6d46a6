"""Lookups in embedding tables: sums, means, feature windows, and the character CNN.

A CNN filter's response is a sum of one number for each character under it. So it is looked up in a
table [character, offset, filter] and not multiplied out. Row 0 pads both ends of a word.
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
    """Return the sum [item, column] of each item's `rows` [attribute, item] of the table."""
    require(table, np.float32, None, None)
    require_indices(rows, len(table), None, None)
    sums = np.zeros((rows.shape[1], table.shape[1]), np.float32)
    _sum_rows(table, rows, sums)
    return sums


def mean_rows(table: Float32Array, rows: Integers, groups: Integers, count: int) -> Float32Array:
    """Return the mean [group, column] of each group's `rows`, and 0 for an empty group."""
    require(table, np.float32, None, None)
    require_indices(rows, len(table), None)
    require_indices(groups, count, len(rows))
    means = np.zeros((count, table.shape[1]), np.float32)
    _mean_rows(table, rows, groups, np.bincount(groups), means)
    return means


def add_windows(
    scores: Float32Array, forms: Integers, lengths: Integers, emissions: Float32Array
) -> None:
    """Add to each token's emissions the `scores` [form, offset * tag] of the tokens around it."""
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
    for index, group in enumerate(groups):
        mean = means[group]
        row = table[rows[index]]
        share = np.float32(1 / sizes[group])
        for k in range(len(mean)):
            mean[k] += share * row[k]


@compiled
def _add_windows(
    scores: Float32Array, forms: Integers, lengths: Integers, emissions: Float32Array
) -> None:
    size = emissions.shape[1]
    first = 0
    width = scores.shape[1] // size
    for length in lengths:
        for position in range(length):
            total = emissions[first + position]
            for offset in range(width):
                neighbour = position + offset - (width - 1) // 2
                if 0 <= neighbour < length:
                    row = scores[forms[first + neighbour], offset * size :]
                    for k in range(size):
                        total[k] += row[k]
        first += length


def char_cnn(
    table: Float32Array, characters: Integers, lengths: Integers
) -> tuple[Float32Array, np.ndarray]:
    """Return each filter's maximum over each word, and its position. Both are [word, filter]."""
    require(table, np.float32, None, None, None)
    require_indices(characters, len(table), None)
    require_lengths(lengths, len(characters))
    pooled = np.full((len(lengths), table.shape[2]), -np.inf, np.float32)
    argmax = np.zeros(pooled.shape, np.int32)
    _char_cnn(table, characters, lengths, pooled, argmax)
    return pooled, argmax


def char_cnn_backward(
    grad_pooled: Float32Array,
    argmax: np.ndarray,
    characters: Integers,
    lengths: Integers,
    grad_table: Float32Array,
) -> None:
    """Add the table's gradient to `grad_table`. Only the positions in `argmax` contribute."""
    require(grad_table, np.float32, None, None, None)
    require(grad_pooled, np.float32, len(lengths), grad_table.shape[2])
    require(argmax, np.int32, *grad_pooled.shape)
    require_indices(characters, len(grad_table), None)
    require_lengths(lengths, len(characters))
    _char_cnn_backward(grad_pooled, argmax, characters, lengths, grad_table)


@compiled
def _char_cnn(
    table: Float32Array,
    characters: Integers,
    lengths: Integers,
    pooled: Float32Array,
    argmax: np.ndarray,
) -> None:
    response = np.empty(table.shape[2], np.float32)
    first = 0
    width = table.shape[1]
    for word, length in enumerate(lengths):
        best = pooled[word]
        word_argmax = argmax[word]
        for position in range(length):
            for k in range(len(response)):
                response[k] = 0
            for offset in range(width):
                neighbour = position + offset - (width - 1) // 2
                character = characters[first + neighbour] if 0 <= neighbour < length else 0
                entry = table[character, offset]
                for k in range(len(response)):
                    response[k] += entry[k]
            for k in range(len(response)):
                value = response[k]
                highest = best[k]
                best_position = word_argmax[k]
                best[k] = value if value > highest else highest
                word_argmax[k] = np.int32(position) if value > highest else best_position
        first += length


@compiled
def _char_cnn_backward(
    grad_pooled: Float32Array,
    argmax: np.ndarray,
    characters: Integers,
    lengths: Integers,
    grad_table: Float32Array,
) -> None:
    first = 0
    width = grad_table.shape[1]
    for word, length in enumerate(lengths):
        # Going over every place is more work than going to each maximum, but it vectorises.
        word_argmax = argmax[word]
        word_grad = grad_pooled[word]
        for position in range(length):
            for offset in range(width):
                neighbour = position + offset - (width - 1) // 2
                character = characters[first + neighbour] if 0 <= neighbour < length else 0
                entry = grad_table[character, offset]
                for k in range(len(entry)):
                    value = word_grad[k]
                    entry[k] += value if word_argmax[k] == np.int32(position) else np.float32(0)
        first += length
