"""The training loop: one model, from its first epoch or its checkpoint to the saved result."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from nertagger.bundle.storage import digest, save_weights
from nertagger.errors import UserError, count
from nertagger.evaluation.run_record import DataFingerprints
from nertagger.evaluation.scoring import quick_f1
from nertagger.io.progress import Clock
from nertagger.model.building import as_tensors, weights_of
from nertagger.tagging.engine import Engine
from nertagger.training.distributed import Distributed
from nertagger.training.finishing import engine_of, tune
from nertagger.training.folder import RunFolder
from nertagger.training.history import Progress, TensorBoardLogger
from nertagger.training.job import Job
from nertagger.training.resuming import check_resumable, new_progress
from nertagger.training.trainer import Trainer

log = logging.getLogger(__name__)

# Broadcast in place of an epoch's number, to end the workers.
_STOP = 0
_MEASURES = {
    "teacher_dev": "agreement with the teacher",
    "weak_dev": "agreement with the corrected labels",
}
_ACCUMULATION_ADVICE = (
    "No finished epoch is lost: carry on with --resume and a higher training.accumulation, which "
    "gives the same updates in less memory."
)


def train_main(
    job: Job, trainer: Trainer, folder: RunFolder, resume: bool, logger: TensorBoardLogger
) -> tuple[Engine, Progress]:
    """Train in the main process, and return the best model's engine and the run's history.

    The best model is left in the folder, ready to tag.
    """
    progress = _start_or_resume(job, trainer, folder, resume)
    _fit(job, trainer, progress, folder, logger)
    model = trainer.model
    model.load_state_dict(as_tensors(folder.best_weights()))
    spec = tune(job, model)
    save_weights(folder.best, weights_of(model), spec.tuning)
    return engine_of(spec, model), progress


def train_worker(trainer: Trainer) -> None:
    """Train in another process: take the main one's state, and run each epoch that it names."""
    trainer.distributed.broadcast(trainer.tensors().values())
    while epoch := trainer.distributed.broadcast_int(_STOP):
        with memory_advice(_ACCUMULATION_ADVICE):
            trainer.train_epoch(epoch)


def _start_or_resume(job: Job, trainer: Trainer, folder: RunFolder, resume: bool) -> Progress:
    progress = new_progress(job, trainer.epochs)
    if resume and folder.checkpoint.exists():
        state, saved = folder.load_checkpoint()
        progress.history = saved.history
        progress.teacher = saved.teacher
        if saved.history:  # There is none yet where the run began with its teacher.
            check_resumable(saved, progress, trainer)
            trainer.load_state(state)
            folder.publish(progress, job.spec, weights_of(trainer.model))
    else:
        if resume:
            log.warning(f"{folder.path} has no checkpoint, so the run starts from epoch 1.")
        folder.clear()
    folder.save_config(job.config)
    _fingerprints(job, folder, progress).save(folder.seen)
    _log_start(job, trainer.distributed)
    return progress


def _log_start(job: Job, distributed: Distributed) -> None:
    sentences = count(len(job.splits.train), "sentence")
    types = count(len(job.spec.tagset.types), "type")
    depths = f" at {job.spec.chains} depths" if job.spec.nested else ""
    processes = f", in {distributed.world_size} processes" if distributed.world_size > 1 else ""
    log.info(
        f"Training on {sentences} by {job.spec.tokenizer.unit}, with {types}{depths}, "
        f"on {distributed.device}{processes}."
    )


def _fingerprints(job: Job, folder: RunFolder, progress: Progress) -> DataFingerprints:
    """Return those of this run's data, and of the data of the model that it starts from."""
    splits = job.splits
    base = job.config.training.start_from
    earlier = base and DataFingerprints.read(folder.path if job.resumed else base)
    salt = bytes.fromhex(digest([job.config.seed, progress.data])[:32])
    fingerprints = earlier or DataFingerprints(salt=salt)
    scored = splits.test if splits.is_dev_weak else [*splits.dev, *splits.test]
    return fingerprints.plus(splits.tokenizer, splits.checked, scored, splits.weak)


def _fit(
    job: Job, trainer: Trainer, progress: Progress, folder: RunFolder, logger: TensorBoardLogger
) -> None:
    """Run the remaining epochs, with a checkpoint after each."""
    keep_last_reason = _keep_last_reason(job, trainer)
    patience = None if keep_last_reason else trainer.config.patience
    done = len(progress.history)
    trainer.distributed.broadcast(trainer.tensors().values())
    clock = Clock("Training", (trainer.epochs - done) * trainer.batches)
    for epoch in range(done + 1, trainer.epochs + 1):
        if patience and progress.stale_epochs >= patience:
            log.info(f"Stopping early: dev F1 has not risen for {count(patience, 'epoch')}.")
            break
        entry = _train_and_evaluate(job, trainer, epoch, clock)
        if keep_last_reason:
            entry[keep_last_reason] = True
        progress.history.append(entry)
        folder.save_checkpoint(trainer.state(), progress)
        folder.publish(progress, job.spec, weights_of(trainer.model))
        logger.add(entry)
        _log_epoch(entry, trainer.epochs, is_best=progress.best is entry and not keep_last_reason)
        if not clock.has_reported and epoch < trainer.epochs:
            clock.report()
    trainer.distributed.broadcast_int(_STOP)


def _keep_last_reason(job: Job, trainer: Trainer) -> str | None:
    """Return why the last epoch is kept, as a key of the history, or None if dev chooses one."""
    if job.stand_in:
        return "weak_dev" if job.splits.is_dev_weak else "teacher_dev"
    if trainer.config.keep_last:
        return "keep_last"
    if job.dev_entities < trainer.config.min_dev_entities and trainer.epochs > 1:
        log.warning(
            f"Dev has {count(job.dev_entities, 'entity', 'entities')}, too few to choose an "
            "epoch by, so the last one is kept. Dev scores are rough; label more for data.dev."
        )
        return "small_dev"
    return None


def _train_and_evaluate(job: Job, trainer: Trainer, epoch: int, clock: Clock) -> dict[str, Any]:
    """Run one epoch in every process, and return its entry for the history."""
    started = time.perf_counter()
    with memory_advice(_ACCUMULATION_ADVICE):
        trainer.distributed.broadcast_int(epoch)
        loss = trainer.train_epoch(epoch, clock)
    dev_f1 = quick_f1(engine_of(job.spec, trainer.model), job.dev)
    return {
        "epoch": epoch,
        "loss": loss,
        "dev_f1": dev_f1,
        "seconds": round(time.perf_counter() - started, 2),
        "margin": trainer.config.dev_margin * _standard_error(dev_f1, job.dev_entities),
    }


def _standard_error(f1: float, entities: int) -> float:
    """Return how far chance moves an F1, taken as a proportion of the entities."""
    return math.sqrt(f1 * (1 - f1) / max(entities, 1))


def _log_epoch(entry: Mapping[str, Any], epochs: int, is_best: bool) -> None:
    mark = "  kept" if is_best else ""
    measure = next((name for key, name in _MEASURES.items() if entry.get(key)), "dev F1")
    log.info(
        f"epoch {entry['epoch']:>2}/{epochs}  loss {entry['loss']:7.3f}  "
        f"{measure} {100 * entry['dev_f1']:5.2f}  {entry['seconds']:.1f} s{mark}"
    )


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    """Turn running out of memory into a `UserError` that gives this advice."""
    try:
        yield
    except (torch.OutOfMemoryError, MemoryError):
        raise UserError(f"ran out of memory. {advice}") from None
