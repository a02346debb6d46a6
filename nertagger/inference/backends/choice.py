"""Which back end runs a model. Each is imported only if it is chosen."""

from typing import Literal

import numpy as np

from nertagger import kernels, runtime
from nertagger.bundle.spec import ModelSpec
from nertagger.bundle.tensors import Arrays
from nertagger.chain.decoder import Decoder, NumpyDecoder
from nertagger.chain.posterior import whole_matrix
from nertagger.errors import UserError
from nertagger.inference.backends.backend import Backend

Precision = Literal["auto", "int8", "float32"]

# `auto` takes int8 for a model that lost no more F1 than this on dev.
MOST_INT8_LOSS = 0.001


def backend_for(
    spec: ModelSpec, weights: Arrays, device: str, threads: int, precision: Precision = "auto"
) -> Backend:
    device, decoder = device.lower(), decoder_for(spec, weights)
    if runs_without_torch(spec, device):
        from nertagger.inference.backends.runtime import RuntimeBackend

        int8 = runtime.has_int8(spec) and wants_int8(spec, precision)
        return RuntimeBackend(spec, weights, decoder, int8)
    try:
        from nertagger.inference.backends.torch import TorchBackend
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
    from nertagger.runtime.decoder import CompiledDecoder

    return CompiledDecoder(transitions, float(temperature))
