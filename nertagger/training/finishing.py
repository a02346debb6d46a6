"""What dev decides after the last epoch: the document pass, int8, and two calibrations."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Final

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from nertagger import kernels
from nertagger.bundle.spec import ModelSpec, Tuning
from nertagger.bundle.storage import load_bundle
from nertagger.corpus.example import Example
from nertagger.evaluation.cases import texts_of
from nertagger.evaluation.metrics import scorable
from nertagger.evaluation.redaction import choose_threshold
from nertagger.evaluation.scoring import quick_f1
from nertagger.features.attributes import words
from nertagger.features.featurizer import Columns
from nertagger.io.limits import MAX_TOKENS
from nertagger.kernels.arrays import Float64Array
from nertagger.kernels.chain import TokenSpans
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
from nertagger.tagging.redaction.finding import Finder
from nertagger.tagging.torch_backend import TorchBackend
from nertagger.text.batch import TokenBatch
from nertagger.training.job import Job

log = logging.getLogger(__name__)

# The first is taken where dev cannot tell.
_DOCUMENT_WEIGHTS = 1.0, 1.5, 2.0
# A smaller change in F1, or one worth fewer entities, may well be chance.
_MIN_CHANGE = 0.001
_MIN_ENTITIES = 3

_INT8_BITS: Final = 7, 8
_COMMON_FORMS = 1000

# Calibration needs so many entities, and so many each of right and of wrong ones.
_MIN_TO_CALIBRATE = 100
_MIN_OF_EACH = 10
_LOG_TEMPERATURE_RANGE = math.log(0.25), math.log(16)


def tune(job: Job, model: CrfTagger) -> ModelSpec:
    """Return the spec with the choices that dev decides, and set the model's temperature."""
    spec = job.spec
    engine = engine_of(spec, model, "float32")
    backend = _CachingBackend(engine.backend)
    engine = replace(engine, backend=backend)
    if job.config.training.document_pass:
        spec = replace(spec, tuning=Tuning(_document_weight(job, engine)))
        engine = replace(engine, spec=spec)
    if runtime.has_int8(spec) and kernels.compiles():
        spec = _with_int8(spec, job, model, engine)
    if job.stand_in:
        temperature = match_precision(engine, job.dev, job.stand_in.precision)
    else:
        temperature = fit_temperature(engine, job.dev)
    model.temperature.fill_(temperature)
    if spec.config.columns:  # Such a model cannot read raw text.
        return spec
    backend.decoder = backend.decoder.at(temperature)
    threshold = _redaction_threshold(engine, job)
    return replace(spec, tuning=replace(spec.tuning, redaction_threshold=threshold))


def _redaction_threshold(engine: Engine, job: Job) -> float | None:
    outcome = choose_threshold(Finder(engine), job.dev, is_complete=not job.stand_in)
    if outcome is None:
        return None
    effect = (
        "How much it hides can only be measured on labelled dev data."
        if job.stand_in
        else f"On dev it hides {outcome.hidden:.1%} of the spans, and {outcome.over_hidden:.1%} of "
        "the other words."
    )
    log.info(f"Redaction gets a threshold of {outcome.threshold:g}. {effect}")
    return outcome.threshold


def _input_rms(job: Job, model: CrfTagger) -> list[float]:
    from nertagger.tagging.runtime.emitter import input_rms

    forms = Counter(chain.from_iterable(sentence.tokens for sentence in job.splits.train))
    common = words(job.spec.featurizer.fold([form for form, _ in forms.most_common(_COMMON_FORMS)]))
    return input_rms(job.spec, weights_of(model), list(dict.fromkeys(common)))


def engine_of(spec: ModelSpec, model: CrfTagger, precision: Precision = "auto") -> Engine:
    """Return an engine for the model's current weights, on the back end that would tag with it."""
    weights = weights_of(model)
    threads = torch.get_num_threads()
    if runs_without_torch(spec, model.temperature.device.type):
        return Engine(spec, backend_for(spec, weights, "cpu", threads, precision), threads)
    return Engine(spec, TorchBackend(spec, model, decoder_for(spec, weights), threads), threads)


class _CachingBackend:
    """A back end that computes each chunk's emissions once, however many choices are tried."""

    def __init__(self, backend: Backend) -> None:
        self.chunk_tokens = backend.chunk_tokens
        self.int8 = backend.int8
        self.compiled = backend.compiled
        self.splitter = backend.splitter
        self.decoder = backend.decoder
        self._emit = backend.emit
        self._emissions: dict[Hashable, np.ndarray] = {}

    def emit(self, batch: TokenBatch, columns: Columns) -> np.ndarray:
        key = tuple(batch.tokens()), batch.lengths.tobytes(), *map(tuple, columns)
        if key not in self._emissions:
            self._emissions[key] = self._emit(batch, columns)
        return self._emissions[key].copy()


def _document_weight(job: Job, engine: Engine) -> float:
    base = job.config.training.start_from
    if base and "dev" in job.splits.scored_types:
        # Dev's other types are the old model's pseudo-labels, so they cannot judge its choice.
        base_spec, _ = load_bundle(base)
        return base_spec.tuning.document_weight
    if job.stand_in or not _has_documents(engine, job.dev):
        return _DOCUMENT_WEIGHTS[0]
    return _fit_document_weight(engine, job.dev)


