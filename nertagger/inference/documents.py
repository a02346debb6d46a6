"""The document pass: a word's other mentions are evidence of its type.

Each token's emissions alone give a probability for each type. A word's emissions then gain, for
each type, the mean of that probability over its other mentions in the section, in any letter case.
So a name that is plain in one sentence is found in the others, and the chain still runs only once.
"""

from itertools import repeat

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.inference.backends.backend import MOST_SCORES
from nertagger.inference.chunks import Chunk

# Added to the number of other mentions, so that one counts for less than many.
_SMOOTHING = 0.5
# A token whose emissions put every type this far behind O says nothing for any.
_FAR_BEHIND = 4.0
_SECTION_TOKENS = 4096


def section_tokens(spec: ModelSpec) -> int:
    """How much of a document is pooled at a time, which keeps memory flat in its length."""
    if not spec.tuning.document_weight:
        return 0
    return min(_SECTION_TOKENS, MOST_SCORES // len(spec.tagset))


def add_other_mentions(emissions: np.ndarray, chunk: Chunk, spec: ModelSpec) -> None:
    """A section of one sentence is left as it is."""
    split, sizes = chunk.split, np.diff(chunk.sections, append=len(chunk.split.lengths))
    sections = np.arange(len(sizes)).repeat(sizes).repeat(split.lengths)
    by_tag = np.ascontiguousarray(emissions.T)
    telling = np.flatnonzero((by_tag[1:].max(0) > by_tag[0] - _FAR_BEHIND) & (sizes > 1)[sections])
    if not len(telling):
        return
    by_tag, types = by_tag[:, telling], len(spec.tagset.types)
    scores = np.vstack([by_tag[:1], by_tag[1:].reshape(types, -1, len(telling)).max(1)])
    odds = np.exp(scores - scores.max(0), dtype=np.float64)
    probabilities = (odds / odds.sum(0))[1:]

    # A group is the mentions of one word in one section. Only words that tell something have one.
    words = _words(split.tokens, spec)
    numbers = {words[token]: number for number, token in enumerate(telling.tolist())}
    numbered = np.fromiter(map(numbers.get, words, repeat(-1)), np.int64, len(words))
    tokens = np.flatnonzero(numbered >= 0)
    keys = numbered[tokens] * len(sizes) + sections[tokens]
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    own = np.zeros((types, len(tokens)))
    own[:, tokens.searchsorted(telling)] = probabilities
    others = np.array([np.bincount(groups, row)[groups] for row in own]) - own
    evidence = spec.tuning.document_weight * others / (counts[groups] - 1 + _SMOOTHING)
    emissions[tokens, 1:] += evidence.T[:, spec.tagset.kinds[1:] - 1]


def _words(tokens: list[str], spec: ModelSpec) -> list[str]:
    return list(map(str.casefold, spec.featurizer.fold(tokens)))
