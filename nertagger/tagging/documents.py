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
"""The temperature of the first pass. It is fixed, so that calibration changes no entity."""
# A token votes if it is more likely than this to be in an entity.
_VOTER_PROBABILITY = 0.2
# Votes hardly ever put a token in an entity that is less likely than this to be in one.
_CANDIDATE_PROBABILITY = 5e-3
# Added to a word's votes for each type, and to a section's tokens of each type.
_PRIOR_VOTES = 0.1
_PRIOR_TOKENS = 0.5
_SECTION_TOKENS = 4096


def section_tokens(spec: ModelSpec) -> int:
    """Return how many tokens of a document are pooled at a time, which bounds the memory."""
    if not spec.tuning.document_weight:
        return 0
    return min(_SECTION_TOKENS, MOST_SCORES // spec.outputs)


def add_evidence(
    emissions: np.ndarray, marginals: Float64Array, chunk: Chunk, spec: ModelSpec
) -> None:
    """Add each section's evidence to the emissions [token, tag], unless it has one sentence."""
    batch = chunk.batch
    weight = spec.tuning.document_weight
    section_sizes = np.diff(chunk.sections, append=len(batch.lengths))
    section_ids = np.arange(len(section_sizes)).repeat(section_sizes).repeat(batch.lengths)
    outside = marginals[:, 0].copy()
    voters = np.flatnonzero((outside < 1 - _VOTER_PROBABILITY) & (section_sizes > 1)[section_ids])
    if not len(voters):
        return
    # [voter, type]
    probabilities = np.add.reduceat(marginals.take(voters, axis=0), _first_tags(spec), axis=1)

    # A section's common types gain everywhere in it.
    counts = _sum_by_group(probabilities, section_ids[voters], len(section_sizes)) + _PRIOR_TOKENS
    excess_shares = counts / counts.sum(1, keepdims=True) - 1 / len(spec.tagset.types)
    emissions += _by_tag(weight * excess_shares, spec).take(section_ids, axis=0)

    # A word gains from the votes of its other mentions in the section.
    candidates = np.flatnonzero(outside < 1 - _CANDIDATE_PROBABILITY)
    word_ids = _word_ids(list(map(batch.tokens.__getitem__, candidates.tolist())), spec)
    keys = section_ids[candidates] * len(candidates) + word_ids
    _, groups = np.unique(keys, return_inverse=True)
    voter_rows = candidates.searchsorted(voters)
    # The fourth power keeps doubtful mentions from echoing each other.
    votes = np.square(np.square(probabilities))
    other_votes = _sum_by_group(votes, groups[voter_rows], len(candidates)).take(groups, axis=0)
    other_votes[voter_rows] -= votes
    voted_for = np.flatnonzero(other_votes.any(1))
    gains = weight * np.log1p(other_votes[voted_for] / _PRIOR_VOTES)
    emissions[candidates[voted_for]] += _by_tag(gains, spec)


def _word_ids(tokens: list[str], spec: ModelSpec) -> Integers:
    """Return a number below `len(tokens)` for each token, the same for a word in any case."""
    words = map(str.casefold, spec.featurizer.fold(tokens))
    ids: dict[str, int] = {}
    return np.fromiter(map(ids.setdefault, words, count()), np.int64)


def _first_tags(spec: ModelSpec) -> Integers:
    """Return each type's first tag. A type's tags follow one another."""
    return np.flatnonzero(np.diff(spec.tagset.kinds)) + 1


def _by_tag(evidence: Float64Array, spec: ModelSpec) -> np.ndarray:
    """Return evidence [item, type] as [item, tag], with none for O."""
    by_kind = np.zeros((len(evidence), evidence.shape[1] + 1), np.float32)
    by_kind[:, 1:] = evidence
    return by_kind.take(spec.tagset.kinds, 1)


def _sum_by_group(rows: Float64Array, groups: Integers, size: int) -> Float64Array:
    return np.array([np.bincount(groups, column, size) for column in rows.T], np.float64).T
