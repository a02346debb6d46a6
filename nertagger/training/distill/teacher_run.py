"""The teacher that a run trains for itself, over `distillation.encoder`."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from nertagger.bundle.storage import DESCRIPTION, WEIGHTS, is_model, load_bundle, save_bundle
from nertagger.errors import UserError
from nertagger.evaluation.scoring import quick_f1
from nertagger.tagging.engine import Engine
from nertagger.tagging.loading import backend_for
from nertagger.training.distill.head import train_head
from nertagger.training.distill.recipe import has_head_stage, teacher_config, teacher_splits
from nertagger.training.distributed import Distributed
from nertagger.training.epochs import train_main, train_worker
from nertagger.training.folder import RunFolder
from nertagger.training.history import Progress, TensorBoardLogger
from nertagger.training.job import Job, assemble
from nertagger.training.resuming import check_same_data, new_progress
from nertagger.training.splits import DataSplits
from nertagger.training.trainer import Trainer

log = logging.getLogger(__name__)


def train_teacher(
    student: Job,
    distributed: Distributed,
    folder: RunFolder,
    saved: Progress | None,
    resume: bool,
    overwrite: bool,
) -> None:
    """Train the teacher into the folder's `teacher/`, and put its figures in the checkpoint."""
    progress = new_progress(student, epochs=0)
    if saved:
        check_same_data(saved, progress)
    is_finished = bool(saved and saved.teacher)
    if distributed.broadcast_int(int(is_finished)):  # The others may not see the folder.
        if not distributed.rank:
            _keep_teacher(folder)
        return

    settings = student.config.distillation
    assert settings is not None
    teacher_folder = folder.teacher_run
    config = teacher_config(student.config, teacher_folder.path)
    resumes = bool(saved and settings.tuned_layers) and teacher_folder.checkpoint.exists()
    with distributed.main_process_first():
        saved_model = teacher_folder.model() if resumes else None
        job = assemble(config, saved_model, teacher_splits(student.splits))
    job = replace(job, stand_in=student.stand_in)
    trainer = Trainer(job, distributed) if settings.tuned_layers else None
    if distributed.rank:
        if trainer:
            train_worker(trainer)
        return

    with folder.locked():
        folder.check(resume, overwrite)
        if not saved:
            folder.clear()
            folder.save_checkpoint({}, progress)
        folder.save_config(student.config)
        log.info(f"First the teacher, over {config.model.pretrained.transformer}.")
        spec, weights, folds = job.spec, job.weights, None
        if trainer:
            with teacher_folder.locked():
                logger = TensorBoardLogger(teacher_folder.events, enabled=False)
                train_main(job, trainer, teacher_folder, resume=resumes, logger=logger)
            del trainer  # With its optimizer, it is several times as large as the encoder.
            spec, weights = load_bundle(teacher_folder.best)
        if has_head_stage(settings.tuned_layers, settings.self_training):
            job = replace(job, weights=weights)
            spec, weights, folds = train_head(
                job, student.taught, settings.self_training, distributed.device
            )
        save_bundle(folder.teacher, spec, weights)
        log.info("Scoring the teacher.")
        progress.teacher = figures(folder.teacher, student.splits, distributed.device)
        if folds:
            progress.teacher["folds"] = folds
        folder.save_checkpoint({}, progress)
        teacher_folder.remove()


def _keep_teacher(folder: RunFolder) -> None:
    if not is_model(folder.teacher):
        raise UserError(
            f"cannot resume: the teacher is gone from {folder.teacher}. Restore it, or start again "
            "with --overwrite."
        )
    with folder.locked():
        folder.teacher_run.remove()  # The run may have been stopped just before it did this.
    log.info(f"The teacher in {folder.teacher} is finished.")


def figures(bundle: Path, splits: DataSplits, device: torch.device) -> dict[str, Any]:
    """Return a saved model's size, and its F1 and speed on test, or else on dev.

    Without either, it is timed on train. It has no F1 there, or on weak labels.
    """
    spec, weights = load_bundle(bundle)
    threads = torch.get_num_threads()
    engine = Engine(spec, backend_for(spec, weights, str(device), threads), threads)
    quick_f1(engine, splits.train[:1])  # A warm-up, so that loading is not timed.
    examples = splits.final or splits.train
    started = time.perf_counter()
    f1 = quick_f1(engine, examples)
    return {
        "f1": f1 if splits.test or (splits.dev and not splits.is_dev_weak) else None,
        "tokens_per_second": splits.tokens_in(examples) / (time.perf_counter() - started),
        "bytes": sum((bundle / name).stat().st_size for name in (DESCRIPTION, WEIGHTS)),
    }
