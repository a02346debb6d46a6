"""An LSTM layer in one direction or both. It computes what nn.LSTM does, from the same weights."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from nertagger.kernels import recurrent
from nertagger.kernels.arrays import Integers
from nertagger.kernels.products import pack

T = TypeVar("T")


class LSTMFunction(torch.autograd.Function):
    """`apply(inputs, lengths, helper, *weights)`: the states [token, direction * unit].

    Each direction has nn.LSTM's four weights. A `helper` runs the second direction.
    """

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, lengths: Integers, helper: Executor | None, *weights: Tensor
    ) -> Tensor:
        inputs, detached = inputs.detach(), [weight.detach() for weight in weights]
        directions = [detached[first : first + 4] for first in range(0, len(weights), 4)]
        walks, tokens, size = recurrent.walks(lengths), np.arange(len(inputs)), weights[1].shape[1]
        states = np.empty((len(inputs), len(directions), size), np.float32)
        saved = np.empty((len(directions), len(inputs), recurrent.SAVED * size), np.float32)

        def run(n: int) -> None:
            from_input, from_state, input_bias, state_bias = directions[n]
            projected = torch.addmm(input_bias, inputs, from_input.T).numpy()
            packed, bias = pack(from_state.numpy().T), state_bias.numpy()
            recurrent.forward(projected, tokens, walks[n], packed, bias, states, saved[n])

        _each(run, len(directions), helper)
        ctx.kept = inputs, directions, walks, saved, helper
        return torch.from_numpy(states.reshape(len(inputs), -1))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, directions, walks, saved, helper = ctx.kept
        by_state = gradient.contiguous().numpy().reshape(len(inputs), len(directions), -1)

        def run(n: int) -> tuple[Tensor, ...]:
            from_input, from_state, *_ = directions[n]
            packed = pack(from_state.numpy())
            by_gate = torch.from_numpy(
                recurrent.lstm_backward(by_state, saved[n], walks[n], packed)
            )
            before, by_bias = torch.from_numpy(saved[n, :, -packed.columns :]), by_gate.sum(0)
            by_weights = by_gate.T @ inputs, by_gate.T @ before, by_bias, by_bias.clone()
            return by_gate @ from_input, *by_weights

        results = _each(run, len(directions), helper)
        by_input = sum((result[0] for result in results[1:]), results[0][0])
        return by_input, None, None, *(by_weight for _, *rest in results for by_weight in rest)


def _each(work: Callable[[int], T], count: int, helper: Executor | None) -> list[T]:
    if helper is None or count == 1:
        return list(map(work, range(count)))
    second = helper.submit(work, 1)
    return [work(0), second.result()]
