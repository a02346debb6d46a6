"""Fitting the temperature that makes confidences as right as they claim to be."""

import logging
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch

from nertagger.corpus.sentence import Example
from nertagger.crf.scores import Scores
from nertagger.features.batch import Batch
from nertagger.inference.engine import Engine, Mention, entity
from nertagger.inference.evaluation import text_of
from nertagger.model.backend import TorchBackend
from nertagger.scoring.scores import judged

log = logging.getLogger(__name__)

_FEWEST_ENTITIES, _FEWEST_OF_EACH = 100, 10
_RANGE = 0.25, 16


@torch.no_grad()
def calibrate(engine: Engine, backend: TorchBackend, dev: Sequence[Example]) -> None:
    """Minimise the log loss of the confidences in the entities that the model finds on dev."""

    network = backend.network

    @torch.no_grad()
    def work(batch: Batch) -> tuple[Scores, list[Mention]]:
        scores = network(batch)
        return scores, engine.mentions(*backend.read(scores))

    network.temperature.fill_(1)
    texts, gold = list(map(text_of, dev)), [{*example.spans} for example in dev]
    batches, right, judgeable = [], [], []
    for parts, (scores, mentions) in engine.run(texts, work):
        batches.append(scores)
        for number, *rest in mentions:
            owner, units = parts[number]
            found = entity(texts[owner], units, *rest)  # type: ignore[arg-type]
            right.append((found.start, found.end, found.label) in gold[owner])
            judgeable.append(bool(judged([found], dev[owner])))
    outcomes = np.array(right, bool)[judgeable]
    if len(outcomes) < _FEWEST_ENTITIES or min(outcomes.sum(), (~outcomes).sum()) < _FEWEST_OF_EACH:
        log.info("Dev has too few right and wrong entities to calibrate confidences on.")
        return

    def loss(log_temperature: float) -> float:
        network.temperature.fill_(math.exp(log_temperature))
        found = (m for scores in batches for m in engine.mentions(*backend.read(scores)))
        confidences = np.array([mention[-1] for mention in found])[judgeable]
        return -np.log(np.where(outcomes, confidences, 1 - confidences) + 1e-6).mean()

    network.temperature.fill_(math.exp(_minimum(loss, *map(math.log, _RANGE))))
    log.info(f"Confidences are calibrated on dev, at a temperature of {network.temperature:.2f}.")


def _minimum(function: Callable[[float], float], outer: float, far: float) -> float:
    """Golden-section search between two bounds."""
    share = (3 - math.sqrt(5)) / 2
    best = outer + share * (far - outer)
    lowest = function(best)
    for _ in range(9):
        trial = best + share * (far - best)
        if (value := function(trial)) < lowest:
            outer, best, lowest = best, trial, value
        else:
            outer, far = trial, outer
    return best
