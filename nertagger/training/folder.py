"""The run folder, kept so that a run can be stopped at any moment and lose only its epoch.

`last/checkpoint.safetensors` is replaced in one step and is the truth. `best/` and `metrics.jsonl`
are written after it, and again on resuming, in case the run was stopped in between. A run's own
teacher is trained as a run inside `last/`, and then kept in `teacher/`. A run that overwrites
another is trained inside `last/` too, and moves up when it is finished. Any other file in the
folder is the user's, and is never touched.
"""

import json
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.storage import (
    DESCRIPTION,
    GRAPH,
    WEIGHTS,
    Arrays,
    load_bundle,
    load_tensors,
    save_bundle,
    save_tensors,
    save_weights,
)
from nertagger.bundle.versions import check_version
from nertagger.config.loading import dump_config
from nertagger.config.schema import Config
from nertagger.errors import UserError
from nertagger.evaluation.run_record import SEEN
from nertagger.io.files import to_json
from nertagger.io.outputs import PARTIAL, replace_together, write_file
from nertagger.training.history import EVENTS_SUFFIX, Progress

log = logging.getLogger(__name__)

_ELSEWHERE = "choose another folder with output=PATH."

_CONFIG_TITLE = (
    "# Every key of this run. nertagger writes this file anew whenever the run starts.\n"
)

_MAX_BYTES_READ = 2**22
_KEY_LINE = re.compile(r"^(\w+):", re.M)
_FIRST_KEYS = ["output", "seed", "device", "threads", "cache", "data", "model", "training"]


