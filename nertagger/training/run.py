"""A training run, from its config to its scores."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from nertagger import machine
from nertagger.config.loading import load_config
from nertagger.config.schema import Config
from nertagger.errors import UserError
from nertagger.files import to_json
from nertagger.inference.engine import Engine
from nertagger.inference.evaluation import evaluate
from nertagger.model.device import torch_settings
from nertagger.outputs import write_file
from nertagger.training.assembly import assemble
from nertagger.training.epochs import follow, lead, memory_advice
from nertagger.training.fit.distributed import joined
from nertagger.training.fit.trainer import Trainer
from nertagger.training.own_teacher import figures, train_teacher
from nertagger.training.planning.estimate import announce
from nertagger.training.prepare.splits import Splits, read_splits
from nertagger.training.prepare.supplying import say_what_was_kept
from nertagger.training.resuming import resumed_config
from nertagger.training.saving.folder import RunFolder
from nertagger.training.saving.progress import Progress
from nertagger.training.saving.tensorboard import TensorBoardLogger
from nertagger.training.teaching.distillation import labelled

log = logging.getLogger(__name__)


def train(
    config: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train the model that a YAML config describes, into the run folder that it names.

    Args:
        config: The config file.
        overrides: Values that replace the file's, by dotted key: `{"training.epochs": 3}`.
        resume: Carry on from the folder's checkpoint, if it has one.
        overwrite: Replace the run that is in the folder.

    Returns:
        The best model's scores, as in `scores.json`: `dev`, and `test` (None without test data).
        With `distillation.encoder`, `models` has the teacher's and the student's F1, speed and
        size. Under torchrun, both are None in every process but the first.

    Raises:
        UserError: For a fault in the config, the data or the folder.
    """
    return run(load_config(Path(config), overrides), resume, overwrite)


def run(
    config: Config, resume: bool, overwrite: bool, splits: Splits | None = None
) -> dict[str, Any]:
    """`splits` take the place of the config's data."""
    if resume and overwrite:
        raise UserError("--resume and --overwrite contradict each other. Choose one.")
    teaches = bool(config.distillation and config.distillation.encoder)
    folder = RunFolder(config.output, teaches)
    with (
        joined(config.device) as distributed,
        _own_torch_state(config.threads, distributed.device),
        memory_advice("Free some, or train a smaller model or on another device."),
        ExitStack() as held,
    ):
        if not distributed.rank:
            folder.check(resume, overwrite)
        saved = folder.load_checkpoint()[1] if resume and folder.checkpoint.exists() else None
        if saved:
            config = resumed_config(config, saved)
        logger = TensorBoardLogger(
            folder.events, config.training.tensorboard and not distributed.rank
        )
        if teaches and not saved and not distributed.rank:
            splits = splits or read_splits(config.data, config.model)
            announce(config, splits, distributed.device)
        job = assemble(config, folder.model() if saved else None, splits)
        if teaches:
            train_teacher(job, distributed, folder, saved, resume, overwrite)
            if not distributed.rank:
                held.enter_context(folder.locked())
            log.info("Now the teacher's labels, and then the student.")
            resume = True  # The student carries on the run that the teacher began.
        with distributed.first_alone():
            job = replace(job, taught=labelled(job.taught, config, job.spec, distributed.device))
        trainer = Trainer(job, distributed)
        if distributed.rank:
            follow(trainer)
            return {"dev": None, "test": None}
        with folder.locked():
            folder.check(resume, overwrite)  # Another run may have finished in the meantime.
            engine, progress = lead(job, trainer, folder, resume, logger)
            if (types := config.data.labelled_types) and (base := config.training.start_from):
                say_what_was_kept(engine, job.splits, types, base)
            return _scores(job.splits, engine, progress, folder, distributed.device)


def _scores(
    splits: Splits, engine: Engine, progress: Progress, folder: RunFolder, device: torch.device
) -> dict[str, Any]:
    types = splits.scored_types
    scores: dict[str, Any] = {
        "dev": evaluate(engine, splits.dev, types.get("dev")),
        "test": evaluate(engine, splits.test, types.get("test")) if splits.test else None,
    }
    if progress.teacher:
        student = figures(folder.best, splits, device)
        scores["models"] = {"teacher": progress.teacher, "student": student}
    write_file(folder.scores, to_json(scores, indent=2) + "\n")
    log.info(f"The best model, from epoch {progress.best['epoch']}, is in {folder.best}.")
    return scores


@contextmanager
def _own_torch_state(threads: int | None, device: torch.device) -> Iterator[None]:
    """Give the calling program its random numbers and its settings back afterwards."""
    dtype, threads = (
        torch.get_default_dtype(),
        threads or min(torch.get_num_threads(), machine.cores()),
    )
    torch.set_default_dtype(torch.float32)
    try:
        with (
            torch_settings(threads),
            torch.random.fork_rng([device] if device.type == "cuda" else []),
        ):
            yield
    finally:
        torch.set_default_dtype(dtype)
