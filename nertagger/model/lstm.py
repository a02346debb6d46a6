"""A small LSTM layer on a CPU: the loops of `lstm_loops`, under autograd.

It computes what nn.LSTM does, from the same parameters, and saves in three ways. It skips padding.
The two directions can run at once. And where an input depends on its word alone, it is projected
once for each distinct word, which is three fifths of the arithmetic.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from nertagger.features.batch import Integers
from nertagger.model.lstm_loops import Matrix, backward, forward, product

T = TypeVar("T")


class Direction(NamedTuple):
    walk: tuple[Integers, Integers, int]  # first tokens and lengths, longest first, and the stride
    input_weight: Matrix
    weight: Matrix
    bias: Matrix

    def run(self, inputs: Matrix, forms: Integers, states: Matrix, saved: Matrix) -> None:
        forward(
            product(inputs, self.input_weight.T),
            self.bias,
            forms,
            *self.walk,
            self.weight,
            states,
            saved,
        )

    def gradients(self, inputs: Matrix, saved: Matrix, by_state: Matrix) -> list[Matrix]:
        """By the inputs, and by nn.LSTM's four parameters."""
        gates, size = self.weight.shape
        by_gate = backward(by_state, saved, *self.walk, self.weight)
        by_input = product(by_gate, self.input_weight)[:, : inputs.shape[1]]
        by_weights = (product(read.T, by_gate)[:, :gates].T for read in (inputs, saved[:, -size:]))
        return [
            by_input,
            *map(np.ascontiguousarray, by_weights),
            *(by_gate.sum(0) for _ in range(2)),
        ]


def infer(
    inputs: Tensor, forms: Integers, lengths: Integers, parameters: Sequence[Tensor]
) -> Tensor:
    """[token, direction * unit], from `inputs` [form, feature], with no gradient."""
    directions, values = _directions(lengths, parameters), inputs.numpy(force=True)
    states = np.empty((len(forms), len(directions), parameters[1].shape[1]), np.float32)
    for number, direction in enumerate(directions):
        direction.run(values, forms, states[:, number], np.empty((0, 0), np.float32))
    return torch.from_numpy(states).flatten(1)


class Learn(torch.autograd.Function):
    """`apply(inputs, lengths, helper, *parameters)`. A `helper` runs the second direction."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, lengths: Integers, helper: Executor | None, *parameters: Tensor
    ) -> Tensor:
        directions, values = _directions(lengths, parameters), inputs.numpy(force=True)
        tokens, size = np.arange(len(values)), parameters[1].shape[1]
        states = np.empty((len(values), len(directions), size), np.float32)
        saved = np.empty((len(directions), len(values), 7 * size), np.float32)
        _each(
            lambda n: directions[n].run(values, tokens, states[:, n], saved[n]),
            len(directions),
            helper,
        )
        ctx.kept = directions, values, saved, helper
        return torch.from_numpy(states.reshape(len(values), -1))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        directions, values, saved, helper = ctx.kept
        by_state = np.split(gradient.numpy(), len(directions), 1)
        results = _each(
            lambda n: directions[n].gradients(values, saved[n], by_state[n].copy()),
            len(directions),
            helper,
        )
        by_input = torch.from_numpy(np.asarray(sum(result[0] for result in results)))
        return by_input, None, None, *(torch.from_numpy(a) for r in results for a in r[1:])


def _directions(lengths: Integers, parameters: Sequence[Tensor]) -> list[Direction]:
    order = (-lengths).argsort(kind="stable")
    ends, lengths = lengths.cumsum()[order], lengths[order]
    walks = (ends - lengths, lengths, 1), (ends - 1, lengths, -1)
    arrays = [parameter.numpy(force=True) for parameter in parameters]
    return [
        Direction(walk, arrays[n], arrays[n + 1], arrays[n + 2] + arrays[n + 3])
        for walk, n in zip(walks, range(0, len(arrays), 4), strict=False)
    ]


def _each(work: Callable[[int], T], count: int, helper: Executor | None) -> list[T]:
    if helper is None or count == 1:
        return list(map(work, range(count)))
    second = helper.submit(work, 1)
    return [work(0), second.result()]
