"""Sums of a table's rows: over attributes, over a window of tokens, and over sets of words."""

import numpy as np

from nertagger.kernels.arrays import Integers, Singles, require, require_indices, require_lengths
from nertagger.kernels.compiling import compiled


def sum_rows(table: Singles, rows: Integers) -> Singles:
    """[item, column]: the sum of each item's `rows` [attribute, item]."""
    require(table, np.float32, None, None)
    require_indices(rows, len(table), None, None)
    sums = np.zeros((rows.shape[1], table.shape[1]), np.float32)
    _sum_rows(table, rows, sums)
    return sums


def mean_rows(table: Singles, rows: Integers, groups: Integers, count: int) -> Singles:
    """[group, column]: the mean of each group's `rows`, and 0 for a group that has none."""
    require(table, np.float32, None, None)
    require_indices(rows, len(table), None)
    require_indices(groups, count, len(rows))
    means = np.zeros((count, table.shape[1]), np.float32)
    _mean_rows(table, rows, groups, np.bincount(groups), means)
    return means


def add_windows(scores: Singles, forms: Integers, lengths: Integers, emissions: Singles) -> None:
    """Add to each token's emissions what those around it say: `scores` [form, offset * tag]."""
    require(emissions, np.float32, None, None)
    require(scores, np.float32, None, None)
    require_indices(forms, len(scores), len(emissions))
    require_lengths(lengths, len(emissions))
    _add_windows(scores, forms, lengths, emissions)


@compiled
def _sum_rows(table: Singles, rows: Integers, sums: Singles) -> None:
    for item in range(len(sums)):
        total = sums[item]
        for attribute in range(len(rows)):
            row = table[rows[attribute, item]]
            for k in range(len(total)):
                total[k] += row[k]


@compiled
def _mean_rows(
    table: Singles, rows: Integers, groups: Integers, sizes: Integers, means: Singles
) -> None:
    for use, group in enumerate(groups):
        mean, row, share = means[group], table[rows[use]], np.float32(1 / sizes[group])
        for k in range(len(mean)):
            mean[k] += share * row[k]


@compiled
def _add_windows(scores: Singles, forms: Integers, lengths: Integers, emissions: Singles) -> None:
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
