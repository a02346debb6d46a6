"""The interface that every CRF kernel has, the choice between them, and the bridge to autograd."""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from nertagger.crf.portable import PortableKernel
from nertagger.crf.scores import END, START, Integers, Scores


class Kernel(Protocol):
    """The algorithms over one batch of `Scores`. Any score may be minus infinity."""

    def forward(self, tags: Integers) -> Tensor:
        """[sentence]: the score of the path `tags` [token], minus the log partition."""

    def backward(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of `weights @ forward(tags)` by the emissions and the transition matrix.

        Each is what the path uses, minus what a path drawn from the CRF is expected to use.
        """

    def viterbi(self) -> Tensor:
        """[token]: the tags of each sentence's best path."""


def kernel_for(scores: Scores) -> Kernel:
    return choose_kernel(scores.emissions)(scores)


def choose_kernel(emissions: Tensor) -> Callable[[Scores], Kernel]:
    if not emissions.is_cpu:
        return PortableKernel
    from nertagger.crf.cpu import CpuKernel  # Numba is slow to import, and a GPU has no use for it.

    return CpuKernel


def log_likelihood(scores: Scores, tags: Integers) -> Tensor:
    """[sentence]: the log probability of the path `tags` [token], in float32 or better."""
    start, between, end, _ = scores.transitions
    return _LogLikelihood.apply(scores.emissions, start, between, end, scores, tags)


class _LogLikelihood(torch.autograd.Function):
    """One node for the whole CRF: at these sizes a node costs more than the arithmetic does."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        emissions, *_, scores, tags = inputs
        ctx.kernel = kernel_for(scores)
        return ctx.kernel.forward(tags).to(torch.promote_types(emissions.dtype, torch.float32))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        emissions, matrix = ctx.kernel.backward(weights)
        start, between, end = matrix[START, :START], matrix[:START, :START], matrix[:START, END]
        return emissions, start, between, end, None, None
