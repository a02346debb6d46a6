"""All that a trainer needs."""

from dataclasses import dataclass

import torch
from torch import Tensor

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.tensors import Arrays
from nertagger.config.schema import Config
from nertagger.model.bilstm_crf import CrfTagger
from nertagger.model.building import as_tensors, build_model, load_model
from nertagger.model.feature_crf import WindowFeatures
from nertagger.training.prepare.splits import Splits
from nertagger.training.teaching.labels import TeacherLabels


@dataclass(frozen=True)
class Job:
    config: Config
    splits: Splits
    spec: ModelSpec
    taught: TeacherLabels
    origin: ModelSpec
    weights: Arrays
    """Pretrained weights, or all of the model that is carried on, which `origin` describes."""
    resumed: bool = False
    """Whether that model is the run's own."""

    def initial_model(self) -> CrfTagger:
        model = build_model(self.spec)
        if self.resumed or self.config.training.start_from:
            _inherit(model, load_model(self.origin, self.weights))
        else:
            model.load_state_dict(as_tensors(self.weights), strict=False)
        return model


@torch.no_grad()
def _inherit(new: CrfTagger, old: CrfTagger) -> None:
    """New words and tags come after the old ones, so old weights fill a corner of each new one."""
    for ours, theirs in zip(_blocks(new), _blocks(old), strict=True):
        ours[tuple(map(slice, theirs.shape))] = theirs
    new.temperature.fill_(1)


def _blocks(model: CrfTagger) -> list[Tensor]:
    windows = [module for module in model.modules() if isinstance(module, WindowFeatures)]
    joined = {id(window.table.weight): window.blocks() for window in windows}
    tensors = model.state_dict(keep_vars=True).values()
    return [block for tensor in tensors for block in joined.get(id(tensor), [tensor])]
