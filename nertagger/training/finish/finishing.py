"""From the kept epoch's weights to the model that users load."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import torch

from nertagger import kernels, runtime
from nertagger.bundle.spec import ModelSpec, Tuning
from nertagger.bundle.storage import load_bundle
from nertagger.features.batch import Integers
from nertagger.features.featurizer import Columns
from nertagger.inference.backends.backend import Backend
from nertagger.inference.backends.choice import (
    Precision,
    backend_for,
    decoder_for,
    runs_without_torch,
)
from nertagger.inference.backends.torch import TorchBackend
from nertagger.inference.engine import Engine
from nertagger.model.bilstm_crf import CrfTagger
from nertagger.model.building import weights_of
from nertagger.training.finish.calibration import fit_temperature
from nertagger.training.finish.choices import document_weight, int8_loss
from nertagger.training.job import Job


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
