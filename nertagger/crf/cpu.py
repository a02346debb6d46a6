"""The CRF kernel for a CPU: hands NumPy views of a batch to the compiled `Lattice`."""

import numpy as np
import torch
from torch import Tensor

from nertagger.chain.posterior import Integers, whole_matrix
from nertagger.crf.potentials import Potentials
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
        by_token, by_transition = self.lattice.backward(_array(weights).astype(np.float64))
        by_emission = np.zeros(self.source.shape, self.source.dtype)
        by_emission.reshape(-1, by_token.shape[1])[self.rows] = by_token
        by_transition = by_transition.astype(self.source.dtype)
        return torch.from_numpy(by_emission), torch.from_numpy(by_transition)

    def viterbi(self) -> Tensor:
        return torch.from_numpy(self.lattice.viterbi())

    def posterior(self) -> tuple[Tensor, Tensor]:
        alpha, marginals = self.lattice.posterior()
        return torch.from_numpy(alpha), torch.from_numpy(marginals)


def _array(tensor: Tensor) -> np.ndarray:
    return (tensor.float() if tensor.itemsize < 4 else tensor).numpy(force=True)
