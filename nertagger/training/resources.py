"""A new model's outside resources: gazetteers, static vectors and a pretrained transformer."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.storage import Arrays
from nertagger.config.models import Pretrained
from nertagger.config.schema import Config
from nertagger.corpus.example import Example, types_of
from nertagger.errors import UserError
from nertagger.features.attributes import SPACING, Vocabulary
from nertagger.features.featurizer import Featurizer, flat
from nertagger.features.gazetteer import Gazetteer
from nertagger.features.lexicon import CONTINUES, Lexicon, word_sets
from nertagger.features.vectors import (
    find_vocabulary,
    read_spacy_vectors,
    read_vectors,
    standardised,
)
from nertagger.io import compressed
from nertagger.model.pretrained import encoder_table, for_unit, load_pretrained
from nertagger.text.characters import UNSPACED
from nertagger.text.spacing import unmarked
from nertagger.text.tags import TagSet
from nertagger.training.splits import DataSplits

log = logging.getLogger(__name__)

_FILE_SUFFIXES = {".txt", ".vec", ".bin", *compressed.SUFFIXES}


def blank_model(config: Config, splits: DataSplits) -> tuple[ModelSpec, Arrays]:
    """Return the spec of a model that knows no word or type yet, and its pretrained weights."""
    model = config.model
    pretrained = model.pretrained
    tokenizer = splits.tokenizer
    if model.counted and (model.columns or model.gazetteers):
        raise UserError("an HMM reads words alone. Remove model.columns and model.gazetteers.")
    gazetteers = [
        Gazetteer.read(path, tokenizer, config.data.encoding, model.fold)
        for path in model.gazetteers
    ]
    attributes = model.attributes(tokenizer.unit)
    if tokenizer.fine and not model.counted:
        attributes.append(SPACING)
    featurizer = Featurizer.empty(
        attributes,
        spells=model.spells(tokenizer.unit),
        columns=len(model.columns),
        gazetteers=gazetteers,
    )

    weights = {}
    lexicons = {}
    covers = tokenizer.unit == "character"
    for number, source in enumerate(pretrained.vectors):
        name = f"vectors{number}"
        lexicons[name], table = load_vectors(source, pretrained, splits.train, covers)
        weights[f"emitter.readers.{name}.table"] = table
        _log_coverage(source, lexicons[name], splits.train)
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


def load_vectors(
    source: str, config: Pretrained, train: Sequence[Example], covers: bool
) -> tuple[Lexicon, np.ndarray]:
    """Return the lexicon and the table [row, dim] of a file, a spaCy package or an encoder.

    `covers` asks for the words that cover each character, where the source has such words.
    """
    needed = {token.lower() for sentence in train for token in unmarked(sentence.tokens)}
    normaliser = shared_rows = None
    if _is_vectors_file(source):
        entries, table = read_vectors(Path(source).expanduser(), config.vector_limit, needed)
    elif vocabulary := find_vocabulary(source):
        entries, rows, table = read_spacy_vectors(vocabulary, config.vector_limit, needed)
        shared_rows = [row + 1 for row in rows]
    else:
        entries, table, normaliser = encoder_table(source)
        kept = _choose_pieces(entries, needed, config.vector_limit)
        entries = [entries[row] for row in kept]
        table = table[kept]
        covers = False
    covers = covers and any(len(entry) > 1 and UNSPACED.match(entry) for entry in entries)
    vectors = standardised(table, config.vector_dim)
    return Lexicon.of(entries, vectors.shape[1], normaliser, shared_rows, covers), vectors


def _is_vectors_file(source: str) -> bool:
    path = Path(source).expanduser()
    return path.is_file() or (path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir())


def _log_coverage(source: str, lexicon: Lexicon, sentences: Sequence[Example]) -> None:
    tokens, lengths = flat([unmarked(sentence.tokens) for sentence in sentences])
    if lexicon.covers:
        covered = (word_sets(lexicon, tokens, lengths).lengths > 1).mean()
        what = "the characters of train with longer words"
        expected = 0.1
    else:
        rows = lexicon.rows(list(set(tokens)))
        covered = (rows.values[rows.starts] > 0).mean()
        by_parts = (rows.lengths > 1).mean()
        what = f"the distinct words of train ({by_parts:.1%} by their parts)"
        expected = 0.5
    log.log(
        logging.WARNING if covered < expected else logging.INFO,
        f"{source}: {len(lexicon) - 1:,} vectors of {lexicon.size} numbers cover {covered:.1%} of "
        f"{what}.",
    )


def _choose_pieces(pieces: Sequence[str], words: Collection[str], limit: int) -> list[int]:
    """Return the rows of at most `limit` pieces, preferring those in the letters of the words."""
    letters = {CONTINUES, *"".join(words)}
    foreign = [not letters.issuperset(piece.lower()) for piece in pieces]
    return sorted(np.argsort(foreign, kind="stable")[:limit].tolist())


def resume_error(key: str, how: str = "since the run began") -> UserError:
    """Return the error for resuming a run after a setting or an input has changed."""
    return UserError(
        f"cannot resume: {key} has changed {how}. Restore it, or start again with --overwrite or "
        "another output."
    )


def check_unchanged(config: Config, splits: DataSplits, spec: ModelSpec, weights: Arrays) -> None:
    """Refuse to resume with other gazetteers, or other files of vectors, than the model holds."""
    model = config.model
    featurizer = spec.featurizer
    if not types_of(splits.train) <= {*spec.tagset.types}:
        raise resume_error("data.train")
    for path, saved in zip(model.gazetteers, featurizer.gazetteers.values(), strict=False):
        listed = Gazetteer.read(path, splits.tokenizer, config.data.encoding, model.fold)
        if not _same_words(listed.names, saved.names):
            raise resume_error(f"the gazetteer {path}")
    for source, name in zip(model.pretrained.vectors, featurizer.lexicons, strict=False):
        if _is_vectors_file(source):
            covers = featurizer.lexicons[name].covers
            lexicon, table = load_vectors(source, model.pretrained, splits.train, covers)
            saved_table = weights[f"emitter.readers.{name}.table"]
            same_words = _same_words(lexicon.words, featurizer.lexicons[name].words)
            if not (same_words and _same_geometry(table, saved_table)):
                raise resume_error(f"the file of vectors {source}")


def _same_words(given: Vocabulary, saved: Vocabulary) -> bool:
    return np.array_equal(given.hashed_like(saved).keys, saved.hashed_like(saved).keys)


def with_vector_words(config: Config, splits: DataSplits, spec: ModelSpec) -> ModelSpec:
    """Return a resumed run's spec with its vectors' words in clear, read from their sources."""
    pretrained = config.model.pretrained
    lexicons = dict(spec.featurizer.lexicons)
    for source, name in zip(pretrained.vectors, spec.featurizer.lexicons, strict=False):
        if not lexicons[name].words.entries:
            lexicons[name], _ = load_vectors(
                source, pretrained, splits.train, lexicons[name].covers
            )
    return replace(spec, featurizer=replace(spec.featurizer, lexicons=lexicons))


def _same_geometry(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether neighbouring rows have the same dot products, which no choice of axes changes."""

    def products(table: np.ndarray) -> np.ndarray:
        return (table[1:] * table[:-1]).sum(1, dtype=np.float32)

    return a.shape == b.shape and np.allclose(products(a), products(b), atol=0.002 * a.shape[1])
