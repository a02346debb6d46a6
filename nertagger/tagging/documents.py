"""The document pass: the rest of a document is evidence of a word's type.

Each sentence is first read alone. Every token that is then likely to be in an entity votes for its
type, and the votes raise that type's emissions at the word's other mentions, in any letter case.
The types that the document has most of gain a little everywhere. The chain then decides anew.
"""

from typing import NamedTuple

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.kernels.chain import Decoder
from nertagger.tagging.backend import MOST_SCORES
from nertagger.tagging.chunks import Chunk

TEMPERATURE = 2.0
"""The temperature of the first pass. It is fixed, so that calibration changes no entity."""
_SECTION_TOKENS = 4096


class _Voting(NamedTuple):
    weight: float
    voter_probability: float = 0.2
    """A token votes if it is more likely than this to be in an entity."""
    candidate_probability: float = 5e-3
    """Votes hardly ever put a token in an entity that is less likely than this to be in one."""
    prior_votes: float = 0.1
    """Added to a word's votes for each type."""
    prior_tokens: float = 0.5
    """Added to a section's tokens of each type."""


def section_tokens(spec: ModelSpec) -> int:
    """Return how many tokens of a document are pooled at a time, which bounds the memory."""
    if not spec.tuning.document_weight:
        return 0
    return min(_SECTION_TOKENS, MOST_SCORES // spec.outputs)


def add_evidence(
    emissions: np.ndarray, chunk: Chunk, spec: ModelSpec, decoder: Decoder, compiled: bool
) -> None:
    """Add each section's evidence to the emissions [token, tag], unless it has one sentence."""
    batch = chunk.batch
    sentence_counts = np.diff(chunk.sections, append=len(batch.lengths))
    is_pooled = sentence_counts > 1
    sentences = is_pooled.repeat(sentence_counts)
    tokens = np.flatnonzero(sentences.repeat(batch.lengths))
    pooled = emissions.take(tokens, 0)
    marginals = decoder.marginals(pooled, batch.lengths[sentences])
    sizes = np.add.reduceat(batch.lengths, chunk.sections)[is_pooled]
    words = batch.forms.classes(
        "word", lambda forms: map(str.casefold, spec.featurizer.fold(forms))
    )
    voting = _Voting(spec.tuning.document_weight)
    add = _add_votes
    if compiled:
        from nertagger.kernels.votes import add_votes as add
    add(pooled, marginals, sizes, words[batch.form_ids[tokens]], spec.tagset.kinds, voting)
    emissions[tokens] = pooled


def _add_votes(
    emissions: np.ndarray,
    marginals: Float64Array,
    sizes: Integers,  # [section]: its tokens
    word_ids: Integers,  # [token]: the same for a word in any case
    kinds: Integers,
    voting: _Voting,
) -> None:
    section_ids = np.arange(len(sizes)).repeat(sizes)
    outside = marginals[:, 0]
    voters = np.flatnonzero(outside < 1 - voting.voter_probability)
    if not len(voters):
        return
    first_tags = np.flatnonzero(np.diff(kinds)) + 1  # A type's tags follow one another.
    probabilities = np.add.reduceat(marginals[voters], first_tags, axis=1)  # [voter, type]

    # A section's common types gain everywhere in it.
    counts = _sum_by_group(probabilities, section_ids[voters], len(sizes)) + voting.prior_tokens
    excess_shares = counts / counts.sum(1, keepdims=True) - 1 / len(first_tags)
    emissions += _by_tag(voting.weight * excess_shares, kinds)[section_ids]

    # A word gains from the votes of its other mentions in the section.
    candidates = np.flatnonzero(outside < 1 - voting.candidate_probability)
    keys = word_ids[candidates] * len(sizes) + section_ids[candidates]
    _, groups = np.unique(keys, return_inverse=True)
    voter_rows = candidates.searchsorted(voters)
    # The fourth power keeps doubtful mentions from echoing each other.
    votes = np.square(np.square(probabilities))
    other_votes = _sum_by_group(votes, groups[voter_rows], len(candidates))[groups]
    other_votes[voter_rows] -= votes
    gains = voting.weight * np.log1p(other_votes / voting.prior_votes)
    emissions[candidates] += _by_tag(gains, kinds)


def _by_tag(evidence: Float64Array, kinds: Integers) -> np.ndarray:
    """Return evidence [item, type] as [item, tag], with none for O."""
    by_kind = np.zeros((len(evidence), evidence.shape[1] + 1), np.float32)
    by_kind[:, 1:] = evidence
    return by_kind.take(kinds, 1)


def _sum_by_group(rows: Float64Array, groups: Integers, size: int) -> Float64Array:
    return np.array([np.bincount(groups, column, size) for column in rows.T], np.float64).T
