"""The likeliest ways to read a whole text, and under an HMM the probability of its words."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from heapq import nlargest
from itertools import chain, islice
from typing import Any

import numpy as np

from nertagger.errors import UserError
from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.kernels.chain import path_scores
from nertagger.tagging.chunks import Texts
from nertagger.tagging.constraints import with_rules
from nertagger.tagging.engine import Engine
from nertagger.tagging.onnx_backend import OnnxBackend
from nertagger.text.batch import TokenBatch
from nertagger.text.entity import Entity, Reading, append_apart

# A sentence's paths: each one's log probability, and its entities.
_Paths = list[tuple[float, list[Entity]]]


def best_readings(engine: Engine, texts: Texts, n: int) -> list[list[Reading]]:
    if engine.spec.nested:
        raise UserError(
            "a nested model gives no n-best readings. Each entity still has its confidence."
        )
    # Each reading is its log probability and a linked list of its sentences' entities.
    best: list[list[tuple[float, Any]]] = [[(0.0, None)] for _ in texts.contents]
    texts = engine.match_rules(texts)
    for sentences in engine.run(texts, partial(_best_paths, engine, texts, n)):
        for owner, paths in sentences:
            # Without constraints, several paths can spell the same entities.
            options: dict[tuple[Entity, ...], float] = {}
            for log, found in paths:
                entities = tuple(_apart(found))
                options[entities] = np.logaddexp(options.get(entities, -math.inf), log)
            joined = (
                (a + b, (more, rest)) for a, rest in best[owner] for more, b in options.items()
            )
            best[owner] = nlargest(n, joined, key=lambda reading: reading[0])
    readings = [[Reading(_unlinked(link), math.exp(log)) for log, link in text] for text in best]
    if texts.rule_entities is None:
        return readings
    return [
        _under_rules(own, texts.rule_entities.get(n, ()), engine) for n, own in enumerate(readings)
    ]


def _under_rules(readings: list[Reading], ruled: Sequence[Entity], engine: Engine) -> list[Reading]:
    """Readings that differ only where a rule decides are one."""
    totals = defaultdict[tuple[Entity, ...], float](float)
    for entities, probability in readings:
        totals[*with_rules(entities, ruled, engine.spec)] += probability
    return [Reading([*own], totals[own]) for own in sorted(totals, key=lambda own: -totals[own])]


def _best_paths(
    engine: Engine, texts: Texts, n: int, split: TokenBatch, emissions: np.ndarray
) -> list[tuple[int, _Paths]]:
    """Each sentence's text and paths. Those share most entities, so each is weighed only once."""
    tagset, (_, posterior) = (
        engine.spec.tagset,
        engine.backend.decoder.decode(emissions, split.lengths),
    )
    found = list(posterior.best_paths(n))
    counts = list(map(len, found))
    if not any(counts):
        return [(owner, []) for owner in split.text_ids.tolist()]
    tags = np.fromiter(chain.from_iterable(path for paths in found for path, _ in paths), np.int64)
    lengths = posterior.lengths.repeat(counts)
    firsts, lasts = tagset.entities(tags, lengths)

    # From places among all the paths' tags to tokens of the sentence, and then of the batch.
    ends = lengths.cumsum()
    text_ids = ends.searchsorted(firsts, "right")
    starts, widths = firsts - (ends - lengths)[text_ids], lasts - firsts
    tokens = starts + (posterior.lengths.cumsum() - posterior.lengths).repeat(counts)[text_ids]
    kinds = tagset.kinds[tags[firsts]]
    keys = np.ravel_multi_index((tokens, widths, kinds), (len(tags), len(tags), len(tagset)))
    _, distinct, numbers = np.unique(keys, return_index=True, return_inverse=True)
    runs = tokens[distinct], (tokens + widths)[distinct]
    confidences = posterior.span_probabilities(
        *runs, kinds[distinct, None] == tagset.kinds, tagset.continues
    )
    _, entities = engine.entities(texts, split, *runs, tags[firsts[distinct]], confidences)

    listed = map(entities.__getitem__, numbers.tolist())
    sizes = iter(np.bincount(text_ids, minlength=len(lengths)).tolist())
    return [
        (owner, [(log, list(islice(listed, next(sizes)))) for _, log in paths])
        for owner, paths in zip(split.text_ids.tolist(), found, strict=True)
    ]


def _unlinked(link: Any) -> list[Entity]:
    sentences = []
    while link:
        entities, link = link
        sentences.append(entities)
    return _apart(chain.from_iterable(reversed(sentences)))


def _apart(entities: Iterable[Entity]) -> list[Entity]:
    kept: list[Entity] = []
    for entity in entities:
        append_apart(kept, entity)
    return kept


def log_likelihoods(engine: Engine, texts: Texts) -> list[float]:
    if not engine.spec.config.counted:
        raise UserError("only an HMM gives the likelihood of a text; a CRF takes it as given.")
    if isinstance(engine.backend, OnnxBackend):
        raise UserError(
            "an ONNX export does not give likelihoods. Load the run folder or a bundle."
        )
    decoder = engine.backend.decoder.at(1.0)

    def log_partition(split: TokenBatch, emissions: np.ndarray) -> tuple[Integers, Float64Array]:
        """P(words) = P(words, tags) / P(tags given the words), for any possible tags."""
        tags, posterior = decoder.decode(emissions, split.lengths)
        joint = path_scores(emissions, split.lengths, decoder.transitions, tags)
        return split.text_ids, joint - posterior.log_probabilities(tags)

    totals = np.zeros(len(texts.contents))
    for text_ids, logs in engine.run(texts, log_partition, adjusted=False):
        np.add.at(totals, text_ids, logs)
    return totals.tolist()
