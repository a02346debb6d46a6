"""All that a trainer needs."""

from dataclasses import dataclass

import torch
from torch import Tensor

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.tensors import Arrays
from nertagger.config.schema import Config
from nertagger.model.bilstm_crf import BiLSTMEmitter, CrfTagger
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
    """Its tensors, with an axis of their own for whatever can grow: words, chains and tags."""
    by_tag = -1, model.crf.num_tags
    joined: dict[int, list[Tensor]] = {}
    for module in model.modules():
        if isinstance(module, WindowFeatures):
            joined[id(module.table.weight)] = [b.unflatten(2, by_tag) for b in module.blocks()]
        elif isinstance(module, BiLSTMEmitter):
            joined |= {id(w): [w.unflatten(0, by_tag)] for w in module.output.parameters()}
    tensors = model.state_dict(keep_vars=True).values()
    return [block for tensor in tensors for block in joined.get(id(tensor), [tensor])]
