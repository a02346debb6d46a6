"""The CRF's Viterbi and forward-backward as ONNX operators, in one scan each way."""

import numpy as np
from onnx import TensorProto

from nertagger.export.graph import Graph, Value
from nertagger.kernels.arrays import Float64Array
from nertagger.kernels.chain import END, FLOOR, START
from nertagger.kernels.search import Moves

# With fewer tags, trying every transition costs less than picking out the possible ones.
_MANY_TAGS = 32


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
