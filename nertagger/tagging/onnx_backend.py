"""The backend that runs an ONNX export. It needs neither torch nor Numba."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.errors import needs_extra
from nertagger.features.batch import Batch
from nertagger.features.featurizer import Columns
from nertagger.kernels.arrays import Integers
from nertagger.kernels.chain import NumpyDecoder
from nertagger.tagging.backend import MOST_SCORES, in_batches
from nertagger.text.batch import TokenBatch
from nertagger.text.splitting import Splitter

_BATCH_TOKENS = 2048

# Field numbers of onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_NODE = 1
_GRAPH_OUTPUT = 12
_NODE_INPUT = 1
_NODE_OUTPUT = 2
_NODE_OPERATOR = 4
_VALUE_NAME = 1
# Protobuf's wire types. Models, graphs and nodes have no others.
_VARINT = 0
_LENGTH_DELIMITED = 2

EMISSIONS = "emissions"


class OnnxBackend:
    """Runs the graph up to the emissions, so that rules can adjust them, and decodes in NumPy.

    The graph's own decoder is for callers in other languages.
    """

    int8 = False
    compiled = False

    def __init__(self, spec: ModelSpec, graph: bytes) -> None:
        self.splitter = Splitter(spec.tokenizer)
        self._featurizer = spec.featurizer
        self._session = session(without_decoder(graph))
        self.chunk_tokens = min(8192, MOST_SCORES // spec.outputs)
        # The transitions are a constant of the graph, so any input gives them.
        sample = spec.featurizer.encode([["a"]], [["a"]] * len(spec.config.columns))
        (scaled,) = self._session.run(["transitions"], inputs_of(sample))
        temperature = spec.tuning.temperature
        self.decoder = NumpyDecoder(scaled * temperature, temperature)

    def emit(self, batch: TokenBatch, columns: Columns) -> np.ndarray:
        return self.emit_batch(self._featurizer.encode_flat(batch.tokens(), batch.lengths, columns))

    def emit_batch(self, whole: Batch) -> np.ndarray:
        return in_batches(self._emit, whole, _BATCH_TOKENS)

    def _emit(self, batch: Batch) -> np.ndarray:
        (scaled,) = self._session.run([EMISSIONS], inputs_of(batch))
        scaled = scaled.reshape(len(scaled), len(batch.lengths), -1)  # Joins the chains.
        return scaled.swapaxes(0, 1)[real_tokens(batch.lengths)] * self.decoder.temperature


def session(graph: bytes) -> Any:
    """Return an ONNX Runtime session on one CPU thread."""
    with needs_extra("onnx"):
        import onnxruntime

    options = onnxruntime.SessionOptions()
    # Whole chunks run in parallel, which scales better than threads inside an operator.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # It remembers every shape that it has seen.
    options.log_severity_level = 3  # Or it warns of each constant that only the decoder used.
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def inputs_of(batch: Batch) -> dict[str, Integers]:
    """Return the batch as the graph's padded inputs, by name."""
    mask = real_tokens(batch.lengths)
    inputs = {"lengths": batch.lengths, "attributes": _padded(batch.attributes, mask, 0)}
    for name, part in batch.parts.items():
        inputs[name] = _padded(part.values, real_tokens(part.lengths), -1)
    if batch.parts:
        inputs["forms"] = _padded(batch.forms, mask, 0)
    return inputs


def real_tokens(lengths: Integers) -> np.ndarray:
    """Return the mask [sentence, time] that is false on padding."""
    return np.arange(lengths.max()) < lengths[:, None]


def _padded(values: Integers, mask: np.ndarray, pad_value: int) -> Integers:
    padded = np.full(values.shape[:-1] + mask.shape, pad_value, np.int64)
    padded[..., mask] = values
    return padded


def without_decoder(model: bytes) -> bytes:
    """Return a model whose outputs are calibrated `emissions` and `transitions`.

    The emissions are [time, sentence, tag]. In every export, the decoder begins with
    Exp(Max(emissions, floor)), the graph's last Exp, and the last node and the last output are
    `transitions`. The protobuf is edited directly, so that tagging does not need `onnx`.
    """
    fields = list(_fields(_first(memoryview(model), _MODEL_GRAPH)))
    nodes = [value for number, value, _ in fields if number == _GRAPH_NODE]
    outputs = [value for number, value, _ in fields if number == _GRAPH_OUTPUT]
    operators = [bytes(_first(node, _NODE_OPERATOR)) for node in nodes]
    last_exp = max(index for index, operator in enumerate(operators) if operator == b"Exp")
    cut = last_exp - 1
    rename = (
        _encode_field(_NODE_INPUT, _first(nodes[cut], _NODE_INPUT))
        + _encode_field(_NODE_OUTPUT, EMISSIONS.encode())
        + _encode_field(_NODE_OPERATOR, b"Identity")
    )
    graph = b"".join(
        [
            *(_encode_field(_GRAPH_NODE, node) for node in nodes[:cut]),
            _encode_field(_GRAPH_NODE, rename),
            _encode_field(_GRAPH_NODE, nodes[-1]),
            *(raw for number, _, raw in fields if number not in (_GRAPH_NODE, _GRAPH_OUTPUT)),
            _encode_field(_GRAPH_OUTPUT, _encode_field(_VALUE_NAME, EMISSIONS.encode())),
            _encode_field(_GRAPH_OUTPUT, outputs[-1]),
        ]
    )
    rest = (raw for number, _, raw in _fields(memoryview(model)) if number != _MODEL_GRAPH)
    return b"".join([*rest, _encode_field(_MODEL_GRAPH, graph)])


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Yield each field's number, its value, and all its bytes."""
    position = 0
    while position < len(message):
        key, start = _varint(message, position)
        number, wire_type = divmod(key, 8)
        size, end = _varint(message, start)
        if wire_type == _LENGTH_DELIMITED:
            start, end = end, end + size
        elif wire_type != _VARINT:
            raise ValueError(f"unexpected protobuf wire type {wire_type}")
        yield number, message[start:end], message[position:end]
        position = end


def _first(message: memoryview, field: int) -> memoryview:
    return next(value for number, value, _ in _fields(message) if number == field)


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    """Return the varint at `position`, and the position after it."""
    value = shift = 0
    while True:
        byte = data[position]
        value |= (byte & 127) << shift
        shift += 7
        position += 1
        if byte < 128:
            return value, position


def _encode_field(field: int, value: bytes | memoryview) -> bytes:
    """Return a length-delimited field: its key, its size as a varint, and the value."""
    head = [8 * field + _LENGTH_DELIMITED]
    size = len(value)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + value
