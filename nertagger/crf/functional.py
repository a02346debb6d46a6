"""The CRF's likelihoods under autograd, each on the fastest kernel for its device."""

import warnings
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nertagger import kernels
from nertagger.crf.kernel import Kernel, Potentials, Transitions
from nertagger.crf.portable import PortableKernel
from nertagger.kernels.arrays import Integers
from nertagger.kernels.chain import END, START, Posterior


def kernel_for(potentials: Potentials) -> Kernel:
    return choose_kernel(potentials.emissions)(potentials)


def choose_kernel(emissions: Tensor) -> Callable[[Potentials], Kernel]:
    if emissions.is_cuda:
        return proven_kernel(emissions.device, emissions.dtype, emissions.shape[-1])
    if not (emissions.is_cpu and kernels.compiles()):
        return PortableKernel
    from nertagger.crf.cpu import CpuKernel

    return CpuKernel


@torch.no_grad()
def posterior(potentials: Potentials) -> Posterior:
    alpha, marginals = (t.numpy(force=True) for t in kernel_for(potentials).posterior())
    matrix = potentials.transitions.matrix().cpu().double().numpy()
    return Posterior(alpha, marginals, potentials.lengths, matrix)


def log_likelihood(potentials: Potentials, tags: Integers) -> Tensor:
    """[sentence]: the log probability of the path `tags` [token], in float32 or better."""
    return _rounded(_forward(potentials, tags), potentials)


def partial_log_likelihood(potentials: Potentials, evidence: Tensor) -> Tensor:
    """[sentence]: the log of the summed probabilities of all paths, each weighted by `evidence`.

    Evidence is added to the emissions: 0 lets a tag pass, and minus infinity rules it out.
    """
    agreeing = potentials._replace(emissions=potentials.emissions + evidence)
    return _rounded(_forward(potentials, None) - _forward(agreeing, None), potentials)


def expected_log_likelihood(potentials: Potentials, teacher: Potentials) -> Tensor:
    """The log likelihood of paths drawn from `teacher`, in expectation and summed over sentences.

    A path's score is linear in what it uses, so the teacher's expected counts stand in for a path.
    """
    with torch.no_grad():
        kernel = kernel_for(teacher)
        emitted, moved = kernel.backward(-torch.ones_like(kernel.forward(None)))
    matrix = potentials.transitions.matrix().masked_fill(potentials.transitions.forbidden, 0)
    expected = (emitted * potentials.emissions).sum() + (moved * matrix).sum()
    return _rounded(expected + _forward(potentials, None).sum(), potentials)


def _forward(potentials: Potentials, tags: Integers | None) -> Tensor:
    start, between, end, _ = potentials.transitions
    return CRFFunction.apply(potentials.emissions, start, between, end, potentials, tags)


def _rounded(result: Tensor, potentials: Potentials) -> Tensor:
    return result.to(torch.promote_types(potentials.emissions.dtype, torch.float32))


class CRFFunction(torch.autograd.Function):
    """One node for the whole CRF: at these sizes a node costs more than the arithmetic does."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        *tensors, potentials, ctx.tags = inputs
        ctx.save_for_backward(*tensors)
        ctx.kernel, ctx.forbidden = kernel_for(potentials), potentials.transitions.forbidden
        ctx.rows, ctx.lengths = potentials.rows, potentials.lengths
        return ctx.kernel.forward(ctx.tags)

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():  # The caller means to differentiate the gradient too.
            return *_differentiable_gradients(ctx, weights), None, None
        emissions, matrix = ctx.kernel.backward(weights)
        start, between, end = matrix[START, :START], matrix[:START, :START], matrix[:START, END]
        return emissions, start, between, end, None, None


def _differentiable_gradients(ctx: Any, weights: Tensor) -> list[Tensor | None]:
    """Autograd's, through the textbook's algorithms. A kernel's own gradients have no history."""
    # Each view is a node of its own, in case one of these tensors was computed from another.
    emissions, start, between, end = inputs = [t.view_as(t) for t in ctx.saved_tensors]
    transitions = Transitions(start, between, end, ctx.forbidden)
    kernel = PortableKernel(Potentials(emissions, ctx.rows, ctx.lengths, transitions))
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    found = iter(torch.autograd.grad(kernel.forward(ctx.tags), wanted, weights, create_graph=True))
    return [next(found) if tensor.requires_grad else None for tensor in inputs]


@cache
def proven_kernel(
    device: torch.device, dtype: torch.dtype, size: int
) -> Callable[[Potentials], Kernel]:
    """The kernel for such emissions. Its trial compiles every program that they will need."""
    if find_spec("triton") is None:
        return PortableKernel
    try:
        from nertagger.crf.cuda import MAX_TAGS, CudaKernel

        if size > MAX_TAGS:
            return PortableKernel
        potentials, tags = _small_case(device, dtype, size)
        actual = _answers(CudaKernel(potentials), tags)
        expected = _answers(PortableKernel(potentials), tags)
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_dtype=False)
    except torch.OutOfMemoryError:
        raise  # This says nothing about the kernel, so it must not be remembered.
    except Exception as error:  # Triton, its assembler and the C compiler each raise their own.
        warnings.warn(
            f"The CRF's Triton kernel failed its trial on {device}, so the slower plain kernel "
            f"will serve. {type(error).__name__}: {error}",
            RuntimeWarning,
            stacklevel=2,
        )
        return PortableKernel
    return CudaKernel


def _small_case(device: torch.device, dtype: torch.dtype, size: int) -> tuple[Potentials, Integers]:
    """Ragged, padded sentences under constraints, and a possible path through them."""
    random = np.random.default_rng(0)  # Its own generator leaves the caller's seeds alone.

    def normal(*shape: int) -> Tensor:
        # Sums of 64ths are exact, so rounding cannot make the kernels prefer different paths.
        return torch.from_numpy(random.normal(0, 64, shape).round() / 64).to(device, dtype)

    lengths = np.array([2, 5, 1])
    rows = np.flatnonzero(np.arange(lengths.max()) < lengths[:, None])
    tags = random.integers(size, size=len(rows))
    forbidden = random.random((size + 2, size + 2)) < 0.3
    forbidden[tags[:-1], tags[1:]] = forbidden[START, tags] = forbidden[tags, END] = False
    transitions = Transitions(
        normal(size), normal(size, size), normal(size), torch.from_numpy(forbidden).to(device)
    )
    return Potentials(normal(len(lengths), lengths.max(), size), rows, lengths, transitions), tags


def _answers(kernel: Kernel, tags: Integers) -> dict[str, object]:
    likelihood = kernel.forward(tags)
    weights = torch.linspace(-1, 2, len(likelihood), device=likelihood.device)
    gradients = kernel.backward(weights)
    return {"forward": likelihood, "backward": gradients, "viterbi": kernel.viterbi()}
