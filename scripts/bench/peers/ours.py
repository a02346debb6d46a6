"""nertagger with configs/speed.yaml. Its tagging includes confidences."""

from pathlib import Path
from typing import Any

import nertagger
from scripts.bench.peers import Predict


def train(folder: Path, splits: Any) -> None:
    nertagger.train("configs/speed.yaml", {"output": folder, "device": "cpu"})


def load(folder: Path, precision: Any = "auto") -> Predict:
    tagger = nertagger.load(folder, precision=precision)
    return lambda texts: [[(e.start, e.end, e.label) for e in es] for es in tagger.predict(texts)]