class RunFolder:
    def __init__(self, path: Path, teaches: bool = False) -> None:
        """`teaches` says that the run trains a teacher of its own."""
        self.path = path
        self.best = path / "best"
        self.teacher = path / "teacher"
        self.events = path / "tensorboard"
        self.checkpoint = path / "last" / "checkpoint.safetensors"
        self.config = path / "config.yaml"
        self.scores = path / "scores.json"
        self.seen = path / SEEN
        self._metrics = path / "metrics.jsonl"
        self._model_files = [self.best / DESCRIPTION, self.best / WEIGHTS]
        self._lock_file = path / ".nertagger-lock"
        self._lock = FileLock(self._lock_file)
        self._trains_teacher = teaches

        # In the order of removal: without its checkpoint, what is left can never be resumed.
        self._files = [
            self.checkpoint,
            *self._model_files,
            self.scores,
            self.seen,
            self._metrics,
            self.config,
        ]
        self._folders = [self.checkpoint.parent, self.best]
        if teaches:
            self._files += [self.teacher / DESCRIPTION, self.teacher / WEIGHTS]
            self._folders += [self.teacher, self.teacher_run.path]

    @property
    def teacher_run(self) -> "RunFolder":
        """Where the run's teacher is trained."""
        return RunFolder(self.checkpoint.parent / "teacher")

    @property
    def successor(self) -> "RunFolder":
        """Where the run that overwrites this one is trained."""
        return RunFolder(self.checkpoint.parent / "next", self._trains_teacher)

    def needs_successor(self, resume: bool, overwrite: bool) -> bool:
        """Whether a model must stay here until the run that replaces it is finished."""
        if resume:
            return self.successor.config.exists()
        return overwrite and any(map(Path.exists, [self.checkpoint, *self._model_files]))

    @contextmanager
    def replaced_by_successor(self) -> Iterator[None]:
        """Move the successor's files here once the block has trained it.

        If the block fails, this run stays as it is, and so does a successor that can be resumed.
        """
        successor = self.successor
        with self.locked():
            try:
                yield
                self._take_over(successor)
            finally:
                if not successor.checkpoint.exists():
                    # With the teacher of any earlier successor, which was stopped and given up.
                    RunFolder(successor.path, teaches=True).remove()

    def _take_over(self, successor: "RunFolder") -> None:
        moves = dict(zip(successor._files, self._files, strict=True))
        moves |= {file: self.events / file.name for file in successor._event_files()}
        if self._has_edited_config():
            del moves[successor.config]
        # The checkpoint goes first and comes last, so that it never stands beside another's model.
        moves[successor.checkpoint] = moves.pop(successor.checkpoint)
        replace_together(moves.items(), stale=[self.checkpoint, *self._event_files()])
        self.teacher_run.remove()
        if not self._trains_teacher and (self.teacher / DESCRIPTION).exists():
            log.info(f"The earlier run's teacher stays in {self.teacher}. This run had none.")

    def how_to_carry_on(self, overwrite: bool) -> str:
        """Return the advice for a run that was stopped."""
        if not overwrite:
            return "To carry on, run the same command with --resume."
        if self.successor.checkpoint.exists() or not self.scores.exists():
            return "To carry on, run the same command with --resume in place of --overwrite."
        return "No epoch was finished, and the old run is as it was. Run the same command again."

    def _event_files(self) -> list[Path]:
        return list(self.events.glob(f"events.out.tfevents.*{EVENTS_SUFFIX}"))

    def check(self, resume: bool, overwrite: bool) -> None:
        """Refuse to replace a run without `overwrite`, and to replace a user's file at all."""
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise UserError(f"output: {self.path} is a file. Choose a folder.")
        for name in (DESCRIPTION, WEIGHTS, GRAPH):
            if (self.path / name).exists():
                raise UserError(
                    f"output: {self.path} holds {name}, so it would be opened as an exported "
                    f"model and not as this run. Move that away, or {_ELSEWHERE}"
                )
        if foreign := next(self._foreign_paths(resume), None):
            raise UserError(
                f"output: nertagger did not write {foreign}, which a run would replace, so this is "
                f"not a run's folder. Move that away, or {_ELSEWHERE}"
            )
        if self.needs_successor(resume, overwrite):
            return
        if self.checkpoint.exists() and not (resume or overwrite):
            raise UserError(
                f"output: {self.path} already holds a run. Carry on with --resume, replace it "
                f"with --overwrite, or {_ELSEWHERE}"
            )
        models = (file for file in self._files if file.name in (DESCRIPTION, WEIGHTS))
        if any(map(Path.exists, models)) and not (self.checkpoint.exists() or overwrite):
            raise UserError(
                f"output: {self.path} holds a model, but no checkpoint in last/ to resume from. "
                f"Replace it with --overwrite, or {_ELSEWHERE}"
            )

    def _foreign_paths(self, resume: bool) -> Iterator[Path]:
        """Yield whatever lies where the run writes, and is not the run's."""
        has_run = any(map(_is_run_file, [self.checkpoint, *self._model_files]))
        for folder in self._folders:
            # Behind a link may lie another run's files, so only the run that is there follows one.
            may_follow = resume and has_run and folder.is_dir()
            if (folder.is_symlink() and not may_follow) or (
                folder.exists() and not folder.is_dir()
            ):
                yield folder
        for file in self._files:
            if file == self.config and has_run:
                continue  # If the user has edited it, it stays as it is.
            if os.path.lexists(file) and not _is_run_file(file):
                yield file
        if self._trains_teacher:
            yield from self.teacher_run._foreign_paths(resume)
            # Either would be opened in place of the teacher.
            yield from filter(Path.exists, [self.teacher / "best", self.teacher / GRAPH])
        lock = self._lock_file
        if lock.is_symlink() or (lock.exists() and (not lock.is_file() or lock.stat().st_size)):
            yield lock

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out of the folder, and remove the partial files of a killed one.

        The lock is reentrant. The system drops it when its process dies, so its file means nothing.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise UserError(
                f"output: another run is using {self.path}. Wait for it, or choose another folder."
            ) from None
        try:
            self._remove_partial_files()
            yield
        finally:
            self._lock.release()

    def _remove_partial_files(self) -> None:
        prefixes = tuple(f".{file.name}" for file in self._files)
        for folder in (self.path, *self._folders):
            for path in folder.glob(f".*{PARTIAL}"):
                if path.is_file() and path.name.startswith(prefixes):
                    path.unlink()

    def clear(self) -> None:
        """Remove the files that nertagger wrote, and leave the user's."""
        for file in filter(_is_run_file, self._files):
            file.unlink()
        for file in self._event_files():
            file.unlink()
        if self._trains_teacher:
            self.teacher_run.remove()

    def remove(self) -> None:
        """Clear the run, and take its folders away if that leaves them empty."""
        self.clear()
        self._lock_file.unlink(missing_ok=True)
        for folder in (*reversed(self._folders), self.events, self.path):
            with suppress(OSError):
                folder.rmdir()

    def save_config(self, config: Config) -> None:
        if not self._has_edited_config():
            write_file(self.config, _CONFIG_TITLE + dump_config(config))

    def _has_edited_config(self) -> bool:
        edited = os.path.lexists(self.config) and not _is_run_file(self.config)
        if edited:
            log.warning(f"{self.config} has been edited, so it is not brought up to date.")
        return edited

    def save_checkpoint(self, state: Arrays, progress: Progress) -> None:
        self.scores.unlink(missing_ok=True)
        save_tensors(self.checkpoint, state, asdict(progress))

    def load_checkpoint(self) -> tuple[Arrays, Progress]:
        state, note = load_tensors(self.checkpoint, "Start again with --overwrite.")
        check_version(note["format_version"], self.checkpoint)
        return state, Progress.from_json(note)

    def model(self) -> tuple[ModelSpec, Arrays] | None:
        """Return the best model so far, or None if the run stopped before it had saved one."""
        return load_bundle(self.best) if all(map(Path.exists, self._model_files)) else None

    def publish(self, progress: Progress, spec: ModelSpec, weights: Arrays) -> None:
        """Bring `best/` and metrics.jsonl up to the checkpoint, whose `weights` these are."""
        if progress.best is progress.history[-1]:
            if all(map(Path.exists, self._model_files)):
                save_weights(self.best, weights, spec.tuning)
            else:
                save_bundle(self.best, spec, weights)
        self._save_metrics(progress)

    def best_weights(self) -> Arrays:
        """Return those of the epoch that is kept. From then on, `best/` holds them."""
        return load_bundle(self.best)[1]

    def _save_metrics(self, progress: Progress) -> None:
        write_file(self._metrics, "".join(to_json(entry) + "\n" for entry in progress.history))


