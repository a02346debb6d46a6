"""The likeliest ways to read a whole text, and under an HMM the probability of its words."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from heapq import nlargest
from itertools import chain, islice
from operator import itemgetter

import numpy as np

from nertagger.errors import UserError
from nertagger.kernels.arrays import Float64Array, Integers
from nertagger.kernels.chain import path_scores
from nertagger.tagging.chunks import Texts
from nertagger.tagging.constraints import with_rules
from nertagger.tagging.engine import Engine
from nertagger.tagging.found import Found
from nertagger.tagging.onnx_backend import OnnxBackend
from nertagger.text.batch import TokenBatch
from nertagger.text.entity import Entity, Reading

# A sentence's paths: each one's log probability, and its entities.
_Paths = list[tuple[float, list[Entity]]]
# The entities of a text's sentences so far, the latest first. Readings share their earlier links.
_Link = tuple[tuple[Entity, ...], "_Link"] | None


def best_readings(engine: Engine, texts: Texts, n: int) -> list[list[Reading]]:
    """Return each text's `n` likeliest readings, by a beam search over its sentences."""
    if engine.spec.nested:
        raise UserError(
            "a nested model gives no n-best readings. Each entity still has its confidence."
        )
    beams: list[list[tuple[float, _Link]]] = [[(0.0, None)] for _ in texts.contents]
    texts = engine.match_rules(texts)
    for sentences in engine.run(texts, partial(_best_paths, engine, texts, n)):
        for text_id, paths in sentences:
            options = _distinct_readings(paths)
            extended = (
                (log_so_far + log_probability, (entities, link))
                for log_so_far, link in beams[text_id]
                for entities, log_probability in options.items()
            )
            beams[text_id] = nlargest(n, extended, key=itemgetter(0))
    readings = [
        [Reading(_unlinked(link), math.exp(log_probability)) for log_probability, link in beam]
        for beam in beams
    ]
    if texts.rule_entities is None:
        return readings
    return [
        _under_rules(text_readings, text_id, texts, engine)
        for text_id, text_readings in enumerate(readings)
    ]


def _best_paths(
    engine: Engine, texts: Texts, n: int, batch: TokenBatch, emissions: np.ndarray
) -> list[tuple[int, _Paths]]:
    """Return each sentence's text id and its `n` best paths."""
    tagset = engine.spec.tagset
    text_ids = batch.text_ids.tolist()
    _, posterior = engine.backend.decoder.decode(emissions, batch.lengths)
    found = list(posterior.best_paths(n))
    path_counts = list(map(len, found))
    if not any(path_counts):
        return [(text_id, []) for text_id in text_ids]
    tags = np.fromiter(chain.from_iterable(path for paths in found for path, _ in paths), np.int64)
    path_lengths = posterior.lengths.repeat(path_counts)
    firsts, lasts = tagset.entities(tags, path_lengths)

    # From indices among all the paths' tags to tokens of the sentence, and then of the batch.
    path_ends = path_lengths.cumsum()
    path_ids = path_ends.searchsorted(firsts, "right")
    in_sentence = firsts - (path_ends - path_lengths)[path_ids]
    sentence_starts = posterior.lengths.cumsum() - posterior.lengths
    tokens = in_sentence + sentence_starts.repeat(path_counts)[path_ids]
    widths = lasts - firsts
    kinds = tagset.kinds[tags[firsts]]

    # The paths share most entities, so each distinct one gets its confidence only once.
    keys = np.ravel_multi_index((tokens, widths, kinds), (len(tags), len(tags), len(tagset)))
    _, distinct, entity_ids = np.unique(keys, return_index=True, return_inverse=True)
    first_tokens = tokens[distinct]
    last_tokens = first_tokens + widths[distinct]
    tags_of_type = kinds[distinct, None] == tagset.kinds
    confidences = posterior.span_probabilities(
        first_tokens, last_tokens, tags_of_type, tagset.continues
    )
    edge_tags = tags[firsts[distinct]], tags[lasts[distinct]]
    distinct_spans = engine.in_texts(batch, first_tokens, last_tokens, *edge_tags, confidences)
    entities = distinct_spans.entities(texts.contents)

    in_path_order = map(entities.__getitem__, entity_ids.tolist())
    entity_counts = np.bincount(path_ids, minlength=len(path_lengths)).tolist()
    by_path = (list(islice(in_path_order, count)) for count in entity_counts)
    return [
        (text_id, [(log_probability, next(by_path)) for _, log_probability in paths])
        for text_id, paths in zip(text_ids, found, strict=True)
    ]


def _distinct_readings(paths: _Paths) -> dict[tuple[Entity, ...], float]:
    """Return the log probability of each set of entities, which several paths may spell."""
    totals: dict[tuple[Entity, ...], float] = {}
    for log_probability, found in paths:
        entities = tuple(_without_overlaps(found))
        totals[entities] = np.logaddexp(totals.get(entities, -math.inf), log_probability)
    return totals


def _unlinked(link: _Link) -> list[Entity]:
    """Return the entities of all the linked sentences, in the order of the text."""
    sentences = []
    while link:
        entities, link = link
        sentences.append(entities)
    return _without_overlaps(chain.from_iterable(reversed(sentences)))


def _without_overlaps(entities: Iterable[Entity]) -> list[Entity]:
    kept: list[Entity] = []
    for entity in entities:
        if not kept or kept[-1].end <= entity.start:
            kept.append(entity)
    return kept


def _under_rules(
    readings: list[Reading], text_id: int, texts: Texts, engine: Engine
) -> list[Reading]:
    """Return the readings with the rules applied. Those that then agree are merged."""
    assert texts.rule_entities is not None
    first, stop = texts.rule_entities.text_ids.searchsorted([text_id, text_id + 1])
    from_rules = texts.rule_entities[first:stop]
    totals = defaultdict[tuple[Entity, ...], float](float)
    for entities, probability in readings:
        rows = ((text_id, e.start, e.end, e.label, e.confidence, None) for e in entities)
        found = with_rules(
            Found.of(rows, from_rules.labels), from_rules, texts.contents, engine.spec
        )
        totals[tuple(found.entities(texts.contents))] += probability
    ranked = sorted(totals.items(), key=itemgetter(1), reverse=True)
    return [Reading(list(entities), probability) for entities, probability in ranked]


def log_likelihoods(engine: Engine, texts: Texts) -> list[float]:
    """Return the log probability of each text's words under an HMM."""
    if not engine.spec.config.counted:
        raise UserError("only an HMM gives the likelihood of a text; a CRF takes it as given.")
    if isinstance(engine.backend, OnnxBackend):
        raise UserError(
            "an ONNX export does not give likelihoods. Load the run folder or a bundle."
        )
    decoder = engine.backend.decoder.at(1.0)

    def log_partition(batch: TokenBatch, emissions: np.ndarray) -> tuple[Integers, Float64Array]:
        # P(words) = P(words, tags) / P(tags | words), for any possible tags.
        tags, posterior = decoder.decode(emissions, batch.lengths)
        joint = path_scores(emissions, batch.lengths, decoder.transitions, tags)
        return batch.text_ids, joint - posterior.log_probabilities(tags)

    totals = np.zeros(len(texts.contents))
    for text_ids, sentence_logs in engine.run(texts, log_partition, adjusted=False):
        np.add.at(totals, text_ids, sentence_logs)
    return totals.tolist()
