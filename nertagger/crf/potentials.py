"""What every CRF kernel is given."""

from typing import NamedTuple

from torch import Tensor

from nertagger.chain.posterior import Integers
from nertagger.crf.reference import transition_matrix


class Transitions(NamedTuple):
    start: Tensor  # [tag]
    between: Tensor  # [tag, tag], from row to column
    end: Tensor  # [tag]
    forbidden: Tensor  # [tag + 2, tag + 2], booleans

    def matrix(self) -> Tensor:
        """[tag + 2, tag + 2], with minus infinity where a move is forbidden."""
        return transition_matrix(*self)


class Potentials(NamedTuple):
    """A batch of sentences, padded or not, in any floating-point type.

    An axis named `token` runs over the real tokens of all sentences, one sentence after another.
    The NumPy arrays stay on the host, so that reading them never waits for a GPU.
    """

    emissions: Tensor  # [..., tag]; flattening the leading axes gives its rows
    rows: Integers  # [token]: each token's row
    lengths: Integers  # [sentence], each at least 1
    transitions: Transitions
