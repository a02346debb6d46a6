"""Cutting the decoder off an export. The slim install lacks onnx, so this edits protobuf."""

from collections.abc import Iterator

# Field numbers of onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_NODE, _GRAPH_OUTPUT = 1, 12
_NODE_INPUT, _NODE_OUTPUT, _NODE_OPERATOR = 1, 2, 4
_VALUE_NAME = 1
# Protobuf's wire types. Models, graphs and nodes have no others.
_VARINT, _SIZED = 0, 2

EMISSIONS = "emissions"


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
