"""From a model's files to an engine. Each back end is imported only if it is chosen."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from nertagger import kernels
from nertagger.bundle.spec import ModelSpec, Tuning
from nertagger.bundle.storage import (
    Arrays,
    is_graph,
    load_bundle,
    load_graph,
    save_bundle,
    save_graph,
)
from nertagger.errors import UserError, quote
from nertagger.io.threads import cores
from nertagger.kernels.chain import Decoder, NumpyDecoder, whole_matrix
from nertagger.tagging import runtime
from nertagger.tagging.backend import Backend
from nertagger.tagging.engine import Engine
from nertagger.tagging.onnx_backend import OnnxBackend
from nertagger.text.rules import Rules, RulesSource, read_rules

log = logging.getLogger(__name__)

Precision = Literal["auto", "int8", "float32"]

# `auto` takes int8 for a model that lost no more F1 than this on dev.
MOST_INT8_LOSS = 0.001


class ModelFiles(NamedTuple):
    spec: ModelSpec
    content: Arrays | bytes
    """A bundle's weights, or an ONNX graph."""
    replaced_rules: Rules | None = None
    """The model's own, if others were given. Redaction applies both."""

    @classmethod
    def read(cls, model: Path, rules: RulesSource | None = None) -> "ModelFiles":
        """`rules` take the place of any that the model has."""
        given = None if rules is None else read_rules(rules)
        spec, content = load_graph(model) if is_graph(model) else load_bundle(model)
        by_casefold = {label.casefold(): label for label in spec.tagset.types}
        for label in given.types if given else ():
            if (alike := by_casefold.get(label.casefold())) and label not in spec.tagset.types:
                log.warning(f"The rules' {label} is a type beside the model's {alike}.")
        if not isinstance(content, bytes):
            spec = _with_input_rms(spec, content)
        return cls(replace(spec, rules=given or spec.rules), content, given and spec.rules)

    def write(self, folder: Path) -> None:
        if isinstance(self.content, bytes):
            save_graph(folder, self.spec, self.content)
        else:
            save_bundle(folder, self.spec, self.content)

    def engine(
        self, device: str = "auto", threads: int | None = None, precision: Precision = "auto"
    ) -> Engine:
        threads = threads or cores()
        backend: Backend
        if not isinstance(self.content, bytes):
            backend = backend_for(self.spec, self.content, device, threads, precision)
        elif device.lower() in ("auto", "cpu"):
            backend = OnnxBackend(self.spec, self.content)
        else:
            raise UserError(
                f"an ONNX export runs on the CPU, not on {quote(device)}. Export a bundle."
            )
        return Engine(self.spec, backend, threads)

    def __reduce__(self) -> tuple[Any, ...]:
        replaced = self.replaced_rules and self.replaced_rules.to_json()
        return _restored, (self.spec.to_json(), asdict(self.spec.tuning), self.content, replaced)


def _restored(
    spec: dict[str, Any], tuning: dict[str, Any], content: Arrays | bytes, replaced: Any
) -> ModelFiles:
    rules = replaced and Rules(**replaced)
    return ModelFiles(ModelSpec.from_json(spec, Tuning(**tuning)), content, rules)


def _with_input_rms(spec: ModelSpec, weights: Arrays) -> ModelSpec:
    """Before format version 3, int8 measured it on the model's first words, which were in clear."""
    if spec.salt is not None or not (runtime.has_int8(spec) and kernels.compiles()):
        return spec
    from nertagger.tagging.runtime.emitter import input_rms

    rms = input_rms(spec, weights, spec.featurizer.vocabularies["word"].entries)
    return replace(spec, tuning=replace(spec.tuning, input_rms=rms))


def backend_for(
    spec: ModelSpec, weights: Arrays, device: str, threads: int, precision: Precision = "auto"
) -> Backend:
    device, decoder = device.lower(), decoder_for(spec, weights)
    if runs_without_torch(spec, device):
        from nertagger.tagging.runtime.backend import RuntimeBackend

        int8 = runtime.has_int8(spec) and wants_int8(spec, precision)
        return RuntimeBackend(spec, weights, decoder, int8)
    try:
        from nertagger.tagging.torch_backend import TorchBackend
    except ImportError as error:
        raise UserError(
            f"this model, or this device, needs a full install ({error}). Without one, use an ONNX "
            "export."
        ) from None
    return TorchBackend.load(spec, weights, decoder, device, threads)


def wants_int8(spec: ModelSpec, precision: Precision) -> bool:
    if precision == "auto":
        return spec.tuning.int8_loss is not None and spec.tuning.int8_loss <= MOST_INT8_LOSS
    return precision == "int8"


def runs_without_torch(spec: ModelSpec, device: str) -> bool:
    """`auto` leaves a GPU alone for a small model, so that the process can still fork."""
    return device in ("auto", "cpu") and runtime.covers(spec) and kernels.compiles()


def decoder_for(spec: ModelSpec, weights: Arrays) -> Decoder:
    start, between, end = (weights[f"crf.{name}transitions"] for name in ("start_", "", "end_"))
    allowed = spec.allowed_transitions()
    forbidden = np.zeros((len(start) + 2,) * 2, bool) if allowed is None else ~allowed
    transitions, temperature = whole_matrix(start, between, end, forbidden), weights["temperature"]
    if not kernels.compiles():
        return NumpyDecoder(transitions, float(temperature))
    from nertagger.kernels.decoding import CompiledDecoder

    return CompiledDecoder(transitions, float(temperature))
