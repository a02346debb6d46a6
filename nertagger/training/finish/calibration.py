"""Fitting the temperature that makes confidences as right as they claim to be."""

import logging
import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar

from nertagger.corpus.sentence import Example
from nertagger.inference.engine import Engine, entity
from nertagger.inference.evaluation import text_of
from nertagger.scoring.metrics import judged

log = logging.getLogger(__name__)

_FEWEST_ENTITIES, _FEWEST_OF_EACH = 100, 10
_RANGE = math.log(0.25), math.log(16)


def fit_temperature(engine: Engine, dev: Sequence[Example]) -> float:
    """Minimise the log loss of the confidences in the entities that the model finds on dev."""
    texts, gold = list(map(text_of, dev)), [{*example.spans} for example in dev]
    chunks, right, judgeable = [], [], []
    for parts, decoded in engine.run(texts, lambda decoded: decoded):
        chunks.append((decoded.emissions, decoded.posterior.lengths))
        for number, *mention in engine.mentions(decoded):
            owner, units = parts[number]
            found = entity(texts[owner], units, *mention)  # type: ignore[arg-type]
            right.append((found.start, found.end, found.label) in gold[owner])
            judgeable.append(bool(judged([found], dev[owner])))
    outcomes = np.array(right, bool)[judgeable]
    if len(outcomes) < _FEWEST_ENTITIES or min(outcomes.sum(), (~outcomes).sum()) < _FEWEST_OF_EACH:
        log.info("Dev has too few right and wrong entities to calibrate confidences on.")
        return 1.0

    def loss(log_temperature: float) -> float:
        decoder = engine.backend.decoder.at(math.exp(log_temperature))
        found = (m for chunk in chunks for m in engine.mentions(decoder.decode(*chunk)))  # type: ignore[arg-type]
        confidences = np.array([mention[-1] for mention in found])[judgeable]
        return -np.log(np.where(outcomes, confidences, 1 - confidences) + 1e-6).mean()

    best = minimize_scalar(loss, bounds=_RANGE, method="bounded", options={"xatol": 0.01})
    temperature = math.exp(best.x)
    log.info(f"Confidences are calibrated on dev, at a temperature of {temperature:.2f}.")
    return temperature
