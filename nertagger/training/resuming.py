"""Whether a config may carry on from a checkpoint."""

import logging

import numpy as np

from nertagger.bundle.tensors import digest
from nertagger.config.loading import flatten
from nertagger.errors import UserError, quote
from nertagger.training.assembly import Job
from nertagger.training.folder import Progress
from nertagger.training.trainer import Trainer

log = logging.getLogger(__name__)


def new_progress(job: Job, epochs: int) -> Progress:
    """With the keys that a resumed run must share with its start, and checksums of its inputs."""
    fixed = {
        "seed": True,
        "model": True,
        "training": True,
        "data": {"unlabelled", "labelled_share"},
        "distillation": {"per_epoch", "temperature"},
    }
    settings = flatten(job.config.model_dump(mode="json", include=fixed))  # type: ignore[arg-type]
    for key in ("epochs", "patience", "accumulation", "bf16", "tensorboard"):
        del settings[f"training.{key}"]
    inputs = {f"data.{name}": checksum for name, checksum in job.splits.fingerprints().items()}
    inputs["the teacher's text"] = digest(job.taught.sentences)
    inputs["a gazetteer, or the model or vectors to start from,"] = digest(
        job.blueprint.to_json(), {n: np.ascontiguousarray(a) for n, a in job.weights.items()}
    )
    return Progress(settings, inputs, epochs)


def check_resumable(saved: Progress, wanted: Progress, trainer: Trainer) -> None:
    """Refuse another model or other data, and say what a new number of epochs does."""
    advice = "Restore it, or start again with --overwrite or another output."
    for key, before in saved.settings.items():
        if (now := wanted.settings.get(key)) != before:
            raise UserError(
                f"cannot resume: {key} has changed from {quote(before)} to {quote(now)}. {advice}"
            )
    for name, fingerprint in saved.data.items():
        if wanted.data[name] != fingerprint:
            raise UserError(f"cannot resume: {name} has changed since the run began. {advice}")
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
