"""The document pass: the rest of a document is evidence of a word's type.

Each sentence is first read alone. Every token that is then likely to be in an entity votes for its
type, and the votes raise that type's emissions at the word's other mentions, in any letter case.
The types that the document has most of gain a little everywhere. The chain then decides anew.
"""

from itertools import count

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.chain.posterior import Floats, Integers
from nertagger.inference.backends.backend import MOST_SCORES
from nertagger.inference.chunks import Chunk

TEMPERATURE = 2.0
"""Of the first reading. It is fixed, so that calibration changes no entity."""
# A vote is a probability to this power, so that doubtful mentions do not echo each other.
_POWER, _LEAST_PROBABILITY = 4, 0.2
# Votes hardly ever put a token in an entity that is less likely than this to be in one.
_HOPELESS = 1e-3
# Added to a word's votes for each type, and to a section's tokens of each type.
_PRIOR_VOTES, _PRIOR_TOKENS = 0.1, 0.5
_SECTION_TOKENS = 4096


def section_tokens(spec: ModelSpec) -> int:
    """How much of a document is pooled at a time, which keeps memory flat in its length."""
    if not spec.tuning.document_weight:
        return 0
    return min(_SECTION_TOKENS, MOST_SCORES // len(spec.tagset))


def add_evidence(emissions: np.ndarray, marginals: Floats, chunk: Chunk, spec: ModelSpec) -> None:
    """A section of one sentence is left as it is."""
    split, sizes = chunk.split, np.diff(chunk.sections, append=len(chunk.split.lengths))
    sections = np.arange(len(sizes)).repeat(sizes).repeat(split.lengths)
    voters = np.flatnonzero((marginals[:, 0] < 1 - _LEAST_PROBABILITY) & (sizes > 1)[sections])
    if not len(voters):
        return
    types = len(spec.tagset.types)
    probabilities = marginals[voters, 1:].reshape(len(voters), types, -1).sum(2)  # [voter, type]

    def by_tag(evidence: Floats) -> np.ndarray:
        with_outside = np.pad(spec.tuning.document_weight * evidence, [(0, 0), (1, 0)])
        return with_outside.astype(emissions.dtype).take(spec.tagset.kinds, 1)

    counts = _sums(probabilities, sections[voters], len(sizes)) + _PRIOR_TOKENS
    emissions += by_tag(counts / counts.sum(1, keepdims=True) - 1 / types).take(sections, 0)

    tokens = np.flatnonzero(marginals[:, 0] < 1 - _HOPELESS)
    words = spec.featurizer.fold(list(map(split.tokens.__getitem__, tokens.tolist())))
    numbers: dict[str, int] = {}
    numbered = np.fromiter(map(numbers.setdefault, map(str.casefold, words), count()), np.int64)
    _, groups = np.unique(sections[tokens] * len(tokens) + numbered, return_inverse=True)
    votes = np.zeros((len(tokens), types))
    votes[tokens.searchsorted(voters)] = probabilities**_POWER
    others = _sums(votes, groups, len(tokens))[groups] - votes
    emissions[tokens] += by_tag(np.log1p(others / _PRIOR_VOTES))


def _sums(rows: Floats, groups: Integers, size: int) -> Floats:
    return np.array([np.bincount(groups, column, size) for column in rows.T], np.float64).T
