"""A run's history: what a checkpoint holds beside its tensors, and the TensorBoard log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nertagger.bundle.versions import FORMAT_VERSION, implied_keys
from nertagger.errors import needs_extra

# Version 1 did not record these keys, which a resumed run may change. They had these defaults.
_DEFAULTS_OF_VERSION_1 = {"data.holdout": 0.1, "training.patience": 15, "distillation.copies": 2}
_CHECKSUMS_OF_VERSION_1 = {
    "data.train": "data.train",
    "data.dev": "data.dev",
    "data.test": "data.test",
    "the teacher's text": "distillation.text",
}

# Marks the files that a run may remove, since other programs log into such folders too.
EVENTS_SUFFIX = ".nertagger"


@dataclass
class Progress:
    settings: dict[str, Any]
    """The run's config by dotted keys, without its paths, its device and how files are read."""
    data: dict[str, str]
    """A checksum of each input, by the key that names it."""
    epochs: int
    history: list[dict[str, Any]] = field(default_factory=list)
    teacher: dict[str, Any] | None = None
    """The figures of the run's own teacher, once it is finished."""
    format_version: int = FORMAT_VERSION

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Progress":
        """Return the progress in a checkpoint of any version, as this version would write it."""
        settings = saved["settings"]
        data = saved["data"]
        implied = implied_keys(saved["format_version"])
        if saved["format_version"] == 1:
            implied |= _DEFAULTS_OF_VERSION_1 | {"training.epochs": saved["epochs"]}
            data = {new: data[old] for old, new in _CHECKSUMS_OF_VERSION_1.items()}
        if "distillation" in settings:  # It is null, so it has no keys.
            implied = {
                key: value for key, value in implied.items() if not key.startswith("distillation.")
            }
        return cls(
            settings=implied | settings,
            data=data,
            epochs=saved["epochs"],
            history=saved["history"],
            teacher=saved.get("teacher"),
        )

    @property
    def best(self) -> dict[str, Any]:
        """The history's entry for the epoch that is kept."""
        return self.history[kept_epoch(self.history)]

    @property
    def stale_epochs(self) -> int:
        """Epochs since dev F1 last rose, or came within its margin of the highest."""
        scores = [entry["dev_f1"] for entry in self.history]
        if not any(scores):  # A model that finds nothing yet is still starting.
            return 0
        highest = max(scores)
        close = [index for index, entry in enumerate(self.history) if _upper_f1(entry) > highest]
        return len(scores) - 1 - max(close, default=scores.index(highest))


def kept_epoch(history: Sequence[Mapping[str, Any]]) -> int:
    """Return the index of the latest epoch that dev cannot tell from its best.

    The learning rate falls to zero, so of two epochs that only chance parts, the later is usually
    the better one on new text.
    """
    if any(map(history[-1].get, ("small_dev", "keep_last", "teacher_dev", "weak_dev"))):
        return len(history) - 1
    highest = max(entry["dev_f1"] for entry in history)
    return max(index for index, entry in enumerate(history) if _upper_f1(entry) >= highest)


def _upper_f1(entry: Mapping[str, Any]) -> float:
    return entry["dev_f1"] + entry.get("margin", 0.0)


class TensorBoardLogger:
    def __init__(self, folder: Path, enabled: bool) -> None:
        self._folder = folder
        self._open_writer = None
        if enabled:
            with needs_extra("tensorboard"):
                from torch.utils.tensorboard import SummaryWriter

            self._open_writer = SummaryWriter

    def add(self, entry: Mapping[str, float]) -> None:
        """Log one entry of the history. No file stays open, so a killed run loses no epoch."""
        if self._open_writer:
            with self._open_writer(str(self._folder), filename_suffix=EVENTS_SUFFIX) as writer:
                for name in entry.keys() - {"epoch"}:
                    writer.add_scalar(name, entry[name], entry["epoch"])
