"""One model, from its first epoch or its checkpoint to the one that users load."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from nertagger.bundle.storage import load_bundle, save_weights
from nertagger.errors import UserError, count
from nertagger.evaluation.fingerprints import DataFingerprints
from nertagger.evaluation.scoring import quick_f1
from nertagger.io.progress import Clock
from nertagger.model.building import as_tensors, weights_of
from nertagger.tagging.engine import Engine
from nertagger.training.finishing import engine_of, tune
from nertagger.training.folder import RunFolder
from nertagger.training.history import Progress, TensorBoardLogger
from nertagger.training.job import Job
from nertagger.training.resuming import check_resumable, new_progress
from nertagger.training.trainer import Trainer

log = logging.getLogger(__name__)

_ACCUMULATE = (
    "No finished epoch is lost: carry on with --resume and a higher training.accumulation, which "
    "gives the same updates in less memory."
)


def train_main(
    job: Job, trainer: Trainer, folder: RunFolder, resume: bool, logger: TensorBoardLogger
) -> tuple[Engine, Progress]:
    """The first process's part. It leaves the best model in the folder, ready to tag."""
    progress = _begin(job, trainer, folder, resume)
    _fit(job, trainer, progress, folder, logger)
    model = trainer.model
    model.load_state_dict(as_tensors(load_bundle(folder.best)[1]))
    spec = tune(job, model)
    save_weights(folder.best, weights_of(model), spec.tuning)
    return engine_of(spec, model), progress


def train_worker(trainer: Trainer) -> None:
    """The other processes take the first one's state, and train whichever epoch it names."""
    trainer.distributed.broadcast(trainer.tensors().values())
    while epoch := trainer.distributed.broadcast_int(0):
        with memory_advice(_ACCUMULATE):
            trainer.train_epoch(epoch)


def _begin(job: Job, trainer: Trainer, folder: RunFolder, resume: bool) -> Progress:
    progress = new_progress(job, trainer.epochs)
    if resume and folder.checkpoint.exists():
        state, saved = folder.load_checkpoint()
        progress.history, progress.teacher = saved.history, saved.teacher
        if saved.history:  # There is none yet where the run began with its teacher.
            check_resumable(saved, progress, trainer)
            trainer.load_state(state)
            folder.publish(progress, job.spec, weights_of(trainer.model))
    else:
        if resume:
            log.warning(f"{folder.path} has no checkpoint, so the run starts from epoch 1.")
        folder.clear()
    folder.save_config(job.config)
    _seen(job, folder).save(folder.seen)
    distributed, unit = trainer.distributed, job.spec.tokenizer.unit
    depths = f" at {job.spec.chains} depths" if job.spec.nested else ""
    log.info(
        f"Training on {count(len(job.splits.train), 'sentence')} by {unit}, "
        f"with {count(len(job.spec.tagset.types), 'type')}{depths}, on {distributed.device}"
        + (f", in {distributed.world_size} processes." if distributed.world_size > 1 else ".")
    )
    return progress


def _seen(job: Job, folder: RunFolder) -> DataFingerprints:
    splits, base = job.splits, job.config.training.start_from
    own = DataFingerprints.of(splits.tokenizer, splits.train, [*splits.dev, *splits.test])
    earlier = DataFingerprints.read(folder.path if job.resumed else base) if base else None
    return own | earlier if earlier else own


def _fit(
    job: Job, trainer: Trainer, progress: Progress, folder: RunFolder, logger: TensorBoardLogger
) -> None:
    patience, kept = trainer.config.patience, {}
    if trainer.config.keep_last:
        patience, kept = None, {"keep_last": True}
    elif job.splits.dev_entities < trainer.config.min_dev_entities and trainer.epochs > 1:
        patience, kept = None, {"small_dev": True}
        log.warning(
            f"Dev has {count(job.splits.dev_entities, 'entity', 'entities')}, too few to choose an "
            "epoch by, so the last one is kept. Dev scores are rough; label more for data.dev."
        )
    trainer.distributed.broadcast(trainer.tensors().values())
    clock = Clock("Training", (trainer.epochs - len(progress.history)) * trainer.batches)
    for epoch in range(len(progress.history) + 1, trainer.epochs + 1):
        if patience and progress.stale_epochs >= patience:
            log.info(f"Stopping early: dev F1 has not risen for {count(patience, 'epoch')}.")
            break
        started = time.perf_counter()
        with memory_advice(_ACCUMULATE):
            loss = trainer.train_epoch(trainer.distributed.broadcast_int(epoch), clock)
        f1 = quick_f1(engine_of(job.spec, trainer.model), job.splits.dev)
        seconds = round(time.perf_counter() - started, 2)
        entry = {"epoch": epoch, "loss": loss, "dev_f1": f1, "seconds": seconds}
        entry["margin"] = trainer.config.dev_margin * _standard_error(f1, job.splits.dev_entities)
        progress.history.append(entry | kept)
        folder.save_checkpoint(trainer.state(), progress)
        folder.publish(progress, job.spec, weights_of(trainer.model))
        logger.add(progress.history[-1])
        mark = "  kept" if progress.best["epoch"] == epoch and not kept else ""
        log.info(
            f"epoch {epoch:>2}/{trainer.epochs}  loss {loss:7.3f}  dev F1 {100 * f1:5.2f}  "
            f"{seconds:.1f} s{mark}"
        )
        if not clock.has_reported and epoch < trainer.epochs:
            clock.report()
    trainer.distributed.broadcast_int(0)


def _standard_error(f1: float, entities: int) -> float:
    """Return how far chance moves an F1, taken as a proportion of the entities."""
    return math.sqrt(f1 * (1 - f1) / max(entities, 1))


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    try:
        yield
    except (torch.OutOfMemoryError, MemoryError):
        raise UserError(f"ran out of memory. {advice}") from None
