"""nertagger with every default."""

from pathlib import Path
from typing import Any

import nertagger
from scripts.bench.peers.ours import load

__all__ = ["load", "train"]


def train(folder: Path, splits: Any) -> None:
    nertagger.train("configs/conll2003.yaml", {"output": folder, "device": "cpu"})
