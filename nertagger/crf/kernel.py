"""The inputs and the interface that all CRF kernels share."""

from typing import NamedTuple, Protocol

from torch import Tensor

from nertagger.crf.reference import transition_matrix
from nertagger.kernels.arrays import Integers


class Transitions(NamedTuple):
    start: Tensor  # [tag]
    between: Tensor  # [tag, tag], from row to column
    end: Tensor  # [tag]
    forbidden: Tensor  # [tag + 2, tag + 2], booleans

    def matrix(self) -> Tensor:
        """Return [tag + 2, tag + 2], with minus infinity where a transition is forbidden."""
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


class Kernel(Protocol):
    """The algorithms over one batch of `Potentials`. Any score may be minus infinity."""

    def forward(self, tags: Integers | None) -> Tensor:
        """Return, for each sentence, the score of `tags` [token] minus the log partition.

        Without tags, the score counts as 0.
        """

    def backward(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradients of `weights @ forward(tags)`: for emissions, and transitions.

        Each is the path's own counts minus the expected counts under the CRF.
        """

    def viterbi(self) -> Tensor:
        """Return the tags [token] of each sentence's best path."""

    def posterior(self) -> tuple[Tensor, Tensor]:
        """Return log alpha, up to a constant for each token, and the marginals: [token, tag]."""
