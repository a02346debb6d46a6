"""What a new model takes from others: gazetteers, static vectors and a transformer."""

from dataclasses import replace

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.tensors import Arrays
from nertagger.config.schema import Config
from nertagger.corpus.sentence import types_of
from nertagger.errors import UserError
from nertagger.features.attributes import SPACING
from nertagger.features.featurizer import Featurizer
from nertagger.features.gazetteer import Gazetteer
from nertagger.model.pretrained import for_unit, load_pretrained
from nertagger.text.tagset import TagSet
from nertagger.training.prepare.splits import Splits
from nertagger.training.prepare.vectors import is_file_of_vectors, load_vectors, report_coverage


def changed(key: str, how: str = "since the run began") -> UserError:
    return UserError(
        f"cannot resume: {key} has changed {how}. Restore it, or start again with --overwrite or "
        "another output."
    )


def check_unchanged(config: Config, splits: Splits, spec: ModelSpec, weights: Arrays) -> None:
    """Refuse to resume with other gazetteers, or other files of vectors, than the model holds."""
    model, featurizer = config.model, spec.featurizer
    if not types_of(splits.train) <= {*spec.tagset.types}:
        raise changed("data.train")
    for path, held in zip(model.gazetteers, featurizer.gazetteers.values(), strict=False):
        listed = Gazetteer.read(path, splits.tokenizer, config.data.encoding, model.fold)
        if listed.entries != held.entries:
            raise changed(f"the gazetteer {path}")
    for source, name in zip(model.pretrained.vectors, featurizer.lexicons, strict=False):
        if is_file_of_vectors(source):
            covers = featurizer.lexicons[name].covers
            lexicon, table = load_vectors(source, model.pretrained, splits.train, covers)
            held_table = weights[f"emitter.readers.{name}.table"]
            same_words = lexicon.entries == featurizer.lexicons[name].entries
            if not (same_words and _same_geometry(table, held_table)):
                raise changed(f"the file of vectors {source}")


def _same_geometry(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether neighbouring rows have the same products, which no choice of axes changes."""
    ours, theirs = ((t[1:] * t[:-1]).sum(1, dtype=np.float32) for t in (a, b))
    return a.shape == b.shape and np.allclose(ours, theirs, atol=0.002 * a.shape[1])


def blank_model(config: Config, splits: Splits) -> tuple[ModelSpec, Arrays]:
    """A model that knows no word or type yet, and its pretrained weights."""
    model, tokenizer, pretrained = config.model, splits.tokenizer, config.model.pretrained
    if model.counted and (model.columns or model.gazetteers):
        raise UserError("an HMM reads words alone. Remove model.columns and model.gazetteers.")
    gazetteers = [
        Gazetteer.read(path, tokenizer, config.data.encoding, model.fold)
        for path in model.gazetteers
    ]
    attributes, spells = model.attributes(tokenizer.unit), model.spells(tokenizer.unit)
    if tokenizer.fine and not model.counted:
        attributes.append(SPACING)
    featurizer = Featurizer.empty(attributes, spells, len(model.columns), gazetteers)

    weights, lexicons = {}, {}
    covers = tokenizer.unit == "character"
    for number, source in enumerate(pretrained.vectors):
        name = f"vectors{number}"
        lexicons[name], table = load_vectors(source, pretrained, splits.train, covers)
        weights[f"emitter.readers.{name}.table"] = table
        report_coverage(source, lexicons[name], splits.train)
    subwords = None
    if pretrained.transformer:
        encoder, subwords = load_pretrained(
            pretrained.transformer, "model.transformer", pretrained.transformer_layers
        )
        subwords = for_unit(subwords, tokenizer.unit)
        for name, tensor in encoder.state_dict().items():
            weights[f"emitter.transformer.encoder.{name}"] = tensor.numpy()
    featurizer = replace(featurizer, lexicons=lexicons, subwords=subwords, folds=model.fold)
    return ModelSpec(model, tokenizer, TagSet([], model.scheme), featurizer), weights
