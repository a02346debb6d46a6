"""Carrying on from a checkpoint, with the keys and defaults that the run began with."""

import logging
from typing import Any

from nertagger.bundle.storage import digest
from nertagger.config.loading import flatten, nest
from nertagger.config.schema import Config
from nertagger.errors import UserError, quote
from nertagger.training.history import Progress
from nertagger.training.job import Job
from nertagger.training.resources import resume_error
from nertagger.training.trainer import Trainer

log = logging.getLogger(__name__)

# The config keys that a checkpoint records, as `include` of pydantic's `model_dump`.
_RECORDED: dict[str, Any] = {
    "seed": True,
    "model": True,
    "training": True,
    "data": {
        "unlabelled",
        "labelled_share",
        "labelled_types",
        "holdout",
        "holdout_by",
        "merge_records",
        "nested",
    },
    "distillation": {
        "per_epoch",
        "temperature",
        "copies",
        "tokens",
        "alter",
        "encoder",
        "encoder_layers",
        "tuned_layers",
        "teacher_epochs",
        "self_training",
        "context",
    },
}
# A resumed run may give these other values. Where that changes its data, a checksum shows it.
_MAY_CHANGE = {
    "training.epochs",
    "training.patience",
    "training.accumulation",
    "training.bf16",
    "training.tensorboard",
    "training.document_pass",
    "data.holdout",
    "distillation.copies",
}
# With `training.start_from`, that model decides these, whatever the config has filled in.
_SET_BY_BASE_MODEL = {"model.kind", "model.unit"}


def new_progress(job: Job, epochs: int) -> Progress:
    """Return the progress of a run before its first epoch: its settings and its checksums."""
    settings = flatten(job.config.model_dump(mode="json", include=_RECORDED))
    inputs = {f"data.{name}": checksum for name, checksum in job.splits.fingerprints().items()}
    inputs["distillation.text"] = digest(job.taught.sentences)
    return Progress(settings, inputs, epochs)


def resumed_config(config: Config, saved: Progress) -> Config:
    """Return the config to resume with, and refuse one that changes a fixed key.

    Keys that the config leaves out keep the run's values, whatever today's defaults are.
    """
    given = flatten(config.model_dump(mode="json", exclude_unset=True))
    if (config.distillation is None) != ("distillation" in saved.settings):
        raise resume_error("distillation")
    if (
        config.distillation
        and config.distillation.encoder != saved.settings["distillation.encoder"]
    ):
        raise resume_error("distillation.encoder")
    fixed = {key: value for key, value in saved.settings.items() if key not in _MAY_CHANGE}
    for key, before in fixed.items():
        set_by_base = config.training.start_from and key in _SET_BY_BASE_MODEL
        now = given.get(key, before)
        if now != before and not set_by_base:
            raise resume_error(key, f"from {quote(before)} to {quote(now)}")
    return Config.model_validate(nest(saved.settings | given | fixed))


def check_same_data(saved: Progress, current: Progress) -> None:
    for key in saved.data | current.data:
        if current.data.get(key) != saved.data.get(key):
            raise resume_error(key)


def check_resumable(saved: Progress, current: Progress, trainer: Trainer) -> None:
    """Refuse other data, and say what a new number of epochs does."""
    check_same_data(saved, current)
    done = len(saved.history)
    if current.epochs < done:
        raise UserError(
            f"cannot resume: training.epochs is {current.epochs}, but {done} are already done."
        )
    log.info(f"Resuming after epoch {done}.")
    if current.epochs != saved.epochs:
        step = done * trainer.batches
        before = trainer.config.learning_rate * trainer.rate(step, saved.epochs)
        now = trainer.config.learning_rate * trainer.rate(step, current.epochs)
        log.warning(
            f"The schedule now spans {current.epochs} epochs, not {saved.epochs}: the learning "
            f"rate carries on from {now:.2g}, not {before:.2g}, and reaches zero at the new end. "
            f"The result will differ from a run that had {current.epochs} epochs from its start."
        )
