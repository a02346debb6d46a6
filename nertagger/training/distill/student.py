"""A teacher's labels, in the form that a student learns from."""

from dataclasses import replace
from pathlib import Path

import torch

from nertagger.bundle.spec import ModelSpec
from nertagger.config.schema import Config
from nertagger.errors import UserError
from nertagger.training.distill.labels import TeacherLabels
from nertagger.training.distill.teacher import Teacher
from nertagger.training.distill.text import text_to_label
from nertagger.training.splits import DataSplits

_UNFIT = "distillation: the student cannot be an HMM, read columns, or hold a transformer."


def to_be_labelled(config: Config, spec: ModelSpec, splits: DataSplits) -> TeacherLabels:
    if config.distillation is None:
        return TeacherLabels()
    check_student(config, splits)
    if spec.featurizer.subwords:  # The model that is carried on may bring one.
        raise UserError(_UNFIT)
    return text_to_label(config, spec, splits)


def check_student(config: Config, splits: DataSplits) -> None:
    if config.model.counted or config.model.columns or config.model.pretrained.transformer:
        raise UserError(_UNFIT)
    if config.data.unlabelled == "unknown" or any(sentence.unknown for sentence in splits.checked):
        raise UserError(
            "data.train has tokens of unknown label, which distillation cannot use. Label them, or "
            "train without a teacher."
        )


def labelled(
    taught: TeacherLabels, config: Config, spec: ModelSpec, device: torch.device, folder: Path
) -> TeacherLabels:
    """By the teacher that the config names, or else by the run's, which is in `folder`."""
    if (settings := config.distillation) is None:
        return taught
    name = settings.teacher or str(folder)
    teacher = Teacher(name, spec.tokenizer.unit, config.cache, device)
    teacher.check(spec.tagset, spec.chains)
    evidence = teacher.evidence(taught.passages, spec.tagset, spec.chains) / settings.temperature
    return replace(taught, evidence=torch.from_numpy(evidence).log_softmax(1).numpy())
