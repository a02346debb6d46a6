"""The back end that runs an ONNX export. It needs neither torch nor Numba."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.chain.decoder import NumpyDecoder
from nertagger.errors import needs_extra
from nertagger.features.batch import Batch, Integers
from nertagger.features.featurizer import Columns
from nertagger.inference.backends.backend import MOST_SCORES, in_batches
from nertagger.inference.backends.cutting import EMISSIONS, without_decoder

_BATCH_TOKENS = 2048


class OnnxBackend:
    """The graph's own decoder is for other languages. Here the emissions may still be revised."""

    int8 = False

    def __init__(self, spec: ModelSpec, graph: bytes) -> None:
        self._featurizer, self._session = spec.featurizer, session(without_decoder(graph))
        self.chunk_tokens = min(8192, MOST_SCORES // spec.outputs)
        inputs = inputs_of(spec.featurizer.encode([["a"]], [["a"]] * len(spec.config.columns)))
        (tempered,) = self._session.run(["transitions"], inputs)
        temperature = spec.tuning.temperature
        self.decoder = NumpyDecoder(tempered * temperature, temperature)

    def emit(self, tokens: Sequence[str], lengths: Integers, columns: Columns) -> np.ndarray:
        return self.emit_batch(self._featurizer.encode_flat(tokens, lengths, columns))

    def emit_batch(self, whole: Batch) -> np.ndarray:
        return in_batches(self._emit, whole, _BATCH_TOKENS)

    def _emit(self, batch: Batch) -> np.ndarray:
        (tempered,) = self._session.run([EMISSIONS], inputs_of(batch))
        tempered = tempered.reshape(len(tempered), len(batch.lengths), -1)  # Joins the chains.
        return tempered.swapaxes(0, 1)[real_tokens(batch.lengths)] * self.decoder.temperature


def session(graph: bytes) -> Any:
    with needs_extra("onnx"):
        import onnxruntime

    options = onnxruntime.SessionOptions()
    # Whole chunks run side by side, which scales better than threads inside an operator.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # It remembers every shape that it has seen.
    options.log_severity_level = 3  # Or it warns of each constant that only the decoder used.
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def inputs_of(batch: Batch) -> dict[str, Integers]:
    real = real_tokens(batch.lengths)
    inputs = {"lengths": batch.lengths, "attributes": _padded(batch.attributes, real, 0)}
    for name, part in batch.parts.items():
        inputs[name] = _padded(part.values, real_tokens(part.lengths), -1)
    if batch.parts:
        inputs["forms"] = _padded(batch.forms, real, 0)
    return inputs


def real_tokens(lengths: Integers) -> np.ndarray:
    return np.arange(lengths.max()) < lengths[:, None]


def _padded(values: Integers, real: np.ndarray, filler: int) -> Integers:
    padded = np.full(values.shape[:-1] + real.shape, filler, np.int64)
    padded[..., real] = values
    return padded
