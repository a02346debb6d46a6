"""Setting part of train aside as dev. The same part is held out whatever the run's seed."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from nertagger.corpus.sentence import Example, documents_of
from nertagger.errors import UserError

Sides = tuple[list[Example], list[Example]]

# Without documents, train is cut into this many runs of neighbours, which often share their names.
_RUNS = 100


def by_document(sentences: list[Example], share: float) -> tuple[Sides, str]:
    """Train and dev, and what dev is made of. Dev leaves out the sentences that train has too."""
    for keys, what in groupings(sentences):
        held, pairs = _chosen(keys, share), list(zip(sentences, keys, strict=True))
        train = [sentence for sentence, key in pairs if key not in held]
        seen = {sentence.content for sentence in train}
        dev = [sentence for sentence, key in pairs if key in held and sentence.content not in seen]
        if any(sentence.spans for sentence in dev) and any(sentence.spans for sentence in train):
            return (train, dev), what
    return by_sentence(sentences, share), "single sentences"


def groupings(sentences: Sequence[Example]) -> Iterator[tuple[Sequence[Hashable], str]]:
    """Keys that keep related sentences together, the best way first, each with its name."""
    documents = documents_of(sentences)
    if not all(isinstance(key, int) for key in documents):
        yield documents, "whole documents"
    yield [n * _RUNS // len(sentences) for n in range(len(sentences))], "runs of neighbours"


def by_sentence(sentences: list[Example], share: float) -> Sides:
    """Each sentence is held out with all its repeats."""
    distinct = list(dict.fromkeys(example.content for example in sentences))
    if len(distinct) < 2:
        raise UserError("data.train has one sentence, so none can be held out. Give data.dev.")
    size = min(max(1, round(share * len(distinct))), len(distinct) - 1)
    held = {distinct[n] for n in np.random.default_rng(0).permutation(len(distinct))[:size]}
    train = [example for example in sentences if example.content not in held]
    return train, [example for example in sentences if example.content in held]


def _chosen(keys: Sequence[Hashable], share: float) -> set[Hashable]:
    """Groups that make up about that share. If each is too large, the smallest, up to a half."""
    sizes, wanted = list(Counter(keys).items()), share * len(keys)
    held, total = set(), 0
    for number in np.random.default_rng(0).permutation(len(sizes)):
        key, size = sizes[number]
        if abs(total + size - wanted) < abs(total - wanted):
            held.add(key)
            total += size
    key, size = min(sizes, key=lambda pair: pair[1])
    return held or ({key} if size <= len(keys) / 2 else set())
