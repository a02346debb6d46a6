"""The ways of tagging that a model keeps only if dev bears them out."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import replace

from nertagger.bundle.spec import Tuning
from nertagger.corpus.sentence import Example
from nertagger.inference.backends.choice import MOST_INT8_LOSS
from nertagger.inference.chunks import chunks
from nertagger.inference.engine import Engine
from nertagger.inference.evaluation import quick_f1, texts_of

log = logging.getLogger(__name__)

_WEIGHTS = 1.0, 1.5, 2.0
# A smaller gain in F1, or one worth fewer entities, may well be chance.
_LEAST_GAIN, _FEWEST_ENTITIES = 0.001, 3


def document_weight(engine: Engine, dev: Sequence[Example]) -> float:
    """The weight of the document pass, or 0 where it does not help."""
    if not _has_documents(engine, dev):
        log.info("Dev has no document of several sentences, so the document pass stays off.")
        return 0.0

    def f1_at(weight: float) -> float:
        return quick_f1(replace(engine, spec=replace(engine.spec, tuning=Tuning(weight))), dev)

    without, scores = f1_at(0.0), {weight: f1_at(weight) for weight in _WEIGHTS}
    weight = max(scores, key=scores.__getitem__)
    gain, entities = scores[weight] - without, sum(len(example.spans) for example in dev)
    helps = gain >= _LEAST_GAIN and gain * entities >= _FEWEST_ENTITIES
    verdict = "so it is used" if helps else "so it stays off"
    if gain > 0 and not helps:
        verdict = f"which may be chance, {verdict}"
    log.info(f"The document pass changes dev F1 by {100 * gain:+z.2f}, {verdict}.")
    return weight if helps else 0.0


def _has_documents(engine: Engine, examples: Sequence[Example]) -> bool:
    cut = chunks(texts_of(examples), engine.spec.tokenizer, engine.newlines, 1, sys.maxsize)
    return any(len(chunk.split.lengths) > 1 for chunk in cut)


def int8_loss(float32: Engine, int8: Engine, dev: Sequence[Example]) -> float:
    """The F1 that int8 loses. On a small dev set, one close call would look like a large loss."""
    loss = quick_f1(float32, dev) - quick_f1(int8, dev)
    change = f"{-100 * loss:+z.2f}"
    if loss > 0 and loss * sum(len(example.spans) for example in dev) < _FEWEST_ENTITIES:
        loss, change = 0.0, f"{change}, which may be chance"
    log.info(
        f"int8 changes dev F1 by {change}, so the model tags in "
        f"{'int8' if loss <= MOST_INT8_LOSS else 'float32'} by default."
    )
    return loss
