"""Putting a model together: new or carried on, with whatever it takes from others."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from nertagger.bundle.blueprint import OUTSIDE, Blueprint
from nertagger.bundle.storage import load_bundle
from nertagger.bundle.tensors import Arrays
from nertagger.config.models import Pretrained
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
from nertagger.model.pretrained import encoder_table, load_pretrained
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
    resumed: bool = False
    """Whether that model is the run's own."""

    def network(self) -> Network:
        network = Network(self.blueprint)
        if self.resumed or self.config.training.start_from:
            _inherit(network, load_network(self.origin, self.weights, torch.device("cpu")))
        else:
            network.load_weights(self.weights, strict=False)
        return network


def assemble(
    config: Config, device: torch.device, begun: tuple[Blueprint, Arrays] | None = None
) -> Job:
    """`begun` is a resumed run's model, whose tokenizer, vocabularies and vectors are kept."""
    teacher = config.distillation and Path(config.distillation.teacher)
    sources = {"training.start_from": config.training.start_from, "distillation.teacher": teacher}
    for key, source in sources.items():
        if source and source.resolve() in (
            config.output.resolve(),
            (config.output / "best").resolve(),
        ):
            raise UserError(f"{key} lies in output, where it would be lost. Choose a new output.")
    if begun:
        blueprint, weights = begun
        splits = read_splits(config.data, config.model, blueprint.tokenizer)
        _check_files(config, splits, blueprint, weights)
        taught = teach(config, blueprint, splits, device)
        return Job(config, splits, blueprint, taught, blueprint, weights, resumed=True)
    if base := config.training.start_from:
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


def changed(key: str, how: str = "since the run began") -> UserError:
    return UserError(
        f"cannot resume: {key} has changed {how}. Restore it, or start again with --overwrite or "
        "another output."
    )


def _check_files(config: Config, splits: Splits, blueprint: Blueprint, weights: Arrays) -> None:
    """Refuse to resume with other gazetteers, or other files of vectors, than the model holds."""
    model, featurizer = config.model, blueprint.featurizer
    if not types_of(splits.train) <= {*blueprint.tagset.types}:
        raise changed("data.train")
    for path, held in zip(model.gazetteers, featurizer.gazetteers.values(), strict=False):
        if Gazetteer.read(path, splits.tokenizer, config.data.encoding).entries != held.entries:
            raise changed(f"the gazetteer {path}")
    for source, name in zip(model.pretrained.vectors, featurizer.lexicons, strict=False):
        if _is_file_of_vectors(source):
            lexicon, table = _vectors(source, model.pretrained, splits.train)
            held_table = weights[f"emitter.readers.{name}.table"]
            same_words = lexicon.entries == featurizer.lexicons[name].entries
            if not (same_words and _same_geometry(table, held_table)):
                raise changed(f"the file of vectors {source}")


def _same_geometry(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether neighbouring rows have the same products, which no choice of axes changes."""
    products = [(t[1:] * t[:-1]).sum(1, dtype=np.float32) for t in (a, b)]
    return a.shape == b.shape and np.allclose(*products, atol=0.002 * a.shape[1])


def _is_file_of_vectors(source: str) -> bool:
    path = Path(source).expanduser()
    return path.is_file() or (path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir())


def _vectors(
    source: str, config: Pretrained, train: Sequence[Sentence]
) -> tuple[Lexicon, np.ndarray]:
    if _is_file_of_vectors(source):
        needed = {token.lower() for sentence in train for token in sentence.tokens}
        entries, table = read_vectors(Path(source).expanduser(), config.vector_limit, needed)
        normaliser = None
    else:
        entries, table, normaliser = encoder_table(source)
    vectors = standardised(table, config.vector_dim)
    return Lexicon(entries, vectors.shape[1], normaliser), vectors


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
        name = f"vectors{number}"
        lexicons[name], table = _vectors(source, pretrained, splits.train)
        weights[f"emitter.readers.{name}.table"] = table
        _report_coverage(source, lexicons[name], splits.train)
    subwords = None
    if pretrained.transformer:
        encoder, subwords = load_pretrained(pretrained.transformer, "model.transformer")
        if tokenizer.unit == "character" and subwords.spaces == "between":
            subwords = replace(subwords, spaces="none")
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
