"""Static vectors from whatever `model.vectors` names: a file, a spaCy pipeline or an encoder."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from nertagger import compressed
from nertagger.config.models import Pretrained
from nertagger.corpus.sentence import Sentence
from nertagger.features.lexicon import CONTINUES, Lexicon
from nertagger.features.spacy_vectors import find_vocabulary, read_spacy_vectors
from nertagger.features.vectors import read_vectors, standardised
from nertagger.features.word_sets import LONGEST_WORD
from nertagger.model.pretrained import encoder_table

log = logging.getLogger(__name__)

_FILE_SUFFIXES = {".txt", ".vec", ".bin", *compressed.SUFFIXES}


def is_file_of_vectors(source: str) -> bool:
    path = Path(source).expanduser()
    return path.is_file() or (path.suffix.lower() in _FILE_SUFFIXES and not path.is_dir())


def load_vectors(
    source: str, config: Pretrained, train: Sequence[Sentence], covers: bool
) -> tuple[Lexicon, np.ndarray]:
    """`covers` asks for the words that cover each character, which an encoder does not have."""
    needed = {token.lower() for sentence in train for token in sentence.tokens}
    normaliser = shared_rows = None
    if is_file_of_vectors(source):
        needed |= _runs(train) if covers else set()
        entries, table = read_vectors(Path(source).expanduser(), config.vector_limit, needed)
    elif vocabulary := find_vocabulary(source):
        needed |= _runs(train) if covers else set()
        entries, rows, table = read_spacy_vectors(vocabulary, config.vector_limit, needed)
        shared_rows = [row + 1 for row in rows]
    else:
        entries, table, normaliser = encoder_table(source)
        kept = _in_own_script(entries, needed, config.vector_limit)
        entries, table, covers = [entries[row] for row in kept], table[kept], False
    vectors = standardised(table, config.vector_dim)
    return Lexicon(entries, vectors.shape[1], normaliser, shared_rows, covers), vectors


def report_coverage(source: str, lexicon: Lexicon, sentences: Sequence[Sentence]) -> None:
    rows = list(map(lexicon.rows, {token for sentence in sentences for token in sentence.tokens}))
    none, several = rows.count([0]) / len(rows), sum(len(r) > 1 for r in rows) / len(rows)
    log.log(
        logging.WARNING if none > 0.5 else logging.INFO,
        f"{source}: {len(lexicon) - 1:,} vectors of {lexicon.size} numbers cover {1 - none:.1%} of "
        f"the distinct words of train ({several:.1%} by their parts).",
    )


def _runs(sentences: Sequence[Sentence]) -> set[str]:
    """Whatever may be a word in these sentences of characters."""
    return {
        "".join(tokens[start : start + length]).lower()
        for tokens in (sentence.tokens for sentence in sentences)
        for length in range(2, LONGEST_WORD + 1)
        for start in range(len(tokens) - length + 1)
    }


def _in_own_script(pieces: Sequence[str], words: Collection[str], limit: int) -> list[int]:
    """At most `limit` of an encoder's pieces, those that are spelt in the words' letters first."""
    letters = {CONTINUES, *"".join(words)}
    foreign = [not letters.issuperset(piece.lower()) for piece in pieces]
    return sorted(np.argsort(foreign, kind="stable")[:limit].tolist())
