"""The textbook model, trained for as many epochs as speed.yaml has."""

from pathlib import Path
from typing import Any

import torch

from nertagger.config.loading import load_config
from scripts.bench.peers import Predict
from scripts.bench.textbook import Textbook


def train(folder: Path, splits: Any) -> None:
    model = Textbook(splits.train)
    examples = model.examples(splits.train)
    for _ in range(load_config(Path("configs/speed.yaml")).training.epochs):
        model.train_epoch(examples)
    del model.optimizer
    torch.save(model, folder / "model.pt")


def load(folder: Path) -> Predict:
    return torch.load(folder / "model.pt", weights_only=False).predict
