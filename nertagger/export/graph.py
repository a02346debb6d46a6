"""Building an ONNX graph, and the CRF's Viterbi and forward-backward as its operators.

The graph is built directly: torch's exporter silently fixes the sentence length of an LSTM.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from torch import Tensor

from nertagger.kernels.arrays import Float64Array
from nertagger.kernels.chain import END, FLOOR, START
from nertagger.kernels.search import Moves

# The name of a value in the graph, or a constant.
Value = Any

_SMALLEST_QUANTIZED = 2048

# With fewer tags, trying every transition costs less than picking out the possible ones.
_MANY_TAGS = 32


class Graph:
    """`graph.Add(a, b)` appends that operator and returns its output's name."""

    def __init__(self, quantize: bool = False, numbers: Iterator[int] | None = None) -> None:
        self.quantize = quantize
        self._numbers = numbers or count()
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        def append(*inputs: Value, outputs: int = 1, **attributes: Any) -> Any:
            names = [self._new_name() for _ in range(outputs)]
            attributes = {key: _attribute(value) for key, value in attributes.items()}
            input_names = list(map(self._as_input, inputs))
            self._nodes.append(helper.make_node(operator, input_names, names, **attributes))
            return names if outputs > 1 else names[0]

        return append

    def input(self, name: str, shape: Sequence[int | str]) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.INT64, shape))
        return name

    def output(self, name: str, value: Value, kind: int, shape: Sequence[int | str]) -> None:
        self._nodes.append(helper.make_node("Identity", [self._as_input(value)], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, shape))

    def weights(self, tensor: Tensor) -> Value:
        """Return the weights as a value. If stored in int8, they are expanded once, on loading."""
        if not self.quantize or tensor.numel() < _SMALLEST_QUANTIZED:
            return tensor
        integers, scales = _quantize(tensor)
        return self.Mul(self.Cast(integers, to=TensorProto.FLOAT), scales)

    def lookup(self, table: Tensor, rows: Value) -> str:
        """Return those rows in float32. The table stays as small in memory as it is on disk."""
        if not self.quantize or table.numel() < _SMALLEST_QUANTIZED:
            return self.Cast(self.Gather(table, rows), to=TensorProto.FLOAT)
        integers, scales = _quantize(table)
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
        names = [self._new_name() for _ in (*states, *sequences)]
        results = [body.Identity(result) for result in step(body, *names)]
        body._inputs = list(map(helper.make_empty_tensor_value_info, names))
        body._outputs = list(map(helper.make_empty_tensor_value_info, results))
        outputs = self.Scan(
            *states,
            *sequences,
            outputs=len(results),
            body=body.finished(),
            num_scan_inputs=len(sequences),
            scan_input_directions=[backwards] * len(sequences),
            scan_output_directions=[backwards] * (len(results) - len(states)),
        )
        return outputs[len(states) :]

    def finished(self) -> GraphProto:
        return helper.make_graph(
            self._nodes, self._new_name(), self._inputs, self._outputs, self._constants
        )

    def _new_name(self) -> str:
        return f"v{next(self._numbers)}"

    def _as_input(self, value: Value) -> str:
        """Return the value's name. A constant is first added to the graph."""
        if isinstance(value, str):
            return value
        array = value.numpy(force=True) if isinstance(value, Tensor) else np.asarray(value)
        if type(value) is float:
            array = array.astype(np.float32)
        name = self._new_name()
        self._constants.append(numpy_helper.from_array(array, name))
        return name


def _attribute(value: Any) -> Any:
    """Return the value with booleans as integers, which onnx 1.23 and older insist on."""
    if isinstance(value, list | tuple):
        return list(map(_attribute, value))
    return int(value) if isinstance(value, bool | np.bool_) else value


def _quantize(tensor: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return the tensor in int8, and a scale for each row."""
    array = tensor.float().numpy(force=True)
    scales = np.abs(array).max(-1, keepdims=True).clip(1e-12) / 127
    return np.rint(array / scales).astype(np.int8), scales


def decode(
    graph: Graph, emissions: Value, mask: Value, transitions: Float64Array, temperature: float
) -> tuple[str, str, str]:
    """Return the best tags [time, sentence], and log alpha and marginals [time, sentence, tag].

    Padding comes last, so it needs no mask on the way forward. On the way back it stands for END.
    """
    tempered = transitions / temperature
    factors = np.exp(tempered - tempered.max())
    between = factors[:START, :START]
    end = len(transitions) + END
    # In float64, as the source model is decoded, so that even ties fall the same way.
    emissions = graph.Cast(emissions, to=TensorProto.DOUBLE)
    shifted = graph.Sub(emissions, graph.ReduceMax(emissions, [2]))
    logs = graph.Div(shifted, np.float64(temperature))
    # `tagging.onnx_backend.without_decoder` finds the emissions by these two operators.
    weights = graph.Exp(graph.Max(logs, np.float64(FLOOR)))
    shape = graph.Shape(emissions, start=1)

    def forward(body: Graph, arriving: str, mass: str, emission: str, weight: str) -> list[str]:
        best = body.Add(arriving, emission)
        alpha = _normalised(body, body.Mul(mass, weight))
        next_arriving = _best_moves(body, best, transitions[:START, :START])
        next_mass = body.MatMul(alpha, between)
        return [next_arriving, next_mass, best, alpha]

    initial = [graph.Expand(matrix[START, :START], shape) for matrix in (transitions, factors)]
    best, alpha = graph.scan(forward, initial, [emissions, weights])

    def backward(
        body: Graph, following: str, beta: str, best: str, weight: str, mask: str
    ) -> list[str]:
        scores = body.Add(best, body.Gather(transitions[:START].T, following))
        tag = body.ArgMax(scores, axis=2, keepdims=0)
        previous_beta = _normalised(body, body.MatMul(body.Mul(beta, weight), between.T))
        next_tag = body.Where(mask, tag, end)
        next_beta = body.Where(mask, previous_beta, factors[:START, END])
        return [next_tag, next_beta, tag, beta]

    final = [
        graph.Expand(end, graph.Shape(mask, start=1)),
        graph.Expand(factors[:START, END], shape),
    ]
    sequences = [graph.Unsqueeze(best, [2]), weights, mask]
    tags, beta = graph.scan(backward, final, sequences, backwards=True)
    return graph.Squeeze(tags, [2]), graph.Log(alpha), _normalised(graph, graph.Mul(alpha, beta))


def _best_moves(graph: Graph, scores: Value, between: Float64Array) -> str:
    """Return one Viterbi step [sentence, tag] from `scores` [sentence, tag]."""

    def best(sources: Value, moves: Float64Array) -> str:
        return graph.ReduceMax(graph.Add(sources, moves), [1], keepdims=0)

    moves = Moves.of(between)
    if len(between) < _MANY_TAGS or not len(moves.narrow) or not len(moves.wide):
        return best(graph.Unsqueeze(scores, [2]), between)
    wide = best(graph.Gather(scores, moves.sources[:, None], axis=1), moves.block)
    narrow = best(graph.Gather(scores, moves.narrow_sources, axis=1), moves.narrow_scores)
    order = np.concatenate([moves.wide, moves.narrow]).argsort()
    return graph.Gather(graph.Concat(wide, narrow, axis=1), order, axis=1)


def _normalised(graph: Graph, values: Value) -> str:
    return graph.Div(values, graph.ReduceSum(values, [-1]))
