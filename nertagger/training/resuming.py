"""Carrying on from a checkpoint, with the keys and defaults that the run began with."""

import logging
from typing import Any

from nertagger.bundle.storage import digest
from nertagger.config.loading import flatten, nest
from nertagger.config.schema import Config
from nertagger.errors import UserError, quote
from nertagger.training.history import Progress
from nertagger.training.job import Job
from nertagger.training.resources import changed
from nertagger.training.trainer import Trainer

log = logging.getLogger(__name__)

_RECORDED: dict[str, Any] = {
    "seed": True,
    "model": True,
    "training": True,
    "data": {
        *("unlabelled", "labelled_share", "labelled_types"),
        *("holdout", "holdout_by", "merge_records", "nested"),
    },
    "distillation": {
        *("per_epoch", "temperature", "copies", "tokens", "alter"),
        *("encoder", "encoder_layers", "tuned_layers", "teacher_epochs"),
    },
}
# A resumed run may give these other values. Where that changes its data, a checksum shows it.
_FREE = {
    *(f"training.{key}" for key in ("epochs", "patience", "accumulation", "bf16", "tensorboard")),
    "training.document_pass",
    "data.holdout",
    "distillation.copies",
}
# Where a model is carried on, it decides these whatever the config has filled in.
_DECIDED_BY_THE_START = {"model.kind", "model.unit"}


def new_progress(job: Job, epochs: int) -> Progress:
    settings = flatten(job.config.model_dump(mode="json", include=_RECORDED))
    inputs = {f"data.{name}": checksum for name, checksum in job.splits.fingerprints().items()}
    inputs["distillation.text"] = digest(job.taught.sentences)
    return Progress(settings, inputs, epochs)


def resumed_config(config: Config, saved: Progress) -> Config:
    """Keys that the config leaves out keep the run's values, whatever today's defaults are."""
    given = flatten(config.model_dump(mode="json", exclude_unset=True))
    if (config.distillation is None) != ("distillation" in saved.settings):
        raise changed("distillation")
    if (
        config.distillation
        and config.distillation.encoder != saved.settings["distillation.encoder"]
    ):
        raise changed("distillation.encoder")
    fixed = {key: value for key, value in saved.settings.items() if key not in _FREE}
    for key, before in fixed.items():
        decided = config.training.start_from and key in _DECIDED_BY_THE_START
        if (now := given.get(key, before)) != before and not decided:
            raise changed(key, f"from {quote(before)} to {quote(now)}")
    return Config.model_validate(nest(saved.settings | given | fixed))


def check_same_data(saved: Progress, wanted: Progress) -> None:
    for key, checksum in saved.data.items():
        if wanted.data[key] != checksum:
            raise changed(key)


def check_resumable(saved: Progress, wanted: Progress, trainer: Trainer) -> None:
    """Refuse other data, and say what a new number of epochs does."""
    check_same_data(saved, wanted)
    done = len(saved.history)
    if wanted.epochs < done:
        raise UserError(
            f"cannot resume: training.epochs is {wanted.epochs}, but {done} are already done."
        )
    log.info(f"Resuming after epoch {done}.")
    if wanted.epochs != saved.epochs:
        step = done * trainer.batches
        before, now = (
            trainer.config.learning_rate * trainer.rate(step, epochs)
            for epochs in (saved.epochs, wanted.epochs)
        )
        log.warning(
            f"The schedule now spans {wanted.epochs} epochs, not {saved.epochs}: the learning rate "
            f"carries on from {now:.2g}, not {before:.2g}, and reaches zero at the new end. The "
            f"result will differ from a run that had {wanted.epochs} epochs from its start."
        )
