"""The document pass: the rest of a document is evidence of a word's type.

Each sentence is first read alone. Every token that is then likely to be in an entity votes for its
type, and the votes raise that type's emissions at the word's other mentions, in any letter case.
The types that the document has most of gain a little everywhere. The chain then decides anew.
"""

from itertools import count

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.tagging.backend import MOST_SCORES
from nertagger.tagging.chunks import Chunk

TEMPERATURE = 2.0
"""Of the first reading. It is fixed, so that calibration changes no entity."""
# A vote is a probability to the fourth power, so that doubtful mentions do not echo each other.
_LEAST_PROBABILITY = 0.2
# Votes hardly ever put a token in an entity that is less likely than this to be in one.
_HOPELESS = 5e-3
# Added to a word's votes for each type, and to a section's tokens of each type.
_PRIOR_VOTES, _PRIOR_TOKENS = 0.1, 0.5
_SECTION_TOKENS = 4096


def section_tokens(spec: ModelSpec) -> int:
    """How much of a document is pooled at a time, which keeps memory flat in its length."""
    if not spec.tuning.document_weight:
        return 0
    return min(_SECTION_TOKENS, MOST_SCORES // spec.outputs)


def add_evidence(
    emissions: np.ndarray, marginals: Float64Array, chunk: Chunk, spec: ModelSpec
) -> None:
    """A section of one sentence is left as it is."""
    split, sizes = chunk.batch, np.diff(chunk.sections, append=len(chunk.batch.lengths))
    sections = np.arange(len(sizes)).repeat(sizes).repeat(split.lengths)
    outside = marginals[:, 0].copy()
    voters = np.flatnonzero((outside < 1 - _LEAST_PROBABILITY) & (sizes > 1)[sections])
    if not len(voters):
        return
    types, weight = len(spec.tagset.types), spec.tuning.document_weight
    probabilities = np.add.reduceat(
        marginals.take(voters, 0), _first_tags(spec), 1
    )  # [voter, type]
    counts = _sums(probabilities, sections[voters], len(sizes)) + _PRIOR_TOKENS
    shares = counts / counts.sum(1, keepdims=True) - 1 / types
    emissions += _by_tag(weight * shares, spec).take(sections, 0)

    tokens = np.flatnonzero(outside < 1 - _HOPELESS)
    words = spec.featurizer.fold(list(map(split.tokens.__getitem__, tokens.tolist())))
    numbers: dict[str, int] = {}
    numbered = np.fromiter(map(numbers.setdefault, map(str.casefold, words), count()), np.int64)
    _, groups = np.unique(sections[tokens] * len(tokens) + numbered, return_inverse=True)
    places, votes = tokens.searchsorted(voters), np.square(np.square(probabilities))
    others = _sums(votes, groups[places], len(tokens)).take(groups, 0)
    others[places] -= votes
    helped = np.flatnonzero(others.any(1))
    emissions[tokens[helped]] += _by_tag(weight * np.log1p(others[helped] / _PRIOR_VOTES), spec)


def _first_tags(spec: ModelSpec) -> Integers:
    """[type]: each type's tags follow one another."""
    return np.flatnonzero(np.diff(spec.tagset.kinds)) + 1


def _by_tag(evidence: Float64Array, spec: ModelSpec) -> np.ndarray:
    """[item, type] as [item, tag], with none for O."""
    by_kind = np.zeros((len(evidence), evidence.shape[1] + 1), np.float32)
    by_kind[:, 1:] = evidence
    return by_kind.take(spec.tagset.kinds, 1)


def _sums(rows: Float64Array, groups: Integers, size: int) -> Float64Array:
    return np.array([np.bincount(groups, column, size) for column in rows.T], np.float64).T
