"""A training run, from its config to its scores."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from nertagger.config.schema import Config
from nertagger.errors import UserError
from nertagger.evaluation.scoring import evaluate
from nertagger.io.files import to_json
from nertagger.io.outputs import write_file
from nertagger.io.threads import cores
from nertagger.model.device import torch_settings
from nertagger.tagging.engine import Engine
from nertagger.training.correction import corrected
from nertagger.training.distill.labels import StandInDev
from nertagger.training.distill.planning import announce
from nertagger.training.distill.student import labelled
from nertagger.training.distill.teacher_run import figures, train_teacher
from nertagger.training.distributed import Distributed, process_group
from nertagger.training.epochs import memory_advice, train_main, train_worker
from nertagger.training.folder import RunFolder, ScratchFolder
from nertagger.training.history import Progress, TensorBoardLogger
from nertagger.training.job import Job, assemble
from nertagger.training.learner import precision_of
from nertagger.training.pseudo_labels import say_what_was_kept
from nertagger.training.resuming import resumed_config
from nertagger.training.splits import DataSplits, read_splits
from nertagger.training.trainer import Trainer

log = logging.getLogger(__name__)

_HOW_TO_SCORE = (
    "For a real F1, label 100 sentences of other text for `evaluate`. Or check 100 of the weak "
    "ones, and train again with them as data.dev."
)


def run(
    config: Config,
    resume: bool,
    overwrite: bool,
    splits: DataSplits | None = None,
    scratch: bool = False,
) -> dict[str, Any]:
    """`splits` take the place of the config's data. A `scratch` run cannot be resumed."""
    if resume and overwrite:
        raise UserError("--resume and --overwrite contradict each other. Choose one.")
    # A student carries on from its teacher's checkpoint.
    kind = ScratchFolder if scratch and not _teaches(config) else RunFolder
    folder = kind(config.output, _teaches(config))
    with (
        process_group(config.device) as distributed,
        _own_torch_state(config.threads, distributed.device),
        memory_advice("Free some, or train a smaller model or on another device."),
        ExitStack() as held,
    ):
        working = folder.successor if folder.needs_successor(resume, overwrite) else folder
        if not distributed.rank:
            folder.check(resume, overwrite)
            if working is not folder:
                working.check(resume, overwrite)
                held.enter_context(folder.replaced_by_successor())
                log.info(f"The model in {folder.path} stays until this run is finished.")
        scores, epoch = _train(config, splits, distributed, working, resume, overwrite)
    if distributed.rank:
        return scores
    f1 = f"{100 * scores['dev']['f1']:.2f}"
    if "folds" in scores["dev"]:
        log.info(f"Nothing was held out. Cross-validated on train, the teacher has an F1 of {f1}.")
    elif scores["dev"].get("weak"):
        log.info(
            f"The model agrees with held-out weak labels at {f1}. That is not its accuracy, which "
            "may be far higher or lower." + ("" if scores["test"] else f" {_HOW_TO_SCORE}")
        )
    else:
        log.info(f"Epoch {epoch} is kept, with a dev F1 of {f1}.")
    return scores


def _teaches(config: Config) -> bool:
    return bool(config.distillation and config.distillation.encoder)


def _train(
    config: Config,
    splits: DataSplits | None,
    distributed: Distributed,
    folder: RunFolder,
    resume: bool,
    overwrite: bool,
) -> tuple[dict[str, Any], int | None]:
    """Return the scores, and the epoch that is kept."""
    is_main = not distributed.rank
    saved = folder.load_checkpoint()[1] if resume and folder.checkpoint.exists() else None
    if saved:
        config = resumed_config(config, saved)
    logger = TensorBoardLogger(folder.events, config.training.tensorboard and is_main)
    if _teaches(config) and not saved and is_main:
        splits = splits or read_splits(config.data, config.model)
        announce(config, splits, distributed.device)
    job = assemble(config, folder.model() if saved else None, splits)
    job = corrected(job, distributed)
    with ExitStack() as held:
        if _teaches(config):
            train_teacher(job, distributed, folder, saved, resume, overwrite)
            if is_main:
                held.enter_context(folder.locked())
            log.info("Now the teacher's labels, and then the student.")
            resume = True  # The student carries on the run that the teacher began.
        job = _with_teacher_labels(job, folder, distributed)
        trainer = Trainer(job, distributed)
        if not is_main:
            train_worker(trainer)
            return {"dev": None, "test": None}, None
        held.enter_context(folder.locked())
        folder.check(resume, overwrite)  # Another run may have finished in the meantime.
        engine, progress = train_main(job, trainer, folder, resume, logger)
        if (types := config.data.labelled_types) and (base := config.training.start_from):
            say_what_was_kept(engine, job.splits, types, base)
        scores = _scores(job.splits, engine, progress, folder, distributed.device)
    return scores, int(progress.best["epoch"])


def _with_teacher_labels(job: Job, folder: RunFolder, distributed: Distributed) -> Job:
    """The first process labels the text and sends the result, so no other needs the teacher."""
    if job.config.distillation is None:
        return job
    if distributed.rank:
        rows = job.spec.chains * sum(map(len, job.taught.sentences))
        taught = replace(job.taught, evidence=np.empty((rows, len(job.spec.tagset)), np.float32))
    else:
        taught = labelled(job.taught, job.config, job.spec, distributed.device, folder.teacher)
    assert taught.evidence is not None
    distributed.broadcast_array(taught.evidence)
    job = replace(job, taught=taught)
    if distributed.rank or not taught.held_out:
        return job
    teacher = folder.load_checkpoint()[1].teacher
    assert teacher is not None
    examples = taught.held_out_examples(job.spec.tagset, job.spec.tokenizer)
    return replace(job, stand_in=StandInDev(examples, precision_of(teacher["folds"])))


def _scores(
    splits: DataSplits, engine: Engine, progress: Progress, folder: RunFolder, device: torch.device
) -> dict[str, Any]:
    types = splits.scored_types
    teacher = dict(progress.teacher or {})
    folds = teacher.pop("folds", None)
    scores: dict[str, Any] = {
        "dev": folds or evaluate(engine, splits.dev, types.get("dev")).to_dict(),
        "test": evaluate(engine, splits.test, types.get("test")).to_dict() if splits.test else None,
    }
    if splits.is_dev_weak:
        scores["dev"]["weak"] = True
    if teacher:
        student = figures(folder.best, splits, device)
        scores["models"] = {"teacher": teacher, "student": student}
    write_file(folder.scores, to_json(scores, indent=2) + "\n")
    return scores


@contextmanager
def _own_torch_state(threads: int | None, device: torch.device) -> Iterator[None]:
    """Give the calling program its random numbers and its settings back afterwards."""
    dtype, threads = (
        torch.get_default_dtype(),
        threads or min(torch.get_num_threads(), cores()),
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
