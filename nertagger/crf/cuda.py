"""The CRF for a GPU: hands a batch to `triton_kernels`, with one launch for each pass.

A pass takes less time on the GPU than its launch takes on the host. So this module makes few calls
to torch, and none that synchronises.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from nertagger.crf import triton_kernels
from nertagger.crf.kernel import Potentials
from nertagger.kernels.arrays import Integers

# A program holds all transitions in registers, and the next power of two would not fit.
MAX_TAGS = 128
# `num_warps` for each block size. More than 8 would halve each thread's registers.
WARPS = {16: 1, 32: 4, 64: 8, MAX_TAGS: 8}


class CudaKernel:
    """A `Kernel` that computes in float32, or in float64 if the emissions are that."""

    def __init__(self, potentials: Potentials) -> None:
        emissions, self.rows, self.lengths, transitions = potentials
        start, between, end, forbidden = transitions
        self.size = emissions.shape[-1]
        device = emissions.device
        self.block = min(width for width in WARPS if width >= self.size)
        dtype = torch.float64 if emissions.dtype == torch.float64 else torch.float32
        self.inputs = [
            *(tensor.to(device, dtype).contiguous() for tensor in (emissions, start, between, end)),
            forbidden.to(device).contiguous(),
        ]
        self.emissions = self.inputs[0]

    def forward(self, tags: Integers | None) -> Tensor:
        self.indices = self._indices(tags)
        self.alpha = self.emissions.new_empty((len(self.rows), self.size))
        self.saved_transitions = self.emissions.new_empty((self.size, self.size + 1))
        results = self.emissions.new_empty(len(self.lengths), dtype=torch.float64)
        outputs = self.alpha, self.saved_transitions, results
        self._launch(triton_kernels.forward, *self.inputs, *outputs)
        return results

    def backward(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        weights = weights.double().contiguous()
        grad_emissions = torch.zeros_like(self.emissions)
        # A matrix for each sentence, because atomic additions to one would come in any order.
        shape = len(self.lengths), self.size + 2, self.size + 2
        grad_transitions = self.emissions.new_zeros(shape)
        inputs = self.alpha, self.saved_transitions, weights
        self._launch(triton_kernels.backward, *inputs, grad_emissions, grad_transitions)
        return grad_emissions, grad_transitions.sum(0)

    def viterbi(self) -> Tensor:
        self.indices = self._indices(None)
        _, _, path = self.indices
        best_scores = self.emissions.new_empty((len(self.rows), self.size))
        self._launch(triton_kernels.viterbi, *self.inputs, best_scores)
        return path

    def posterior(self) -> tuple[Tensor, Tensor]:
        # The marginals are the gradient of the log partition, which `forward` negates.
        weights = torch.full_like(self.forward(None), -1)
        marginals, _ = self.backward(weights)
        _, rows, _ = self.indices
        return self.alpha, marginals.view(-1, self.size).index_select(0, rows)

    def _indices(self, tags: Integers | None) -> tuple[Tensor, ...]:
        """Return the programs' `bounds`, `rows` and `path`, sent to the GPU in one copy."""
        path = np.full(len(self.rows), -1) if tags is None else tags
        parts = [0], self.lengths.cumsum(), self.rows, path
        indices = torch.from_numpy(np.concatenate(parts, dtype=np.int64))
        if self.emissions.is_cuda:  # Triton's interpreter takes tensors on the CPU.
            with torch.cuda.device_of(self.emissions):
                indices = indices.pin_memory().to(self.emissions.device, non_blocking=True)
        return indices.split_with_sizes((len(self.lengths) + 1, len(self.rows), len(self.rows)))

    def _launch(self, program: Any, *arguments: Tensor) -> None:
        # Triton launches on the current device, wherever the arguments are.
        with torch.cuda.device_of(self.emissions):
            program[(len(self.lengths),)](
                *self.indices, *arguments, self.size, BLOCK=self.block, num_warps=WARPS[self.block]
            )
