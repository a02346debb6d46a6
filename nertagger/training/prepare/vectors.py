"""Static vectors from whatever `model.vectors` names: a file, a spaCy pipeline or an encoder."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from nertagger import compressed
from nertagger.config.models import Pretrained
from nertagger.corpus.sentence import Sentence
from nertagger.features.featurizer import flat
from nertagger.features.lexicon import CONTINUES, Lexicon
from nertagger.features.spacy_vectors import find_vocabulary, read_spacy_vectors
from nertagger.features.vectors import read_vectors, standardised
from nertagger.features.word_sets import word_sets
from nertagger.model.pretrained import encoder_table
from nertagger.text.characters import UNSPACED
from nertagger.text.spacing import unmarked

log = logging.getLogger(__name__)

_FILE_SUFFIXES = {".txt", ".vec", ".bin", *compressed.SUFFIXES}


def is_file_of_vectors(source: str) -> bool:
    path = Path(source).expanduser()
    return path.is_file() or (path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir())


def load_vectors(
    source: str, config: Pretrained, train: Sequence[Sentence], covers: bool
) -> tuple[Lexicon, np.ndarray]:
    """`covers` asks for the words that cover each character, where the source has such words."""
    needed = {token.lower() for sentence in train for token in unmarked(sentence.tokens)}
    normaliser = shared_rows = None
    if is_file_of_vectors(source):
        entries, table = read_vectors(Path(source).expanduser(), config.vector_limit, needed)
    elif vocabulary := find_vocabulary(source):
        entries, rows, table = read_spacy_vectors(vocabulary, config.vector_limit, needed)
        shared_rows = [row + 1 for row in rows]
    else:
        entries, table, normaliser = encoder_table(source)
        kept = _in_own_script(entries, needed, config.vector_limit)
        entries, table, covers = [entries[row] for row in kept], table[kept], False
    covers = covers and any(len(entry) > 1 and UNSPACED.match(entry) for entry in entries)
    vectors = standardised(table, config.vector_dim)
    return Lexicon(entries, vectors.shape[1], normaliser, shared_rows, covers), vectors


def report_coverage(source: str, lexicon: Lexicon, sentences: Sequence[Sentence]) -> None:
    tokens, lengths = flat([unmarked(sentence.tokens) for sentence in sentences])
    if lexicon.covers:
        covered = (word_sets(lexicon, tokens, lengths).lengths > 1).mean()
        what, least = "the characters of train with longer words", 0.1
    else:
        rows = list(map(lexicon.rows, set(tokens)))
        covered, several = 1 - rows.count([0]) / len(rows), np.mean([len(r) > 1 for r in rows])
        what, least = f"the distinct words of train ({several:.1%} by their parts)", 0.5
    log.log(
        logging.WARNING if covered < least else logging.INFO,
        f"{source}: {len(lexicon) - 1:,} vectors of {lexicon.size} numbers cover {covered:.1%} of "
        f"{what}.",
    )


def _in_own_script(pieces: Sequence[str], words: Collection[str], limit: int) -> list[int]:
    """At most `limit` of an encoder's pieces, those that are spelt in the words' letters first."""
    letters = {CONTINUES, *"".join(words)}
    foreign = [not letters.issuperset(piece.lower()) for piece in pieces]
    return sorted(np.argsort(foreign, kind="stable")[:limit].tolist())
