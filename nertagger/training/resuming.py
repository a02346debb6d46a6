"""Whether a config may carry on from a checkpoint."""

import logging
from typing import Any

from nertagger.config.loading import flatten
from nertagger.config.schema import Config
from nertagger.errors import UserError, quote
from nertagger.training.folder import Progress
from nertagger.training.trainer import Trainer

log = logging.getLogger(__name__)


def fixed_settings(config: Config) -> dict[str, Any]:
    """The keys that a resumed run must share with its start."""
    settings = flatten(config.model_dump(mode="json", include={"seed", "model", "training"}))
    del settings["training.epochs"], settings["training.patience"]
    return settings


def check_resumable(saved: Progress, wanted: Progress, trainer: Trainer) -> None:
    """Refuse another model or other data, and say what a new number of epochs does."""
    advice = "Restore it, or start again with --overwrite or another output."
    for name, fingerprint in saved.data.items():
        if wanted.data[name] != fingerprint:
            raise UserError(f"cannot resume: data.{name} has changed since the run began. {advice}")
    for key, before in saved.settings.items():
        if (now := wanted.settings.get(key)) != before:
            raise UserError(
                f"cannot resume: {key} has changed from {quote(before)} to {quote(now)}. {advice}"
            )
    done = len(saved.history)
    if wanted.epochs < done:
        raise UserError(
            f"cannot resume: training.epochs is {wanted.epochs}, but {done} are already done."
        )
    log.info(f"Resuming after epoch {done}.")
    if wanted.epochs != saved.epochs:
        step = done * trainer.batches
        before, now = (trainer.rate(step, epochs) for epochs in (saved.epochs, wanted.epochs))
        log.warning(
            f"The schedule now spans {wanted.epochs} epochs, not {saved.epochs}: the learning rate "
            f"carries on from {now:.2g}, not {before:.2g}, and reaches zero at the new end. The "
            f"result will differ from a run that had {wanted.epochs} epochs from its start."
        )
