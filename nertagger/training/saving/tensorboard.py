"""The optional TensorBoard log."""

from collections.abc import Mapping
from pathlib import Path

from nertagger.errors import needs_extra

# Marks the files that a run may remove, since other programs log into such folders too.
EVENTS_SUFFIX = ".nertagger"


class TensorBoardLogger:
    def __init__(self, folder: Path, wanted: bool) -> None:
        self._folder, self._writer = folder, None
        if wanted:
            with needs_extra("tensorboard"):
                from torch.utils.tensorboard import SummaryWriter

            self._writer = SummaryWriter

    def add(self, entry: Mapping[str, float]) -> None:
        """One line of metrics.jsonl. Nothing stays open, so a killed run loses no epoch."""
        if self._writer:
            with self._writer(str(self._folder), filename_suffix=EVENTS_SUFFIX) as writer:
                for name in entry.keys() - {"epoch"}:
                    writer.add_scalar(name, entry[name], entry["epoch"])
