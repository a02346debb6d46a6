"""From the kept epoch's weights to the model that users load."""

import logging
import math
import sys
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from nertagger import kernels
from nertagger.bundle.spec import ModelSpec, Tuning
from nertagger.bundle.storage import load_bundle
from nertagger.corpus.example import Example
from nertagger.evaluation.cases import texts_of
from nertagger.evaluation.metrics import scorable
from nertagger.evaluation.scoring import quick_f1
from nertagger.features.featurizer import Columns
from nertagger.kernels.arrays import Integers
from nertagger.kernels.chain import SpanArrays
from nertagger.model.bilstm_crf import CrfTagger
from nertagger.model.building import weights_of
from nertagger.tagging import runtime
from nertagger.tagging.backend import Backend
from nertagger.tagging.chunks import chunks
from nertagger.tagging.engine import Engine
from nertagger.tagging.loading import (
    MOST_INT8_LOSS,
    Precision,
    backend_for,
    decoder_for,
    runs_without_torch,
)
from nertagger.tagging.torch_backend import TorchBackend
from nertagger.training.job import Job

log = logging.getLogger(__name__)

_WEIGHTS = 1.0, 1.5, 2.0
# A smaller gain in F1, or one worth fewer entities, may well be chance.
_LEAST_GAIN, _FEWEST_ENTITIES = 0.001, 3

_FEWEST_TO_CALIBRATE, _FEWEST_OF_EACH = 100, 10
_RANGE = math.log(0.25), math.log(16)


def tune(job: Job, model: CrfTagger) -> ModelSpec:
    """Make the choices that dev decides, and set the model's temperature."""
    spec, dev = job.spec, job.splits.dev
    engine = engine_of(spec, model, "float32")
    engine = replace(engine, backend=_Remembering(engine.backend))
    if job.config.training.document_pass:
        spec = replace(spec, tuning=Tuning(_document_weight(job, engine)))
        engine = replace(engine, spec=spec)
    if runtime.has_int8(spec) and kernels.compiles():
        int8 = backend_for(spec, weights_of(model), "cpu", engine.threads, "int8")
        loss = int8_loss(engine, replace(engine, backend=int8), dev)
        spec = replace(spec, tuning=replace(spec.tuning, int8_loss=loss))
    model.temperature.fill_(fit_temperature(engine, dev))
    return spec


def _document_weight(job: Job, engine: Engine) -> float:
    """Where an old model has supplied dev's other types, they cannot judge its choice."""
    if "dev" in job.splits.scored_types and (base := job.config.training.start_from):
        return load_bundle(base)[0].tuning.document_weight
    return document_weight(engine, job.splits.dev)


def engine_of(spec: ModelSpec, model: CrfTagger, precision: Precision = "auto") -> Engine:
    """The model as it now is, on the back end that would tag with it."""
    weights, threads = weights_of(model), torch.get_num_threads()
    if runs_without_torch(spec, model.temperature.device.type):
        return Engine(spec, backend_for(spec, weights, "cpu", threads, precision), threads)
    return Engine(spec, TorchBackend(spec, model, decoder_for(spec, weights), threads), threads)


class _Remembering:
    """A back end that reads each chunk once, however many choices are tried on it."""

    def __init__(self, backend: Backend) -> None:
        self.chunk_tokens, self.int8 = backend.chunk_tokens, backend.int8
        self.decoder, self._emit = backend.decoder, backend.emit
        self._emissions: dict[Hashable, np.ndarray] = {}

    def emit(self, tokens: Sequence[str], lengths: Integers, columns: Columns) -> np.ndarray:
        key = tuple(tokens), lengths.tobytes(), *map(tuple, columns)
        if key not in self._emissions:
            self._emissions[key] = self._emit(tokens, lengths, columns)
        return self._emissions[key].copy()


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
    return any(len(chunk.batch.lengths) > 1 for chunk in cut)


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


def fit_temperature(engine: Engine, dev: Sequence[Example]) -> float:
    """Minimise the log loss of the confidences in the entities that the model finds on dev."""
    texts, gold = texts_of(dev), [{*example.spans} for example in dev]
    chunks = list(engine.run(texts, lambda split, emissions: (split, emissions)))

    def mentions_at(temperature: float) -> list[SpanArrays]:
        decoder, reader = engine.backend.decoder.at(temperature), engine.spec.tagset.reader
        return [decoder.mentions(emissions, split.lengths, reader) for split, emissions in chunks]

    right, judgeable = [], []
    for (split, _), (tags, firsts, lasts, confidences) in zip(chunks, mentions_at(1), strict=True):
        made = engine.entities(texts, split, firsts, lasts, tags[firsts], confidences)
        for owner, found in zip(*made, strict=True):
            right.append((found.start, found.end, found.label) in gold[owner])
            judgeable.append(bool(scorable([found], dev[owner])))
    outcomes = np.array(right, bool)[judgeable]
    if (
        len(outcomes) < _FEWEST_TO_CALIBRATE
        or min(outcomes.sum(), (~outcomes).sum()) < _FEWEST_OF_EACH
    ):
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
