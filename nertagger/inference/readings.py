"""The likeliest ways to read a whole text, from those of its sentences."""

import math
from collections.abc import Sequence
from heapq import nlargest
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from nertagger.chain.decoder import Decoded
from nertagger.chain.posterior import Posterior
from nertagger.inference.engine import Engine, Entity, Text, entity, in_order
from nertagger.text.tagset import TagSet

# An entity's first and last unit in its sentence, its type and its probability.
_Mention = tuple[int, int, str, float]
# A sentence's paths: each one's log probability, and its entities' places in a list of mentions.
_Paths = list[tuple[float, list[int]]]


class Reading(NamedTuple):
    """One way to tag a whole text."""

    entities: list[Entity]
    probability: float


def best_readings(engine: Engine, texts: Sequence[Text], n: int) -> list[list[Reading]]:
    def work(decoded: Decoded) -> tuple[list[_Mention], list[_Paths]]:
        return _best_paths(engine.spec.tagset, decoded.posterior, n)

    # Each reading is its log probability and a linked list of its sentences' entities.
    best: list[list[tuple[float, Any]]] = [[(0.0, None)] for _ in texts]
    for parts, (mentions, sentences) in engine.run(texts, work):
        for (owner, units), paths in zip(parts, sentences, strict=True):
            used = {number for _, numbers in paths for number in numbers}
            known = {number: entity(texts[owner], units, *mentions[number]) for number in used}
            # Without constraints, several paths can spell the same entities.
            options: dict[tuple[Entity, ...], float] = {}
            for log, numbers in paths:
                entities = tuple(in_order([known[number] for number in numbers]))
                options[entities] = np.logaddexp(options.get(entities, -math.inf), log)
            joined = (
                (a + b, (more, rest)) for a, rest in best[owner] for more, b in options.items()
            )
            best[owner] = nlargest(n, joined, key=lambda reading: reading[0])
    return [[Reading(_unlinked(link), math.exp(log)) for log, link in text] for text in best]


def _best_paths(
    tagset: TagSet, posterior: Posterior, n: int
) -> tuple[list[_Mention], list[_Paths]]:
    """Paths share most of their entities, so each distinct one is listed and weighed once."""
    found = list(posterior.best_paths(n))
    counts = list(map(len, found))
    if not any(counts):
        return [], [[] for _ in found]
    tags = np.fromiter(chain.from_iterable(path for paths in found for path, _ in paths), np.int64)
    lengths = posterior.lengths.repeat(counts)
    firsts, lasts = tagset.entities(tags, lengths)

    # From places among all the paths' tags to tokens of the sentence, and then of the batch.
    ends = lengths.cumsum()
    owners = ends.searchsorted(firsts, "right")
    starts, widths = firsts - (ends - lengths)[owners], lasts - firsts
    tokens = starts + (posterior.lengths.cumsum() - posterior.lengths).repeat(counts)[owners]
    types = tagset.alike.argmax(1)[tags[firsts]]  # Each type's first tag stands for it.
    keys = np.ravel_multi_index((tokens, widths, types), (len(tags), len(tags), len(tagset)))
    _, distinct, numbers = np.unique(keys, return_index=True, return_inverse=True)
    tokens, starts, widths, types = (a[distinct] for a in (tokens, starts, widths, types))

    confidences = posterior.runs(tokens, tokens + widths, tagset.alike[types], tagset.continues)
    columns = starts, starts + widths, tagset.labels[types], confidences
    mentions = list(zip(*(column.tolist() for column in columns), strict=True))
    places = iter(numbers.tolist())
    sizes = iter(np.bincount(owners, minlength=len(lengths)).tolist())
    return mentions, [
        [(log, list(islice(places, next(sizes)))) for _, log in paths] for paths in found
    ]


def _unlinked(link: Any) -> list[Entity]:
    entities: list[Entity] = []
    while link:
        more, link = link
        entities += more
    return in_order(entities)