class ScratchFolder(RunFolder):
    """The folder of a run that nobody can resume, as it is removed afterwards.

    Saving each epoch would take a fifth of a small run's time, so only the end is saved.
    """

    def save_checkpoint(self, state: Arrays, progress: Progress) -> None:
        pass

    def publish(self, progress: Progress, spec: ModelSpec, weights: Arrays) -> None:
        if progress.best is progress.history[-1]:
            self._kept = spec, {name: weight.copy() for name, weight in weights.items()}
        self._progress = progress

    def best_weights(self) -> Arrays:
        save_bundle(self.best, *self._kept)
        self._save_metrics(self._progress)
        return self._kept[1]


def _is_run_file(path: Path) -> bool:
    """Whether nertagger wrote this file of a run folder. It never writes a link."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as stream:
        text = stream.read(_MAX_BYTES_READ).decode(errors="replace")
    try:
        return _RECOGNISERS[path.name](text)
    except (ValueError, TypeError, KeyError, RecursionError, yaml.YAMLError):
        return False


def _is_tensors(text: str) -> bool:
    return '{"__metadata__":{"nertagger":' in text[:40]


def _is_description(text: str) -> bool:
    return bool(re.match(r'\{"format_version": \d+, "model": \{', text))


def _is_log(text: str) -> bool:
    entries = [json.loads(line) for line in text.splitlines()]
    return bool(entries) and all(
        list(entry)[:4] == ["epoch", "loss", "dev_f1", "seconds"] for entry in entries
    )


def _is_scores(text: str) -> bool:
    scores = json.loads(text)
    return list(scores)[:2] == ["dev", "test"] and "ill_formed" in scores["dev"]


def _is_config(text: str) -> bool:
    """It has every section in order. A comment is the user's, and so makes the file theirs."""
    body = text.removeprefix(_CONFIG_TITLE)
    keys = _KEY_LINE.findall(body)
    if keys[: len(_FIRST_KEYS)] != _FIRST_KEYS:
        return False
    scalars = (token for token in yaml.scan(body) if isinstance(token, yaml.ScalarToken))
    return body.count("#") == sum(scalar.value.count("#") for scalar in scalars)


_RECOGNISERS: dict[str, Callable[[str], bool]] = {
    "checkpoint.safetensors": _is_tensors,
    "model.safetensors": _is_tensors,
    "seen.safetensors": _is_tensors,
    "model.json": _is_description,
    "metrics.jsonl": _is_log,
    "scores.json": _is_scores,
    "config.yaml": _is_config,
}
