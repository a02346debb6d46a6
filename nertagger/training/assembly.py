"""Putting a model together: new or carried on, with whatever it takes from others."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from nertagger.bundle.blueprint import OUTSIDE, Blueprint
from nertagger.bundle.storage import load_bundle
from nertagger.bundle.tensors import Arrays
from nertagger.config.schema import Config
from nertagger.corpus.sentence import MAX_TYPES, Sentence, types_of
from nertagger.corpus.tagset import TagSet
from nertagger.errors import UserError, quote
from nertagger.features.featurizer import Featurizer
from nertagger.features.gazetteer import Gazetteer
from nertagger.features.lexicon import Lexicon
from nertagger.features.vectors import read_vectors, standardised
from nertagger.model.features import WindowFeatures
from nertagger.model.network import Network, load_network
from nertagger.model.pretrained import encoder_vectors, load_pretrained
from nertagger.training.distillation import teach
from nertagger.training.lessons import Taught, columns_of
from nertagger.training.splits import Splits, read_splits

log = logging.getLogger(__name__)

# The model keys that may change when a model is carried on.
_FREE = {"columns", "dropout", "input_dropout", "l2", "smoothing", "fine_tune", "transformer_bf16"}
_FILE_SUFFIXES = {".txt", ".vec", ".bin", ".gz", ".bz2", ".xz", ".zip"}


@dataclass(frozen=True)
class Job:
    """All that a trainer needs."""

    config: Config
    splits: Splits
    blueprint: Blueprint
    taught: Taught
    origin: Blueprint
    weights: Arrays
    """Pretrained weights, or all of the model that is carried on, which `origin` describes."""

    def network(self) -> Network:
        network = Network(self.blueprint)
        if self.config.training.start_from:
            _inherit(network, load_network(self.origin, self.weights, torch.device("cpu")))
        else:
            network.load_weights(self.weights, strict=False)
        return network


def assemble(config: Config, device: torch.device) -> Job:
    if base := config.training.start_from:
        if base.resolve().is_relative_to(config.output.resolve()):
            raise UserError(
                "training.start_from lies in output, where it would be lost. Choose a new output."
            )
        origin, weights = load_bundle(base)
        config = _with_model_of(origin, config)
        splits = read_splits(config.data, config.model, origin.tokenizer)
    else:
        splits = read_splits(config.data, config.model)
        origin, weights = _blank(config, splits)

    new = sorted(types_of(splits.train) - {*origin.tagset.types})
    if len(types := [*origin.tagset.types, *new]) > MAX_TYPES:
        raise UserError(
            f"data.train: with the model's own, over the limit of {MAX_TYPES} entity types."
        )
    if base and (absent := sorted({*types} - types_of(splits.train))):
        log.warning(
            f"train has no entity of the types {quote(absent)}, so the model will unlearn them."
        )
    blueprint = replace(origin, config=config.model, tagset=TagSet(types, config.model.scheme))
    taught = teach(config, blueprint, splits, device)
    sentences = [*(sentence.tokens for sentence in splits.train), *taught.sentences]
    sentences += [("",)] * config.model.counted  # The missing word.
    featurizer = blueprint.featurizer.learn(sentences, columns_of(splits.train))
    return Job(config, splits, replace(blueprint, featurizer=featurizer), taught, origin, weights)


def _blank(config: Config, splits: Splits) -> tuple[Blueprint, Arrays]:
    """A model that knows no word or type yet, and its pretrained weights."""
    model, tokenizer, pretrained = config.model, splits.tokenizer, config.model.pretrained
    if model.counted and (model.columns or model.gazetteers):
        raise UserError("an HMM reads words alone. Remove model.columns and model.gazetteers.")
    gazetteers = [
        Gazetteer.read(path, tokenizer, config.data.encoding) for path in model.gazetteers
    ]
    attributes, spells = model.attributes(tokenizer.unit), model.spells(tokenizer.unit)
    featurizer = Featurizer.empty(attributes, spells, len(model.columns), gazetteers)

    weights, lexicons = {}, {}
    for number, source in enumerate(pretrained.vectors):
        path = Path(source).expanduser()
        if path.is_file() or (path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir()):
            needed = {token.lower() for sentence in splits.train for token in sentence.tokens}
            entries, table = read_vectors(path, pretrained.vector_limit, needed)
        else:
            entries, table = encoder_vectors(source)
        name, vectors = f"vectors{number}", standardised(table, pretrained.vector_dim)
        lexicons[name] = Lexicon(entries, vectors.shape[1])
        weights[f"emitter.readers.{name}.table"] = vectors
        _report_coverage(source, lexicons[name], splits.train)
    subwords = None
    if pretrained.transformer:
        encoder, subwords = load_pretrained(pretrained.transformer, "model.transformer")
        for name, tensor in encoder.state_dict().items():
            weights[f"emitter.transformer.encoder.{name}"] = tensor.numpy()
    featurizer = replace(featurizer, lexicons=lexicons, subwords=subwords)
    return Blueprint(model, tokenizer, TagSet([], model.scheme), featurizer), weights


def _report_coverage(source: str, lexicon: Lexicon, sentences: Sequence[Sentence]) -> None:
    rows = list(map(lexicon.rows, {token for sentence in sentences for token in sentence.tokens}))
    none, several = rows.count([0]) / len(rows), sum(len(r) > 1 for r in rows) / len(rows)
    log.log(
        logging.WARNING if none > 0.5 else logging.INFO,
        f"{source}: {len(lexicon) - 1:,} vectors of {lexicon.size} numbers cover {1 - none:.1%} of "
        f"the distinct words of train ({several:.1%} by their parts).",
    )


def _with_model_of(base: Blueprint, config: Config) -> Config:
    given = {key: getattr(config.model, key) for key in config.model.model_fields_set}
    if "kind" in given and given["kind"] == "neural":  # It is filled in wherever it is left out.
        del given["kind"]
    for key, value in given.items():
        had = getattr(base.config, key, None)
        if key == "unit" and value in ("auto", base.tokenizer.unit):
            continue
        renamed = key == "columns" and list(value) != list(had or ())
        if renamed or (key in OUTSIDE and value) or (key not in _FREE and value != had):
            raise UserError(
                f"model.{key} is decided by the model in training.start_from. Remove it."
            )
    free = {key: value for key, value in given.items() if hasattr(base.config, key)}
    return config.model_copy(update={"model": base.config.model_copy(update=free)})


@torch.no_grad()
def _inherit(new: Network, old: Network) -> None:
    """New words and tags come after the old ones, so old weights fill a corner of each new one."""
    for ours, theirs in zip(_blocks(new), _blocks(old), strict=True):
        ours[tuple(map(slice, theirs.shape))] = theirs
    new.temperature.fill_(1)


def _blocks(network: Network) -> list[Tensor]:
    windows = [module for module in network.modules() if isinstance(module, WindowFeatures)]
    joined = {id(window.table.weight): window.blocks() for window in windows}
    tensors = network.state_dict(keep_vars=True).values()
    return [block for tensor in tensors for block in joined.get(id(tensor), [tensor])]
