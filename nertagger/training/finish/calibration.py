"""Fitting the temperature that makes confidences as right as they claim to be."""

import logging
import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar

from nertagger.chain.decoder import Mentions
from nertagger.corpus.sentence import Example
from nertagger.inference.engine import Engine
from nertagger.inference.evaluation import texts_of
from nertagger.scoring.metrics import judged

log = logging.getLogger(__name__)

_FEWEST_ENTITIES, _FEWEST_OF_EACH = 100, 10
_RANGE = math.log(0.25), math.log(16)


def fit_temperature(engine: Engine, dev: Sequence[Example]) -> float:
    """Minimise the log loss of the confidences in the entities that the model finds on dev."""
    texts, gold = texts_of(dev), [{*example.spans} for example in dev]
    chunks = list(engine.run(texts, lambda split, emissions: (split, emissions)))

    def mentions_at(temperature: float) -> list[Mentions]:
        decoder, reader = engine.backend.decoder.at(temperature), engine.spec.tagset.reader
        return [decoder.mentions(emissions, split.lengths, reader) for split, emissions in chunks]

    right, judgeable = [], []
    for (split, _), (tags, firsts, lasts, confidences) in zip(chunks, mentions_at(1), strict=True):
        made = engine.entities(texts, split, firsts, lasts, tags[firsts], confidences)
        for owner, found in zip(*made, strict=True):
            right.append((found.start, found.end, found.label) in gold[owner])
            judgeable.append(bool(judged([found], dev[owner])))
    outcomes = np.array(right, bool)[judgeable]
    if len(outcomes) < _FEWEST_ENTITIES or min(outcomes.sum(), (~outcomes).sum()) < _FEWEST_OF_EACH:
        log.info("Dev has too few right and wrong entities to calibrate confidences on.")
        return 1.0

    def loss(log_temperature: float) -> float:
        found = mentions_at(math.exp(log_temperature))
        confidences = np.concatenate([mentions.confidences for mentions in found])[judgeable]
        return -np.log(np.where(outcomes, confidences, 1 - confidences) + 1e-6).mean()

    best = minimize_scalar(loss, bounds=_RANGE, method="bounded", options={"xatol": 0.01})
    temperature = math.exp(best.x)
    log.info(f"Confidences are calibrated on dev, at a temperature of {temperature:.2f}.")
    return temperature
