"""speed.yaml's model, without int8."""

from pathlib import Path
from typing import Any

from scripts.bench.peers import Predict, ours


def train(folder: Path, splits: Any) -> None:
    """It shares that model."""


def load(folder: Path) -> Predict:
    return ours.load(folder.with_name("ours"), "float32")
