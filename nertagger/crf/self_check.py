"""Whether a GPU gets the Triton kernel: only once it has matched the plain one on that device."""

import warnings
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from nertagger.chain.posterior import END, START, Integers
from nertagger.crf.kernel import Kernel
from nertagger.crf.portable import PortableKernel
from nertagger.crf.potentials import Potentials, Transitions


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
