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
_BF16_ROWS = 64


class LSTMOptions(NamedTuple):
    """Ways in which `LSTMFunction` may save time."""

    executor: Executor | None = None
    """If given, it runs the second direction."""
    dtype: torch.dtype = torch.float32
    """For the products over all tokens at once. The recurrence itself is always in float32."""


class LSTMFunction(torch.autograd.Function):
    """`apply(inputs, lengths, options, *weights)` returns the states [token, direction * unit].

    `weights` holds nn.LSTM's `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh` for each direction.
    """

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, lengths: Integers, options: LSTMOptions, *weights: Tensor
    ) -> Tensor:
        num_tokens = len(inputs)
        hidden_size = weights[1].shape[1]
        detached = [weight.detach() for weight in weights]
        cells = [detached[first : first + 4] for first in range(0, len(weights), 4)]
        inputs = _cast_and_pad(inputs.detach(), options)
        directions = recurrent.directions(lengths)
        states = np.empty((num_tokens, len(cells), hidden_size), np.float32)
        saved = np.empty((len(cells), num_tokens, recurrent.SAVED * hidden_size), np.float32)

        def run(n: int) -> tuple[Tensor, Tensor]:
            weight_ih, weight_hh, bias_ih, bias_hh = cells[n]
            weight_ih = weight_ih.to(options.dtype)
            recurrent.forward(
                projected=(inputs @ weight_ih.T)[:num_tokens].float().numpy(),
                forms=np.arange(num_tokens, dtype=np.int64),
                direction=directions[n],
                weight=pack(weight_hh.numpy().T),
                bias=(bias_ih + bias_hh).numpy(),
                states=states,
                saved=saved[n],
            )
            return weight_ih, weight_hh

        matrices = _map_directions(run, len(cells), options.executor)
        ctx.kept = inputs, matrices, directions, saved, options
        return torch.from_numpy(states.reshape(num_tokens, -1))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        inputs, matrices, directions, saved, options = ctx.kept
        num_tokens = len(grad_output)
        grad_states = grad_output.contiguous().numpy().reshape(num_tokens, len(matrices), -1)

        def run(n: int) -> tuple[Tensor, ...]:
            weight_ih, weight_hh = matrices[n]
            packed = pack(weight_hh.numpy())
            grads = recurrent.lstm_backward(grad_states, saved[n], directions[n], packed)
            grad_gates, grad_bias = map(torch.from_numpy, grads)
            grad_gates = _cast_and_pad(grad_gates, options)
            h_previous = _cast_and_pad(torch.from_numpy(saved[n, :, -packed.columns :]), options)
            grad_inputs = (grad_gates @ weight_ih)[:num_tokens].float()
            grad_weight_ih = (grad_gates.T @ inputs).float()
            grad_weight_hh = (grad_gates.T @ h_previous).float()
            return grad_inputs, grad_weight_ih, grad_weight_hh, grad_bias, grad_bias.clone()

        results = _map_directions(run, len(matrices), options.executor)
        grad_inputs = sum((result[0] for result in results[1:]), results[0][0])
        grad_weights = [grad for result in results for grad in result[1:]]
        return grad_inputs, None, None, *grad_weights


def _cast_and_pad(rows: Tensor, options: LSTMOptions) -> Tensor:
    """Return the rows in `options.dtype`, padded with zeros if that needed a cast."""
    if options.dtype == rows.dtype:
        return rows
    padded = rows.new_empty(
        -(-len(rows) // _BF16_ROWS) * _BF16_ROWS, rows.shape[1], dtype=options.dtype
    )
    padded[: len(rows)] = rows
    padded[len(rows) :] = 0
    return padded


def _map_directions(work: Callable[[int], T], count: int, executor: Executor | None) -> list[T]:
    if executor is None or count == 1:
        return list(map(work, range(count)))
    second = executor.submit(work, 1)
    return [work(0), second.result()]


class CharCNNFunction(torch.autograd.Function):
    """`apply(table, characters, lengths)` returns [word, filter]: see `kernels.embeddings`."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, characters: Integers, lengths: Integers) -> Tensor:
        pooled, ctx.argmax = char_cnn(table.contiguous().numpy(force=True), characters, lengths)
        ctx.shape = table.shape
        ctx.words = (characters, lengths)
        return torch.from_numpy(pooled)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        grad_table = np.zeros(ctx.shape, np.float32)
        characters, lengths = ctx.words
        grad_pooled = grad_output.contiguous().numpy()
        char_cnn_backward(grad_pooled, ctx.argmax, characters, lengths, grad_table)
        return torch.from_numpy(grad_table), None, None
