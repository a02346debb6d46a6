"""The CRF kernel for a CPU: hands NumPy views of a batch to the compiled `Lattice`."""

import numpy as np
import torch
from torch import Tensor

from nertagger.crf.kernel import Potentials
from nertagger.kernels.arrays import Integers
from nertagger.kernels.chain import whole_matrix
from nertagger.kernels.crf import Lattice


class CpuKernel:
    """A `Kernel` that computes in float64, on real tokens only."""

    def __init__(self, potentials: Potentials) -> None:
        emissions, self.rows, lengths, transitions = potentials
        self.emissions = _to_numpy(emissions)
        matrix = whole_matrix(
            start=_to_numpy(transitions.start),
            between=_to_numpy(transitions.between),
            end=_to_numpy(transitions.end),
            forbidden=transitions.forbidden.numpy(),
        )
        tokens = self.emissions.reshape(-1, emissions.shape[-1]).take(self.rows, 0)
        self.lattice = Lattice(tokens, lengths, matrix)

    def forward(self, tags: Integers | None) -> Tensor:
        return torch.from_numpy(self.lattice.forward(tags))

    def backward(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        grad_tokens, grad_transitions = self.lattice.backward(_to_numpy(weights).astype(np.float64))
        grad_emissions = np.zeros(self.emissions.shape, self.emissions.dtype)
        grad_emissions.reshape(-1, grad_tokens.shape[1])[self.rows] = grad_tokens
        grad_transitions = grad_transitions.astype(self.emissions.dtype)
        return torch.from_numpy(grad_emissions), torch.from_numpy(grad_transitions)

    def viterbi(self) -> Tensor:
        return torch.from_numpy(self.lattice.viterbi())

    def posterior(self) -> tuple[Tensor, Tensor]:
        alpha, marginals = self.lattice.posterior()
        return torch.from_numpy(alpha), torch.from_numpy(marginals)


def _to_numpy(tensor: Tensor) -> np.ndarray:
    """Return the tensor as an array, with half precision widened to float32."""
    return (tensor.float() if tensor.itemsize < 4 else tensor).numpy(force=True)
