"""The back end that runs an ONNX export. It needs neither torch nor Numba."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.errors import needs_extra
from nertagger.features.batch import Batch
from nertagger.features.featurizer import Columns
from nertagger.kernels.arrays import Integers
from nertagger.kernels.chain import NumpyDecoder
from nertagger.tagging.backend import MOST_SCORES, in_batches

_BATCH_TOKENS = 2048

# Field numbers of onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_NODE, _GRAPH_OUTPUT = 1, 12
_NODE_INPUT, _NODE_OUTPUT, _NODE_OPERATOR = 1, 2, 4
_VALUE_NAME = 1
# Protobuf's wire types. Models, graphs and nodes have no others.
_VARINT, _SIZED = 0, 2

EMISSIONS = "emissions"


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


def without_decoder(model: bytes) -> bytes:
    """A graph that gives `transitions`, and calibrated `emissions` [time, sentence, tag].

    In every export, the decoder begins with Exp(Max(emissions, floor)), the graph's last Exp, and
    the last node and the last output are `transitions`.
    """
    fields = list(_fields(_first(memoryview(model), _MODEL_GRAPH)))
    nodes = [value for number, value, _ in fields if number == _GRAPH_NODE]
    outputs = [value for number, value, _ in fields if number == _GRAPH_OUTPUT]
    cut = (
        max(n for n, node in enumerate(nodes) if bytes(_first(node, _NODE_OPERATOR)) == b"Exp") - 1
    )
    naming = (
        _sized(_NODE_INPUT, _first(nodes[cut], _NODE_INPUT))
        + _sized(_NODE_OUTPUT, EMISSIONS.encode())
        + _sized(_NODE_OPERATOR, b"Identity")
    )
    graph = b"".join(
        [
            *(_sized(_GRAPH_NODE, node) for node in nodes[:cut]),
            _sized(_GRAPH_NODE, naming),
            _sized(_GRAPH_NODE, nodes[-1]),
            *(whole for number, _, whole in fields if number not in (_GRAPH_NODE, _GRAPH_OUTPUT)),
            _sized(_GRAPH_OUTPUT, _sized(_VALUE_NAME, EMISSIONS.encode())),
            _sized(_GRAPH_OUTPUT, outputs[-1]),
        ]
    )
    rest = (whole for number, _, whole in _fields(memoryview(model)) if number != _MODEL_GRAPH)
    return b"".join([*rest, _sized(_MODEL_GRAPH, graph)])


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's number, its value, and the whole of it."""
    position = 0
    while position < len(message):
        key, start = _varint(message, position)
        number, kind = divmod(key, 8)
        size, end = _varint(message, start)
        if kind == _SIZED:
            start, end = end, end + size
        elif kind != _VARINT:
            raise ValueError(f"unexpected protobuf wire type {kind}")
        yield number, message[start:end], message[position:end]
        position = end


def _first(message: memoryview, field: int) -> memoryview:
    return next(value for number, value, _ in _fields(message) if number == field)


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    """The integer there, and the position after it."""
    value = shift = 0
    while True:
        byte = data[position]
        value, shift, position = value | (byte & 127) << shift, shift + 7, position + 1
        if byte < 128:
            return value, position


def _sized(field: int, value: bytes | memoryview) -> bytes:
    head, size = [8 * field + _SIZED], len(value)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + value
