"""The CRF kernel for a CPU: hands NumPy views of a batch to the compiled `Lattice`."""

import numpy as np
import torch
from torch import Tensor

from nertagger.crf.kernel import Potentials
from nertagger.kernels.arrays import Integers
from nertagger.kernels.chain import whole_matrix
from nertagger.kernels.crf import Lattice


class CpuKernel:
    """See `kernel.Kernel`."""

    def __init__(self, potentials: Potentials) -> None:
        emissions, self.rows, lengths, (start, between, end, forbidden) = potentials
        self.source = _array(emissions)
        matrix = whole_matrix(_array(start), _array(between), _array(end), forbidden.numpy())
        tokens = self.source.reshape(-1, emissions.shape[-1]).take(self.rows, 0)
        self.lattice = Lattice(tokens, lengths, matrix)

    def forward(self, tags: Integers | None) -> Tensor:
        return torch.from_numpy(self.lattice.forward(tags))

    def backward(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        by_token, grad_transitions = self.lattice.backward(_array(weights).astype(np.float64))
        grad_emissions = np.zeros(self.source.shape, self.source.dtype)
        grad_emissions.reshape(-1, by_token.shape[1])[self.rows] = by_token
        grad_transitions = grad_transitions.astype(self.source.dtype)
        return torch.from_numpy(grad_emissions), torch.from_numpy(grad_transitions)

    def viterbi(self) -> Tensor:
        return torch.from_numpy(self.lattice.viterbi())

    def posterior(self) -> tuple[Tensor, Tensor]:
        alpha, marginals = self.lattice.posterior()
        return torch.from_numpy(alpha), torch.from_numpy(marginals)


def _array(tensor: Tensor) -> np.ndarray:
    return (tensor.float() if tensor.itemsize < 4 else tensor).numpy(force=True)
