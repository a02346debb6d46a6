"""What a model asks of its emitter."""

from torch import Tensor, nn

from nertagger.crf.layer import CRF
from nertagger.features.batch import Batch
from nertagger.kernels.arrays import Integers


class Emitter(nn.Module):
    """The part of a model below the CRF. Called on a batch, it returns emissions [token, tag]."""

    def prepare(self, data: Batch, tags: Integers, crf: CRF) -> None:
        """Gather statistics of the whole training set, before the first gradient step."""

    def penalty(self, batch: Batch) -> Tensor | float:
        """Return this batch's share of the regularisation term that is added to the loss."""
        return 0.0
