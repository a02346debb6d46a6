"""Static vectors that are counted from unlabelled text, in seconds and with nothing downloaded.

A word is described by its neighbours, and the singular vectors of those counts put words that are
used alike together (Stratos, Collins and Hsu 2015). So a model learns of names it is not shown.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from nertagger.features.attributes import words
from nertagger.features.lexicon import Lexicon
from nertagger.features.vectors import standardised
from nertagger.kernels.arrays import Integers
from nertagger.text.characters import normalize
from nertagger.text.spacing import unmarked
from nertagger.text.splitting import Splitter
from nertagger.text.tokenizer import Tokenizer

_SIZE = 48
_MOST_WORDS = 50_000
# Words that occur once have no vector, which teaches a model to do without.
_LEAST_COUNT = 2
# These commonest words are told apart as neighbours. Any other counts as its letter case.
_CONTEXT_WORDS = 1000
_LOWER, _TITLE, _UPPER, _CASELESS, _EDGE = range(5)
_DISTANCES = -2, -1, 1, 2
_SMOOTHING = 5
_CASE_WEIGHT = 0.7


def count_vectors(texts: Sequence[str], tokenizer: Tokenizer) -> tuple[Lexicon, np.ndarray] | None:
    """Return a lexicon and its table [row, dim], or None if the texts have too few words."""
    batches = list(Splitter(tokenizer).tokenize_batches(texts))
    tokens = [normalize("NFKC", token) for batch in batches for token in unmarked(batch.tokens())]
    forms = words(tokens)
    common = [form for form, n in Counter(forms).most_common(_MOST_WORDS) if n >= _LEAST_COUNT]
    if len(common) <= 2 * _SIZE:
        return None
    rows = {form: row for row, form in enumerate(common)}
    # The last is for all others.
    word_ids = np.array([rows.get(form, len(rows)) for form in forms])
    cases = np.array(list(map(_case_of, tokens)))
    lengths = np.concatenate([batch.lengths for batch in batches])
    sentence_ids = np.arange(len(lengths)).repeat(lengths)

    roots = _neighbour_counts(word_ids, cases, sentence_ids)[: len(rows)].sqrt()
    by_word = sparse.diags(1 / np.sqrt(np.ravel(roots.power(2).sum(1))))
    by_context = sparse.diags((np.ravel(roots.power(2).sum(0)) + _SMOOTHING) ** -0.25)
    left, values, _ = svds(by_word @ roots @ by_context, _SIZE, random_state=0)
    vectors = left * np.sqrt(values)
    vectors -= vectors.mean(0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12

    # How a word is written inside sentences says whether it is a name in a headline, too.
    is_inside = np.diff(sentence_ids, prepend=-1) == 0
    by_case = np.zeros((len(rows) + 1, _EDGE))
    np.add.at(by_case, (word_ids[is_inside], cases[is_inside]), 1)
    by_case = by_case[: len(rows), [_LOWER, _TITLE]]
    shares = by_case / (by_case.sum(1, keepdims=True) + 0.5)
    table = np.hstack([vectors, _CASE_WEIGHT * shares]).astype(np.float32)
    return Lexicon.of(common, table.shape[1]), standardised(table, table.shape[1])


def _neighbour_counts(
    word_ids: Integers, cases: Integers, sentence_ids: Integers
) -> sparse.csr_matrix:
    """Return [word, distance and neighbour]."""
    is_told_apart = word_ids < min(_CONTEXT_WORDS, word_ids.max())
    contexts = np.where(is_told_apart, _EDGE + 1 + word_ids, cases)
    blocks = []
    for distance in _DISTANCES:
        in_sentence = np.roll(sentence_ids, -distance) == sentence_ids
        neighbours = np.where(in_sentence, np.roll(contexts, -distance), _EDGE)
        blocks.append(sparse.coo_matrix((np.ones(len(word_ids)), (word_ids, neighbours))))
    return sparse.hstack(blocks).tocsr()


def _case_of(token: str) -> int:
    if token.islower():
        return _LOWER
    if token.istitle():
        return _TITLE
    return _UPPER if token.isupper() else _CASELESS
