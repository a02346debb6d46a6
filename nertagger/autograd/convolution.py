"""The character CNN's maxima."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from nertagger.kernels.arrays import Integers
from nertagger.kernels.convolution import maxima, maxima_backward


class CharCNNFunction(torch.autograd.Function):
    """`apply(table, characters, lengths)`: [word, filter], as `kernels.convolution` describes."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, characters: Integers, lengths: Integers) -> Tensor:
        found, ctx.places = maxima(table.contiguous().numpy(force=True), characters, lengths)
        ctx.shape, ctx.words = table.shape, (characters, lengths)
        return torch.from_numpy(found)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        by_entry, (characters, lengths) = np.zeros(ctx.shape, np.float32), ctx.words
        maxima_backward(gradient.contiguous().numpy(), ctx.places, characters, lengths, by_entry)
        return torch.from_numpy(by_entry), None, None
