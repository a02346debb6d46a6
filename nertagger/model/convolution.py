"""The character CNN on a CPU, compiled by Numba.

A filter's response is a sum of one number for each character under it, so it is looked up in a
table [character, offset, filter] and not multiplied out. Only each maximum gets a gradient.
"""

from typing import Any

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable

from nertagger.features.batch import Integers

Array = NDArray[np.float32]


class Maxima(torch.autograd.Function):
    """`apply(table, windows, lengths)`: [word, filter], from `windows` [character, offset]."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, windows: Integers, lengths: Integers) -> Tensor:
        maxima = np.full((len(lengths), table.shape[2]), -np.inf, np.float32)
        ctx.shape, ctx.windows, ctx.winners = table.shape, windows, np.zeros(maxima.shape, np.int32)
        _find(table.contiguous().numpy(force=True), windows, lengths, maxima, ctx.winners)
        return torch.from_numpy(maxima)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        by_entry = np.zeros(ctx.shape, np.float32)
        _hand_back(gradient.contiguous().numpy(), ctx.windows, ctx.winners, by_entry)
        return torch.from_numpy(by_entry), None, None


@njit(cache=True, nogil=True)
def _find(
    table: Array, windows: Integers, lengths: Integers, maxima: Array, winners: NDArray[np.int32]
) -> None:
    response, first = np.empty(table.shape[2], np.float32), 0
    for word, length in enumerate(lengths):
        best, winner = maxima[word], winners[word]
        for place in range(first, first + length):
            for k in range(len(response)):
                response[k] = 0
            for offset in range(table.shape[1]):
                entry = table[windows[place, offset], offset]
                for k in range(len(response)):
                    response[k] += entry[k]
            for k in range(len(response)):
                value, highest, holder = response[k], best[k], winner[k]
                best[k] = value if value > highest else highest
                winner[k] = np.int32(place) if value > highest else holder
        first += length


@njit(cache=True, nogil=True)
def _hand_back(
    gradient: Array, windows: Integers, winners: NDArray[np.int32], by_entry: Array
) -> None:
    for word in range(len(winners)):
        for k in range(winners.shape[1]):
            for offset in range(windows.shape[1]):
                by_entry[windows[winners[word, k], offset], offset, k] += gradient[word, k]
