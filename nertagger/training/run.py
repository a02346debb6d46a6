"""A training run, from its config to its scores."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from nertagger import machine
from nertagger.bundle.storage import load_bundle, save_weights
from nertagger.config.loading import load_config
from nertagger.config.schema import Config
from nertagger.errors import UserError, count
from nertagger.files import to_json
from nertagger.inference.evaluation import evaluate, quick_f1
from nertagger.model.building import as_tensors, weights_of
from nertagger.model.device import torch_settings
from nertagger.outputs import write_file
from nertagger.training.assembly import assemble
from nertagger.training.finish.finishing import engine_of, tune
from nertagger.training.fit.distributed import joined
from nertagger.training.fit.trainer import Trainer
from nertagger.training.job import Job
from nertagger.training.resuming import check_resumable, new_progress, resumed_config
from nertagger.training.saving.folder import RunFolder
from nertagger.training.saving.progress import Progress
from nertagger.training.saving.tensorboard import TensorBoardLogger

log = logging.getLogger(__name__)

_ACCUMULATE = (
    "No finished epoch is lost: carry on with --resume and a higher training.accumulation, which "
    "gives the same updates in less memory."
)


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
        Under torchrun, both are None in every process but the first.

    Raises:
        UserError: For a fault in the config, the data or the folder.
    """
    return run(load_config(Path(config), overrides), resume, overwrite)


def run(config: Config, resume: bool, overwrite: bool) -> dict[str, Any]:
    if resume and overwrite:
        raise UserError("--resume and --overwrite contradict each other. Choose one.")
    folder = RunFolder(config.output)
    with (
        joined(config.device) as distributed,
        _own_torch_state(config.threads, distributed.device),
        _memory_advice("Free some, or train a smaller model or on another device."),
    ):
        if not distributed.rank:
            folder.check(resume, overwrite)
        saved = folder.load_checkpoint()[1] if resume and folder.checkpoint.exists() else None
        if saved:
            config = resumed_config(config, saved)
        logger = TensorBoardLogger(
            folder.events, config.training.tensorboard and not distributed.rank
        )
        with distributed.first_alone():
            job = assemble(config, distributed.device, folder.model() if saved else None)
        trainer = Trainer(job, distributed)
        if distributed.rank:
            _follow(trainer)
            return {"dev": None, "test": None}
        with folder.locked():
            folder.check(resume, overwrite)  # Another run may have finished in the meantime.
            progress = _begin(job, trainer, folder, resume)
            _fit(job, trainer, progress, folder, logger)
            return _finish(job, trainer, progress, folder)


def _begin(job: Job, trainer: Trainer, folder: RunFolder, resume: bool) -> Progress:
    progress = new_progress(job, trainer)
    if resume and folder.checkpoint.exists():
        state, saved = folder.load_checkpoint()
        check_resumable(saved, progress, trainer)
        trainer.load_state(state)
        progress.history = saved.history
        folder.publish(progress, job.spec, weights_of(trainer.model))
    else:
        if resume:
            log.warning(f"{folder.path} has no checkpoint, so the run starts from epoch 1.")
        folder.clear()
    folder.save_config(job.config)
    distributed, unit = trainer.distributed, job.spec.tokenizer.unit
    log.info(
        f"Training on {count(len(job.splits.train), 'sentence')} by {unit}, "
        f"with {count(len(job.spec.tagset.types), 'type')}, on {distributed.device}"
        + (f", in {distributed.size} processes." if distributed.size > 1 else ".")
    )
    return progress


def _fit(
    job: Job, trainer: Trainer, progress: Progress, folder: RunFolder, logger: TensorBoardLogger
) -> None:
    patience, small_dev = trainer.config.patience, {}
    if job.splits.dev_entities < trainer.config.min_dev_entities and trainer.epochs > 1:
        patience, small_dev = None, {"small_dev": True}
        log.warning(
            f"Dev has {count(job.splits.dev_entities, 'entity', 'entities')}, too few to choose an "
            "epoch by, so the last one is kept. Dev scores are rough; label more for data.dev."
        )
    trainer.distributed.copy(trainer.tensors().values())
    for epoch in range(len(progress.history) + 1, trainer.epochs + 1):
        if patience and progress.stale_epochs >= patience:
            log.info(f"Stopping early: dev F1 has not risen for {count(patience, 'epoch')}.")
            break
        started = time.perf_counter()
        with _memory_advice(_ACCUMULATE):
            loss = trainer.train_epoch(trainer.distributed.tell(epoch))
        f1 = quick_f1(engine_of(job.spec, trainer.model), job.splits.dev)
        seconds = round(time.perf_counter() - started, 2)
        entry = {"epoch": epoch, "loss": loss, "dev_f1": f1, "seconds": seconds}
        progress.history.append(entry | small_dev)
        folder.save_checkpoint(trainer.state(), progress)
        folder.publish(progress, job.spec, weights_of(trainer.model))
        logger.add(progress.history[-1])
        mark = "  best" if progress.best["epoch"] == epoch and not small_dev else ""
        log.info(
            f"epoch {epoch:>2}/{trainer.epochs}  loss {loss:7.3f}  dev F1 {100 * f1:5.2f}  "
            f"{seconds:.1f} s{mark}"
        )
    trainer.distributed.tell(0)


def _follow(trainer: Trainer) -> None:
    """The other processes take the first one's state, and train whichever epoch it names."""
    trainer.distributed.copy(trainer.tensors().values())
    while epoch := trainer.distributed.tell(0):
        with _memory_advice(_ACCUMULATE):
            trainer.train_epoch(epoch)


def _finish(job: Job, trainer: Trainer, progress: Progress, folder: RunFolder) -> dict[str, Any]:
    model, splits = trainer.model, job.splits
    model.load_state_dict(as_tensors(load_bundle(folder.best)[1]))
    spec = tune(job, model)
    save_weights(folder.best, weights_of(model), spec.tuning)
    engine = engine_of(spec, model)
    scores = {
        "dev": evaluate(engine, splits.dev),
        "test": evaluate(engine, splits.test) if splits.test else None,
    }
    write_file(folder.scores, to_json(scores, indent=2) + "\n")
    log.info(f"The best model, from epoch {progress.best['epoch']}, is in {folder.best}.")
    return scores


@contextmanager
def _memory_advice(advice: str) -> Iterator[None]:
    try:
        yield
    except (torch.OutOfMemoryError, MemoryError):
        raise UserError(f"ran out of memory. {advice}") from None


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
