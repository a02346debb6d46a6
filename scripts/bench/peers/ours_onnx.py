"""The same model as an fp32 ONNX export."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from scripts.bench.peers.ours import load

__all__ = ["load", "train"]


def train(folder: Path, splits: Any) -> None:
    command = "-m", "nertagger", "export", folder.with_name("ours"), folder, "--format", "onnx"
    subprocess.run([sys.executable, *command], check=True)
