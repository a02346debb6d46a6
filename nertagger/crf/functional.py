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


def log_likelihood(potentials: Potentials, tags: Integers) -> Tensor:
    """Return log P(tags) [sentence] for `tags` [token], in float32 or better."""
    return _to_result_dtype(_forward(potentials, tags), potentials)


def partial_log_likelihood(potentials: Potentials, evidence: Tensor) -> Tensor:
    """Return the log of the sum [sentence] of all paths' probabilities, weighted by `evidence`.

    Evidence is added to the emissions: 0 lets a tag pass, and minus infinity rules it out.
    """
    constrained = potentials._replace(emissions=potentials.emissions + evidence)
    return _to_result_dtype(_forward(potentials, None) - _forward(constrained, None), potentials)


def expected_log_likelihood(potentials: Potentials, teacher: Potentials) -> Tensor:
    """Return the expected log likelihood of the teacher's paths, summed over sentences.

    This is the negative cross-entropy of distillation. A path's score is linear in its counts, so
    the teacher's expected counts stand in for a path.
    """
    with torch.no_grad():
        kernel = kernel_for(teacher)
        weights = -torch.ones_like(kernel.forward(None))
        marginals, transition_counts = kernel.backward(weights)
    matrix = potentials.transitions.matrix().masked_fill(potentials.transitions.forbidden, 0)
    expected = (marginals * potentials.emissions).sum() + (transition_counts * matrix).sum()
    return _to_result_dtype(expected + _forward(potentials, None).sum(), potentials)


@torch.no_grad()
def posterior(potentials: Potentials) -> Posterior:
    """Return the distribution over paths, as NumPy arrays on the host."""
    alpha, marginals = kernel_for(potentials).posterior()
    return Posterior(
        alpha=alpha.numpy(force=True),
        marginals=marginals.numpy(force=True),
        lengths=potentials.lengths,
        transitions=potentials.transitions.matrix().cpu().double().numpy(),
    )


def kernel_for(potentials: Potentials) -> Kernel:
    return choose_kernel(potentials.emissions)(potentials)


def choose_kernel(emissions: Tensor) -> Callable[[Potentials], Kernel]:
    """Return the class of the fastest kernel that works for these emissions."""
    if emissions.is_cuda:
        return proven_kernel(emissions.device, emissions.dtype, emissions.shape[-1])
    if not (emissions.is_cpu and kernels.compiles()):
        return PortableKernel
    from nertagger.crf.cpu import CpuKernel

    return CpuKernel


@cache
def proven_kernel(
    device: torch.device, dtype: torch.dtype, size: int
) -> Callable[[Potentials], Kernel]:
    """Return the Triton kernel if it passes a self-test on this GPU, and else the portable one.

    The test also compiles every program that emissions of this type and size will need.
    """
    if find_spec("triton") is None:
        return PortableKernel
    try:
        from nertagger.crf.cuda import MAX_TAGS, CudaKernel

        if size > MAX_TAGS:
            return PortableKernel
        potentials, tags = _test_batch(device, dtype, size)
        actual = _outputs(CudaKernel(potentials), tags)
        expected = _outputs(PortableKernel(potentials), tags)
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


def _test_batch(device: torch.device, dtype: torch.dtype, size: int) -> tuple[Potentials, Integers]:
    """Return a small padded batch with forbidden transitions, and a possible path through it."""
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


def _outputs(kernel: Kernel, tags: Integers) -> dict[str, object]:
    likelihood = kernel.forward(tags)
    weights = torch.linspace(-1, 2, len(likelihood), device=likelihood.device)
    gradients = kernel.backward(weights)
    return {"forward": likelihood, "backward": gradients, "viterbi": kernel.viterbi()}


def _forward(potentials: Potentials, tags: Integers | None) -> Tensor:
    start, between, end, _ = potentials.transitions
    return _CRFFunction.apply(potentials.emissions, start, between, end, potentials, tags)


def _to_result_dtype(result: Tensor, potentials: Potentials) -> Tensor:
    return result.to(torch.promote_types(potentials.emissions.dtype, torch.float32))


class _CRFFunction(torch.autograd.Function):
    """One autograd node for the whole CRF: at these sizes a node costs more than the arithmetic."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        *tensors, potentials, ctx.tags = inputs
        ctx.save_for_backward(*tensors)
        ctx.kernel = kernel_for(potentials)
        ctx.forbidden = potentials.transitions.forbidden
        ctx.rows = potentials.rows
        ctx.lengths = potentials.lengths
        return ctx.kernel.forward(ctx.tags)

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():  # The caller means to differentiate the gradient too.
            return *_differentiable_gradients(ctx, weights), None, None
        grad_emissions, grad_matrix = ctx.kernel.backward(weights)
        grad_start = grad_matrix[START, :START]
        grad_between = grad_matrix[:START, :START]
        grad_end = grad_matrix[:START, END]
        return grad_emissions, grad_start, grad_between, grad_end, None, None


def _differentiable_gradients(ctx: Any, weights: Tensor) -> list[Tensor | None]:
    """Return gradients that can be differentiated again, by autograd through `reference`."""
    # Each view is a node of its own, in case one of these tensors was computed from another.
    inputs = [tensor.view_as(tensor) for tensor in ctx.saved_tensors]
    emissions, start, between, end = inputs
    transitions = Transitions(start, between, end, ctx.forbidden)
    kernel = PortableKernel(Potentials(emissions, ctx.rows, ctx.lengths, transitions))
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    result = kernel.forward(ctx.tags)
    gradients = iter(torch.autograd.grad(result, wanted, weights, create_graph=True))
    return [next(gradients) if tensor.requires_grad else None for tensor in inputs]
