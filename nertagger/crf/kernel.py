"""The interface that every CRF kernel has."""

from typing import Protocol

from torch import Tensor

from nertagger.chain.posterior import Integers


class Kernel(Protocol):
    """The algorithms over one batch of `Potentials`. Any score may be minus infinity."""

    def forward(self, tags: Integers | None) -> Tensor:
        """[sentence]: the score of the path `tags` [token], if any, minus the log partition."""

    def backward(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of `weights @ forward(tags)` by the emissions and the transition matrix.

        Each is what the path uses, minus what a path drawn from the CRF is expected to use.
        """

    def viterbi(self) -> Tensor:
        """[token]: the tags of each sentence's best path."""

    def posterior(self) -> tuple[Tensor, Tensor]:
        """[token, tag]: log alpha, up to a constant for each token, and the marginals."""
