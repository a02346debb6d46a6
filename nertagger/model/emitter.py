"""What a model asks of its emitter."""

from torch import Tensor, nn

from nertagger.crf.layer import CRF
from nertagger.features.batch import Batch
from nertagger.kernels.arrays import Integers


class Emitter(nn.Module):
    """Made from a spec. Called on a batch, it gives each tag's score: [token, tag]."""

    def prepare(self, data: Batch, tags: Integers, chain: CRF) -> None:
        """Count whatever needs the whole training set, before any gradient."""

    def penalty(self, batch: Batch) -> Tensor | float:
        """This batch's share of whatever the model adds to the loss."""
        return 0.0
