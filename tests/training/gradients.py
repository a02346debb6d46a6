"""Save one step's gradients. torchrun starts this as a script, too."""

import sys

import numpy as np
import torch

from nertagger.features.batch import Dataset
from nertagger.training.distributed import process_group
from tests.support import tiny_trainer


def gradients(accumulation=1):
    found = {}
    with process_group("cpu") as distributed:
        trainer = tiny_trainer({"training.accumulation": accumulation}, distributed)
        data, targets = trainer.epoch_data.plain
        for size in (7, 1):  # Shares that are unequal, and one that is empty.
            trainer.backward(Dataset(data), targets, np.arange(size))
            for name, weight in trainer.optimizer.weights.items():
                found[f"{size}/{name}"], weight.grad = weight.grad, None
    return found, distributed.rank


if __name__ == "__main__":
    found, rank = gradients(accumulation=2)
    torch.save(found, f"{sys.argv[1]}{rank}")
