"""The teacher that a run trains for itself, over `distillation.encoder`."""

import logging
import time
from pathlib import Path
from typing import Any

from nertagger.bundle.storage import DESCRIPTION, WEIGHTS, load_bundle, save_bundle
from nertagger.inference.engine import Engine
from nertagger.inference.evaluation import quick_f1
from nertagger.training.assembly import assemble
from nertagger.training.epochs import follow, lead
from nertagger.training.fit.distributed import Distributed
from nertagger.training.fit.trainer import Trainer
from nertagger.training.job import Job
from nertagger.training.prepare.splits import Splits
from nertagger.training.resuming import check_same_data, new_progress
from nertagger.training.saving.folder import RunFolder
from nertagger.training.saving.progress import Progress
from nertagger.training.saving.tensorboard import TensorBoardLogger
from nertagger.training.teaching.recipe import teacher_config, teacher_splits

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
    if distributed.tell(bool(saved and saved.teacher)):
        log.info(f"The teacher in {folder.teacher} is finished.")
        return
    config = teacher_config(student.config, own.path)
    begun = bool(saved) and own.checkpoint.exists()
    with distributed.first_alone():
        job = assemble(config, own.model() if begun else None, teacher_splits(student.splits))
    trainer = Trainer(job, distributed)
    if distributed.rank:
        follow(trainer)
        return
    with folder.locked():
        folder.check(resume, overwrite)
        if not saved:
            folder.clear()
            folder.save_checkpoint({}, progress)
        folder.save_config(student.config)
        log.info(f"First the teacher, over {config.model.pretrained.transformer}.")
        with own.locked():
            engine, _ = lead(job, trainer, own, begun, TensorBoardLogger(own.events, False))
        save_bundle(folder.teacher, *load_bundle(own.best))
        log.info("Scoring the teacher.")
        progress.teacher = figures(engine, student.splits, folder.teacher)
        folder.save_checkpoint({}, progress)
        own.remove()


def figures(engine: Engine, splits: Splits, bundle: Path) -> dict[str, Any]:
    """A model's F1 and speed on test, or else on dev, and its size."""
    quick_f1(engine, splits.train[:1])  # It loads whatever tagging needs.
    started = time.perf_counter()
    f1 = quick_f1(engine, splits.final)
    return {
        "f1": f1,
        "tokens_per_second": splits.tokens_in(splits.final) / (time.perf_counter() - started),
        "bytes": sum((bundle / name).stat().st_size for name in (DESCRIPTION, WEIGHTS)),
    }