def _fit_document_weight(engine: Engine, dev: Sequence[Example]) -> float:
    """Return the weight for the document pass: the first, unless dev shows another to be better."""
    entities = sum(len(example.spans) for example in dev)
    by_chance = max(_MIN_CHANGE, _MIN_ENTITIES / max(entities, 1))

    def f1_at(weight: float) -> float:
        spec = replace(engine.spec, tuning=Tuning(weight))
        return quick_f1(replace(engine, spec=spec), dev)

    scores = {weight: f1_at(weight) for weight in (*_DOCUMENT_WEIGHTS, 0.0)}
    default = _DOCUMENT_WEIGHTS[0]
    best = max(scores, key=scores.__getitem__)
    weight = best if scores[best] - scores[default] >= by_chance else default
    change = scores[weight or default] - scores[0.0]
    verdict = "and is used" if weight else "so it is turned off"
    log.info(f"The document pass changes dev F1 by {100 * change:+z.2f}, {verdict}.")
    return weight


def _has_documents(engine: Engine, examples: Sequence[Example]) -> bool:
    """Whether any document has several sentences."""
    documents = chunks(
        texts_of(examples),
        engine.backend.splitter,
        engine.newlines,
        tokens=MAX_TOKENS,
        section_tokens=2 * MAX_TOKENS,
    )
    return any(len(sections) < len(batch.lengths) for batch, sections in documents)


def _with_int8(spec: ModelSpec, job: Job, model: CrfTagger, float32: Engine) -> ModelSpec:
    """Return the spec with the fewest bits that lose next to nothing on dev, or else with 8.

    A loss of so few entities that it may be chance counts as none.
    """
    dev = job.dev
    exact_f1 = quick_f1(float32, dev)
    tuning = replace(spec.tuning, input_rms=_input_rms(job, model))
    for bits in _INT8_BITS:
        spec = replace(spec, tuning=replace(tuning, int8_bits=bits))
        int8 = backend_for(spec, weights_of(model), "cpu", float32.threads, "int8")
        loss = exact_f1 - quick_f1(replace(float32, backend=int8), dev)
        change = f"{-100 * loss:+z.2f}"
        if 0 < loss * job.dev_entities < _MIN_ENTITIES:
            loss = 0.0
            change += ", which may be chance"
        if loss <= MOST_INT8_LOSS:
            break
    measure = "the agreement" if job.stand_in else "dev F1"
    log.info(
        f"int8 changes {measure} by {change}, so the model tags in "
        f"{'int8' if loss <= MOST_INT8_LOSS else 'float32'} by default."
    )
    return replace(spec, tuning=replace(spec.tuning, int8_loss=loss))


class _Predictions:
    """A model's entities in some examples. A temperature changes only their confidences."""

    def __init__(self, engine: Engine, examples: Sequence[Example]) -> None:
        texts = texts_of(examples)
        gold = [set(example.spans) for example in examples]
        self._engine = engine
        self._batches = list(engine.run(texts, lambda batch, emissions: (batch, emissions)))
        is_right, self._is_scorable = [], []
        for (batch, _), spans in zip(self._batches, self._spans_at(1), strict=True):
            tags, firsts, lasts, confidences = spans
            found = engine.in_texts(batch, firsts, lasts, tags[firsts], tags[lasts], confidences)
            entities = found.entities(texts.contents)
            for text_id, entity in zip(found.text_ids.tolist(), entities, strict=True):
                is_right.append((entity.start, entity.end, entity.label) in gold[text_id])
                self._is_scorable.append(bool(scorable([entity], examples[text_id])))
        self.is_right = np.array(is_right, bool)[self._is_scorable]

    def best_temperature(self, loss: Callable[[Float64Array], float]) -> float:
        """Return the temperature that minimises a loss of the confidences [entity]."""

        def loss_at(log_temperature: float) -> float:
            found = self._spans_at(math.exp(log_temperature))
            return loss(np.concatenate([spans.confidences for spans in found])[self._is_scorable])

        best = minimize_scalar(
            loss_at, bounds=_LOG_TEMPERATURE_RANGE, method="bounded", options={"xatol": 0.01}
        )
        return math.exp(best.x)

    def _spans_at(self, temperature: float) -> list[TokenSpans]:
        decoder = self._engine.backend.decoder.at(temperature)
        tables = self._engine.spec.tagset.reader
        return [decoder.spans(scores, batch.lengths, tables) for batch, scores in self._batches]


def fit_temperature(engine: Engine, dev: Sequence[Example]) -> float:
    """Return the temperature that minimises the log loss of the entities' confidences on dev."""
    predictions = _Predictions(engine, dev)
    is_right = predictions.is_right
    if len(is_right) < _MIN_TO_CALIBRATE or min(is_right.sum(), (~is_right).sum()) < _MIN_OF_EACH:
        log.info("Dev has too few right and wrong entities to calibrate confidences on.")
        return 1.0
    temperature = predictions.best_temperature(
        lambda confidences: -np.log(np.where(is_right, confidences, 1 - confidences) + 1e-6).mean()
    )
    log.info(f"Confidences are calibrated on dev, at a temperature of {temperature:.2f}.")
    return temperature


def match_precision(engine: Engine, texts: Sequence[Example], precision: float | None) -> float:
    """Return the temperature at which the mean confidence on the texts is that precision.

    A teacher's labels cannot calibrate its student, which shares its errors.
    """
    predictions = _Predictions(engine, texts)
    if precision is None or len(predictions.is_right) < _MIN_OF_EACH:
        log.info("There are too few checked entities, or too little text, to calibrate on.")
        return 1.0
    temperature = predictions.best_temperature(
        lambda confidences: (confidences.mean() - precision) ** 2
    )
    log.info(f"Confidences are calibrated on the folds, at a temperature of {temperature:.2f}.")
    return temperature
