"""The interface that every CRF kernel has, the choice between them, and the bridge to autograd."""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from nertagger.crf.portable import PortableKernel
from nertagger.crf.posterior import END, START, Integers, Posterior
from nertagger.crf.scores import Scores
from nertagger.crf.trial import proven_kernel


class Kernel(Protocol):
    """The algorithms over one batch of `Scores`. Any score may be minus infinity."""

    def forward(self, tags: Integers | None) -> Tensor:
        """[sentence]: the score of the path `tags` [token], if any, minus the log partition."""

    def backward(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of `weights @ forward(tags)` by the emissions and the transition matrix.

        Each is what the path uses, minus what a path drawn from the CRF is expected to use.
        """

    def viterbi(self) -> Tensor:
        """[token]: the tags of each sentence's best path."""

    def posterior(self) -> tuple[Tensor, Tensor]:
        """[token, tag]: log alpha, up to a constant for each token, and the marginals."""


def kernel_for(scores: Scores) -> Kernel:
    return choose_kernel(scores.emissions)(scores)


def choose_kernel(emissions: Tensor) -> Callable[[Scores], Kernel]:
    if emissions.is_cuda:
        return proven_kernel(emissions.device, emissions.dtype, emissions.shape[-1])
    if not emissions.is_cpu:
        return PortableKernel
    from nertagger.crf.cpu import CpuKernel  # Numba is slow to import, and a GPU has no use for it.

    return CpuKernel


@torch.no_grad()
def posterior_of(kernel: Kernel, scores: Scores) -> Posterior:
    alpha, marginals = (tensor.numpy(force=True) for tensor in kernel.posterior())
    matrix = scores.transitions.matrix().cpu().double().numpy()
    return Posterior(alpha, marginals, scores.lengths, matrix)


def log_likelihood(scores: Scores, tags: Integers) -> Tensor:
    """[sentence]: the log probability of the path `tags` [token], in float32 or better."""
    return _rounded(_forward(scores, tags), scores)


def partial_log_likelihood(scores: Scores, evidence: Tensor) -> Tensor:
    """[sentence]: the log of the summed probabilities of all paths, each weighted by `evidence`.

    Evidence is added to the emissions: 0 lets a tag pass, and minus infinity rules it out.
    """
    agreeing = scores._replace(emissions=scores.emissions + evidence)
    return _rounded(_forward(scores, None) - _forward(agreeing, None), scores)


def expected_log_likelihood(scores: Scores, teacher: Scores) -> Tensor:
    """The log likelihood of paths drawn from `teacher`, in expectation and summed over sentences.

    A path's score is linear in what it uses, so the teacher's expected counts stand in for a path.
    """
    with torch.no_grad():
        kernel = kernel_for(teacher)
        emitted, moved = kernel.backward(-torch.ones_like(kernel.forward(None)))
    matrix = scores.transitions.matrix().masked_fill(scores.transitions.forbidden, 0)
    expected = (emitted * scores.emissions).sum() + (moved * matrix).sum()
    return _rounded(expected + _forward(scores, None).sum(), scores)


def _forward(scores: Scores, tags: Integers | None) -> Tensor:
    start, between, end, _ = scores.transitions
    return _Forward.apply(scores.emissions, start, between, end, scores, tags)


def _rounded(result: Tensor, scores: Scores) -> Tensor:
    return result.to(torch.promote_types(scores.emissions.dtype, torch.float32))


class _Forward(torch.autograd.Function):
    """One node for the whole CRF: at these sizes a node costs more than the arithmetic does."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        *_, scores, tags = inputs
        ctx.kernel = kernel_for(scores)
        return ctx.kernel.forward(tags)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        emissions, matrix = ctx.kernel.backward(weights)
        start, between, end = matrix[START, :START], matrix[:START, :START], matrix[:START, END]
        return emissions, start, between, end, None, None
