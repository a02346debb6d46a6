"""Saying how long a run with a teacher of its own will take, before its first stage."""

import logging
import math

import torch

from nertagger.clock import duration
from nertagger.config.schema import Config
from nertagger.training.planning.plan import Plan, Seconds, seconds_of, sizes_of
from nertagger.training.planning.rates import measure
from nertagger.training.prepare.splits import Splits
from nertagger.training.teaching.text import unlabelled

log = logging.getLogger(__name__)

# What a student gets by default, unless its data is very small.
_EPOCHS = 15


def announce(config: Config, splits: Splits, device: torch.device) -> None:
    settings = config.distillation
    assert settings is not None
    rates, most = measure(config, splits, device), settings.tokens or math.inf
    sizes = sizes_of(splits, unlabelled(settings, config.data.encoding), most)
    plan = Plan(
        rates.layers,
        settings.tuned_layers,
        settings.teacher_epochs,
        int(min(sizes.text, most)),
        settings.copies,
        settings.per_epoch,
        config.training.epochs or _EPOCHS,
    )
    log.info(f"This run takes {described(seconds_of(plan, sizes, rates))}.")


def described(seconds: Seconds) -> str:
    teacher, labelling, student = map(duration, seconds)
    return (
        f"about {duration(sum(seconds))}: {teacher} for the teacher, {labelling} for its labels, "
        f"and {student} for the student"
    )
