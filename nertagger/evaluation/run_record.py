"""What a run folder tells about a model's training. An export tells nothing."""

import json
import logging
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from nertagger.bundle.storage import run_folder
from nertagger.config.loading import load_config
from nertagger.config.schema import DataConfig
from nertagger.errors import UserError
from nertagger.evaluation.fingerprints import DataFingerprints
from nertagger.io.files import read_lines

log = logging.getLogger(__name__)


class Epoch(NamedTuple):
    epoch: float
    loss: float
    dev_f1: float
    keep_last: bool = False
    margin: float = 0.0


class RunRecord:
    """Each part is read when it is first needed, and is None or empty if the folder lacks it."""

    def __init__(self, model: Path | None = None, name: str | None = None) -> None:
        self.name = name or str(model or "The model")
        self._folder = model and run_folder(model)

    def detached(self) -> "RunRecord":
        """Return a record that has read all it needs, and so outlives the folder."""
        record = RunRecord()
        record.fingerprints = self.fingerprints
        record.history = self.history
        return record

    @cached_property
    def fingerprints(self) -> DataFingerprints | None:
        return DataFingerprints.read(self._folder) if self._folder else None

    @cached_property
    def data_config(self) -> DataConfig | None:
        try:
            return load_config(self._folder / "config.yaml").data if self._folder else None
        except UserError:
            return None

    @cached_property
    def history(self) -> list[Epoch]:
        if not (self._folder and (path := self._folder / "metrics.jsonl").exists()):
            return []
        try:
            return [_epoch(line) for _, line in read_lines(path)]
        except (UserError, ValueError, KeyError, TypeError):
            log.warning(f"{path}: damaged, so the learning curves are left out.")
            return []


def _epoch(line: str) -> Epoch:
    entry = json.loads(line)
    return Epoch(
        epoch=float(entry["epoch"]),
        loss=float(entry["loss"]),
        dev_f1=float(entry["dev_f1"]),
        keep_last=bool(entry.get("small_dev") or entry.get("keep_last")),
        margin=float(entry.get("margin", 0.0)),
    )
