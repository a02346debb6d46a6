"""The compiled LSTM and character CNN as autograd functions."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from nertagger.kernels import recurrent
from nertagger.kernels.arrays import Integers
from nertagger.kernels.embeddings import char_cnn, char_cnn_backward
from nertagger.kernels.products import pack

T = TypeVar("T")

# torch compiles a bf16 product anew for each shape, so the tokens are padded to a multiple of this.
_ROWS = 64


class Shortcuts(NamedTuple):
    """What the layer may use to save time."""

    helper: Executor | None = None
    """It runs the second direction."""
    dtype: torch.dtype = torch.float32
    """Of the products over all tokens at once. The recurrence itself is always in float32."""


class LSTMFunction(torch.autograd.Function):
    """`apply(inputs, lengths, shortcuts, *weights)`: the states [token, direction * unit].

    Each direction has nn.LSTM's four weights.
    """

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, lengths: Integers, shortcuts: Shortcuts, *weights: Tensor
    ) -> Tensor:
        count, size, detached = len(inputs), weights[1].shape[1], [w.detach() for w in weights]
        directions = [detached[first : first + 4] for first in range(0, len(weights), 4)]
        inputs, walks = _operand(inputs.detach(), shortcuts), recurrent.directions(lengths)
        states = np.empty((count, len(directions), size), np.float32)
        saved = np.empty((len(directions), count, recurrent.SAVED * size), np.float32)

        def run(n: int) -> tuple[Tensor, Tensor]:
            from_input, from_state, input_bias, state_bias = directions[n]
            from_input = from_input.to(shortcuts.dtype)
            projected = (inputs @ from_input.T)[:count].float().numpy()
            packed, bias = pack(from_state.numpy().T), (input_bias + state_bias).numpy()
            rows = np.arange(count, dtype=np.int64)
            recurrent.forward(projected, rows, walks[n], packed, bias, states, saved[n])
            return from_input, from_state

        ctx.kept = inputs, _each(run, len(directions), shortcuts.helper), walks, saved, shortcuts
        return torch.from_numpy(states.reshape(count, -1))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, directions, walks, saved, shortcuts = ctx.kept
        by_state = gradient.contiguous().numpy().reshape(len(gradient), len(directions), -1)

        def run(n: int) -> tuple[Tensor, ...]:
            from_input, from_state = directions[n]
            packed = pack(from_state.numpy())
            exact, total = recurrent.lstm_backward(by_state, saved[n], walks[n], packed)
            by_gate, by_bias = _operand(torch.from_numpy(exact), shortcuts), torch.from_numpy(total)
            before = _operand(torch.from_numpy(saved[n, :, -packed.columns :]), shortcuts)
            by_input = (by_gate @ from_input)[: len(gradient)].float()
            by_weights = ((by_gate.T @ side).float() for side in (inputs, before))
            return by_input, *by_weights, by_bias, by_bias.clone()

        results = _each(run, len(directions), shortcuts.helper)
        by_input = sum((result[0] for result in results[1:]), results[0][0])
        return by_input, None, None, *(by_weight for _, *rest in results for by_weight in rest)


def _operand(rows: Tensor, shortcuts: Shortcuts) -> Tensor:
    if shortcuts.dtype == rows.dtype:
        return rows
    padded = rows.new_empty(-(-len(rows) // _ROWS) * _ROWS, rows.shape[1], dtype=shortcuts.dtype)
    padded[: len(rows)], padded[len(rows) :] = rows, 0
    return padded


def _each(work: Callable[[int], T], count: int, helper: Executor | None) -> list[T]:
    if helper is None or count == 1:
        return list(map(work, range(count)))
    second = helper.submit(work, 1)
    return [work(0), second.result()]


class CharCNNFunction(torch.autograd.Function):
    """`apply(table, characters, lengths)`: [word, filter], as `kernels.convolution` describes."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, characters: Integers, lengths: Integers) -> Tensor:
        found, ctx.places = char_cnn(table.contiguous().numpy(force=True), characters, lengths)
        ctx.shape, ctx.words = table.shape, (characters, lengths)
        return torch.from_numpy(found)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        by_entry, (characters, lengths) = np.zeros(ctx.shape, np.float32), ctx.words
        char_cnn_backward(gradient.contiguous().numpy(), ctx.places, characters, lengths, by_entry)
        return torch.from_numpy(by_entry), None, None
