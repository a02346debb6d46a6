"""What every CRF kernel is given."""

from typing import NamedTuple

import torch
from torch import Tensor

from nertagger.crf.posterior import END, START, Integers


class Transitions(NamedTuple):
    start: Tensor  # [tag]
    between: Tensor  # [tag, tag], from row to column
    end: Tensor  # [tag]
    forbidden: Tensor  # [tag + 2, tag + 2], booleans

    def matrix(self) -> Tensor:
        """[tag + 2, tag + 2], with minus infinity where a move is forbidden."""
        matrix = torch.nn.functional.pad(self.between, (0, 2, 0, 2))
        matrix[START, :START] = self.start
        matrix[:START, END] = self.end
        return matrix.masked_fill(self.forbidden, -torch.inf)


class Scores(NamedTuple):
    """A batch of sentences, padded or not, in any floating-point type.

    An axis named `token` runs over the real tokens of all sentences, one sentence after another.
    The NumPy arrays stay on the host, so that reading them never waits for a GPU.
    """

    emissions: Tensor  # [..., tag]; flattening the leading axes gives its rows
    rows: Integers  # [token]: each token's row
    lengths: Integers  # [sentence], each at least 1
    transitions: Transitions
