"""The run folder, kept so that a run can be stopped at any moment and lose only its epoch.

`last/checkpoint.safetensors` is replaced in one step and is the truth. `best/` and `metrics.jsonl`
are written after it, and again on resuming, in case the run was stopped in between.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nertagger.bundle.blueprint import Blueprint
from nertagger.bundle.storage import FORMAT_VERSION, check_version, save_bundle
from nertagger.bundle.tensors import Arrays, load_tensors, save_tensors
from nertagger.errors import UserError
from nertagger.files import remove, replacing, to_json, write_file

_LOCK = ".lock"
# In the order of removal: without its checkpoint, what is left of a run can never be resumed.
_CONTENTS = ("last", "best", "scores.json", "metrics.jsonl", "tensorboard", "config.yaml")


@dataclass
class Progress:
    """What a checkpoint holds beside its tensors."""

    settings: dict[str, Any]
    """The config keys that shape the weights."""
    data: dict[str, str]
    """A checksum of each input."""
    epochs: int
    history: list[dict[str, Any]] = field(default_factory=list)
    format_version: int = FORMAT_VERSION

    @property
    def best(self) -> dict[str, Any]:
        """The epoch with the highest dev F1; of equals, the one trained longest."""
        return max(reversed(self.history), key=lambda entry: entry["dev_f1"])

    @property
    def stale_epochs(self) -> int:
        """Epochs since dev F1 last rose. A model that finds nothing yet is still starting."""
        scores = [entry["dev_f1"] for entry in self.history]
        return len(scores) - 1 - scores.index(max(scores)) if any(scores) else 0


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint, self.best = path / "last" / "checkpoint.safetensors", path / "best"

    def check(self, resume: bool, overwrite: bool) -> None:
        """Refuse to lose anything unasked."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"output: {self.path} is a file. Choose a folder.")
        names = {entry.name for entry in self.path.glob("*")}
        if _LOCK not in names and not self.checkpoint.exists() and names & {*_CONTENTS}:
            if not (overwrite and self.best.exists()):
                raise UserError(
                    f"output: {self.path} holds {min(names & {*_CONTENTS})}, which a run would "
                    "replace, and is not a run's folder. Choose another."
                )
        elif self.checkpoint.exists() and not (resume or overwrite):
            raise UserError(
                f"output: {self.path} already holds a run. Carry on with --resume, replace it "
                "with --overwrite, or choose another folder with output=PATH."
            )
        elif self.best.exists() and not self.checkpoint.exists() and not overwrite:
            raise UserError(
                f"output: {self.path} holds a model, but no checkpoint in last/ to resume from. "
                "Replace it with --overwrite, or choose another folder with output=PATH."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its process dies, so a killed run leaves none behind."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / _LOCK)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise UserError(
                f"output: another run is using {self.path}. Wait for it, or choose another folder."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def clear(self) -> None:
        for name in _CONTENTS:
            remove(self.path / name)

    def save_checkpoint(self, state: Arrays, progress: Progress) -> None:
        save_tensors(self.checkpoint, state, asdict(progress))

    def load_checkpoint(self) -> tuple[Arrays, Progress]:
        state, note = load_tensors(self.checkpoint, "Start again with --overwrite.")
        check_version(note["format_version"], self.checkpoint)
        return state, Progress(**note)

    def publish(self, progress: Progress, blueprint: Blueprint, weights: Arrays) -> None:
        """Bring `best/` and the log up to the checkpoint, whose `weights` these are."""
        if progress.best is progress.history[-1]:
            if self.best.exists():
                save_bundle(self.best, blueprint, weights)
            else:
                with replacing(self.best) as partial:
                    save_bundle(partial, blueprint, weights)
        lines = "".join(to_json(entry) + "\n" for entry in progress.history)
        write_file(self.path / "metrics.jsonl", lines)
