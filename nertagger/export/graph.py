"""Writing an ONNX graph as ordinary expressions.

The graph is built directly: torch's exporter silently fixes the sentence length of an LSTM.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from torch import Tensor

# The name of a value in the graph, or a constant.
Value = Any

_SMALLEST_QUANTIZED = 2048


class Graph:
    """`graph.Add(a, b)` appends that operator and returns its output's name."""

    def __init__(self, quantize: bool = False, numbers: Iterator[int] | None = None) -> None:
        self.quantize, self._numbers = quantize, numbers or count()
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        def append(*inputs: Value, outputs: int = 1, **attributes: Any) -> Any:
            names = [self._name() for _ in range(outputs)]
            plain = {key: _attribute(value) for key, value in attributes.items()}
            self._nodes.append(
                helper.make_node(operator, list(map(self._named, inputs)), names, **plain)
            )
            return names if outputs > 1 else names[0]

        return append

    def input(self, name: str, shape: Sequence[int | str]) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.INT64, shape))
        return name

    def output(self, name: str, value: Value, kind: int, shape: Sequence[int | str]) -> None:
        self._nodes.append(helper.make_node("Identity", [self._named(value)], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def weights(self, tensor: Tensor) -> Value:
        """A matrix, or several. In int8 it is expanded again once, when the graph is loaded."""
        if not self.quantize or tensor.numel() < _SMALLEST_QUANTIZED:
            return tensor
        integers, scales = quantized(tensor)
        return self.Mul(self.Cast(integers, to=TensorProto.FLOAT), scales)

    def lookup(self, table: Tensor, rows: Value) -> str:
        """Those rows in float32. The table stays as small in memory as it is on disk."""
        if not self.quantize or table.numel() < _SMALLEST_QUANTIZED:
            return self.Cast(self.Gather(table, rows), to=TensorProto.FLOAT)
        integers, scales = quantized(table)
        found = self.Cast(self.Gather(integers, rows), to=TensorProto.FLOAT)
        return self.Mul(found, self.Gather(scales, rows))

    def scan(
        self,
        step: Callable[..., Sequence[Value]],
        states: Sequence[Value],
        sequences: Sequence[Value],
        backwards: bool = False,
    ) -> list[str]:
        """Loop over the first axis of `sequences`, and stack what each step yields.

        `step(graph, *states, *items)` returns the next states, and then what it yields.
        """
        body = Graph(numbers=self._numbers)
        names = [self._name() for _ in (*states, *sequences)]
        results = [body.Identity(result) for result in step(body, *names)]
        body._inputs, body._outputs = (
            list(map(helper.make_empty_tensor_value_info, side)) for side in (names, results)
        )
        return self.Scan(
            *states,
            *sequences,
            outputs=len(results),
            body=body.finished(),
            num_scan_inputs=len(sequences),
            scan_input_directions=[backwards] * len(sequences),
            scan_output_directions=[backwards] * (len(results) - len(states)),
        )[len(states) :]

    def finished(self) -> GraphProto:
        return helper.make_graph(
            self._nodes, self._name(), self._inputs, self._outputs, self._constants
        )

    def _name(self) -> str:
        return f"v{next(self._numbers)}"

    def _named(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        array = value.numpy(force=True) if isinstance(value, Tensor) else np.asarray(value)
        array = array.astype(np.float32) if type(value) is float else array
        self._constants.append(numpy_helper.from_array(array, name := self._name()))
        return name


def _attribute(value: Any) -> Any:
    """ONNX has no boolean attributes, and onnx 1.23 and older refuse a boolean for an integer."""
    if isinstance(value, list | tuple):
        return list(map(_attribute, value))
    return int(value) if isinstance(value, bool | np.bool_) else value


def quantized(tensor: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """int8, with a scale for each row."""
    array = tensor.float().numpy(force=True)
    scales = np.abs(array).max(-1, keepdims=True).clip(1e-12) / 127
    return np.rint(array / scales).astype(np.int8), scales
