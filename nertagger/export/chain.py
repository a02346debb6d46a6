"""Viterbi and forward-backward as ONNX operators, sharing one loop each way."""

import numpy as np
from onnx import TensorProto

from nertagger.export.graph import Graph, Value
from nertagger.kernels.arrays import Float64Array
from nertagger.kernels.chain import END, FLOOR, START
from nertagger.kernels.search import Moves

# With fewer tags, trying every move costs less than picking out the possible ones.
_MANY_TAGS = 32


def decode(
    graph: Graph, emissions: Value, real: Value, transitions: Float64Array, temperature: float
) -> tuple[str, str, str]:
    """The best tags [time, sentence], and log alpha and the marginals [time, sentence, tag].

    Padding comes last, so it needs no mask on the way forward. On the way back it stands for END.
    """
    tempered = transitions / temperature
    factors = np.exp(tempered - tempered.max())
    between, end = factors[:START, :START], len(transitions) + END
    # In float64, as the source model is decoded, so that even ties fall the same way.
    emissions = graph.Cast(emissions, to=TensorProto.DOUBLE)
    logs = graph.Div(graph.Sub(emissions, graph.ReduceMax(emissions, [2])), np.float64(temperature))
    # inference/backends/cutting.py finds the emissions by these two operators.
    weights = graph.Exp(graph.Max(logs, np.float64(FLOOR)))
    shape = graph.Shape(emissions, start=1)

    def forward(g: Graph, arriving: str, mass: str, emission: str, weight: str) -> list[str]:
        best, alpha = g.Add(arriving, emission), _normalised(g, g.Mul(mass, weight))
        return [
            _best_moves(g, best, transitions[:START, :START]),
            g.MatMul(alpha, between),
            best,
            alpha,
        ]

    opening = [graph.Expand(matrix[START, :START], shape) for matrix in (transitions, factors)]
    best, alpha = graph.scan(forward, opening, [emissions, weights])

    def backward(
        g: Graph, following: str, beta: str, best: str, weight: str, real: str
    ) -> list[str]:
        tag = g.ArgMax(g.Add(best, g.Gather(transitions[:START].T, following)), axis=2, keepdims=0)
        before = _normalised(g, g.MatMul(g.Mul(beta, weight), between.T))
        return [g.Where(real, tag, end), g.Where(real, before, factors[:START, END]), tag, beta]

    closing = [
        graph.Expand(end, graph.Shape(real, start=1)),
        graph.Expand(factors[:START, END], shape),
    ]
    tags, beta = graph.scan(
        backward, closing, [graph.Unsqueeze(best, [2]), weights, real], backwards=True
    )
    return graph.Squeeze(tags, [2]), graph.Log(alpha), _normalised(graph, graph.Mul(alpha, beta))


def _best_moves(graph: Graph, scores: Value, between: Float64Array) -> str:
    """[sentence, tag]: the best way to arrive at each tag from `scores` [sentence, tag]."""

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
