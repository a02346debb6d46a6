"""The teacher that a run trains for itself, over `distillation.encoder`."""

import logging
import time
from pathlib import Path
from typing import Any

import torch

from nertagger.bundle.storage import DESCRIPTION, WEIGHTS, is_model, load_bundle, save_bundle
from nertagger.errors import UserError
from nertagger.evaluation.scoring import quick_f1
from nertagger.tagging.engine import Engine
from nertagger.tagging.loading import backend_for
from nertagger.training.distill.recipe import teacher_config, teacher_splits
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
    """Leave it in the folder's `teacher/`, and its figures in the folder's checkpoint."""
    progress, own = new_progress(student, epochs=0), folder.teacher_run
    if saved:
        check_same_data(saved, progress)
    if distributed.broadcast_int(int(bool(saved and saved.teacher))):
        if not distributed.rank:
            _keep_teacher(folder)
        return
    config = teacher_config(student.config, own.path)
    begun = bool(saved) and own.checkpoint.exists()
    with distributed.main_process_first():
        job = assemble(config, own.model() if begun else None, teacher_splits(student.splits))
    trainer = Trainer(job, distributed)
    if distributed.rank:
        train_worker(trainer)
        return
    with folder.locked():
        folder.check(resume, overwrite)
        if not saved:
            folder.clear()
            folder.save_checkpoint({}, progress)
        folder.save_config(student.config)
        log.info(f"First the teacher, over {config.model.pretrained.transformer}.")
        with own.locked():
            train_main(job, trainer, own, begun, TensorBoardLogger(own.events, False))
        save_bundle(folder.teacher, *load_bundle(own.best))
        log.info("Scoring the teacher.")
        progress.teacher = figures(folder.teacher, student.splits, distributed.device)
        folder.save_checkpoint({}, progress)
        own.remove()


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
    """A model's F1 and speed on test, or else on dev, as a user will find them, and its size."""
    (spec, weights), threads = load_bundle(bundle), torch.get_num_threads()
    engine = Engine(spec, backend_for(spec, weights, str(device), threads), threads)
    quick_f1(engine, splits.train[:1])  # It loads whatever tagging needs.
    started = time.perf_counter()
    f1 = quick_f1(engine, splits.final)
    return {
        "f1": f1,
        "tokens_per_second": splits.tokens_in(splits.final) / (time.perf_counter() - started),
        "bytes": sum((bundle / name).stat().st_size for name in (DESCRIPTION, WEIGHTS)),
    }
