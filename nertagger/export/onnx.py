"""A whole model as one ONNX graph. docs/onnx.md describes its inputs and outputs."""

from collections.abc import Mapping
from functools import singledispatch
from typing import NamedTuple

import numpy as np
import torch
from onnx import ModelProto, TensorProto, checker, helper
from torch import Tensor, nn

from nertagger.bundle.spec import ModelSpec
from nertagger.errors import UserError
from nertagger.export.chain import decode
from nertagger.export.graph import Graph, Value
from nertagger.features.attributes import UNKNOWN
from nertagger.features.lexicon import SETS
from nertagger.model.bilstm_crf import BiLSTMEmitter, CrfTagger
from nertagger.model.embeddings import CharacterCNN, CharacterLSTM, StaticVectors, WordSets
from nertagger.model.encoders import Recurrent
from nertagger.model.feature_crf import FeatureEmitter, WindowFeatures
from nertagger.model.hmm import HmmEmitter

_OPSET, _IR_VERSION = 18, 8

# For each of ONNX's gates, which of torch's it is, and the operator's further attributes.
_CELLS = {
    "LSTM": ([0, 3, 1, 2], {}),
    "GRU": ([1, 0, 2], {"linear_before_reset": 1}),
    "RNN": ([0], {}),
}


def to_onnx(spec: ModelSpec, tagger: CrfTagger, quantize: bool) -> ModelProto:
    graph, featurizer = Graph(quantize), spec.featurizer
    lengths = graph.input("lengths", ["sentence"])
    attributes = graph.input("attributes", [len(featurizer.vocabularies), "sentence", "time"])
    names = list(featurizer.lexicons)
    if featurizer.alphabet is not None:
        names.append("characters")
    parts = {name: graph.input(name, ["form", f"{name}_width"]) for name in names}
    forms = graph.Transpose(graph.input("forms", ["sentence", "time"])) if parts else None
    times = graph.Range(0, graph.Gather(graph.Shape(attributes), 2), 1)
    real = graph.Unsqueeze(graph.Less(graph.Unsqueeze(times, [1]), lengths), [2])
    inputs = Inputs(lengths, real, graph.Transpose(attributes, perm=[0, 2, 1]), forms, parts)

    emissions = express(tagger.emitter, graph, inputs)
    transitions = tagger.crf.transition_matrix().double().numpy(force=True)
    temperature, size = float(tagger.temperature), len(spec.tagset)
    rows = "sentence"
    if spec.nested:  # Each sentence's chains follow one another, as sentences of their own.
        emissions, rows = graph.Reshape(emissions, [0, -1, size]), "sentence_and_chain"
        real = graph.Reshape(graph.Tile(real, [1, 1, spec.chains]), [0, -1, 1])
    tags, alpha, marginals = decode(graph, emissions, real, transitions, temperature)
    graph.output("tags", graph.Transpose(tags), TensorProto.INT64, [rows, "time"])
    for name, value in (("alpha", alpha), ("marginals", marginals)):
        by_sentence = graph.Transpose(value, perm=[1, 0, 2])
        graph.output(name, by_sentence, TensorProto.DOUBLE, [rows, "time", size])
    graph.output("transitions", transitions / temperature, TensorProto.DOUBLE, [size + 2] * 2)

    model = helper.make_model(
        graph.finished(),
        producer_name="nertagger",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    checker.check_model(model)
    return model


class Inputs(NamedTuple):
    lengths: Value  # [sentence]
    real: Value  # [time, sentence, 1]: false on padding
    attributes: Value  # [attribute, time, sentence]
    forms: Value  # [time, sentence]
    parts: Mapping[str, Value]  # [form, part], padded with -1


@singledispatch
def express(module: nn.Module, graph: Graph, *inputs: object) -> str:
    """Append what the module computes to the graph."""
    raise UserError(f"this model's {type(module).__name__} has no ONNX form. Export a bundle.")


@express.register
def _neural(emitter: BiLSTMEmitter, graph: Graph, inputs: Inputs) -> str:
    parts = [
        graph.lookup(table.get_parameter("weight"), graph.Gather(inputs.attributes, row))
        for table, row in zip(emitter.embeddings.values(), emitter.embeddings.rows, strict=True)
    ]
    for name, reader in emitter.readers.items():
        parts.append(graph.Gather(express(reader, graph, inputs.parts[name]), inputs.forms))
    states = graph.Concat(*parts, axis=2)
    for layer in emitter.layers:
        states = express(layer, graph, states, inputs)
    emissions = _linear(emitter.output, graph, states)
    if emitter.window is None:
        return emissions
    return graph.Add(emissions, express(emitter.window, graph, inputs))


@express.register
def _recurrent_encoder(layer: Recurrent, graph: Graph, states: Value, inputs: Inputs) -> str:
    return _recurrent(layer, graph, states, inputs.lengths)[0]


@express.register
def _feature_crf(emitter: FeatureEmitter, graph: Graph, inputs: Inputs) -> str:
    return express(emitter.window, graph, inputs)


@express.register
def _hmm(emitter: HmmEmitter, graph: Graph, inputs: Inputs) -> str:
    words, shapes = (graph.Gather(inputs.attributes, row) for row in range(2))
    unknown = graph.Unsqueeze(graph.Equal(words, UNKNOWN), [2])
    return graph.Where(
        unknown, graph.lookup(emitter.shapes, shapes), graph.lookup(emitter.words, words)
    )


@express.register
def _window(window: WindowFeatures, graph: Graph, inputs: Inputs) -> str:
    rows = graph.Add(graph.Gather(inputs.attributes, window.rows), window.firsts[:, None, None])
    sums = graph.ReduceSum(graph.lookup(window.table.weight, rows), [0], keepdims=0)
    sums = graph.Where(inputs.real, sums, 0.0)
    offsets = graph.Split(sums, axis=2, num_outputs=window.width, outputs=window.width)
    return graph.Sum(*_shifted(graph, offsets if window.width > 1 else [offsets], 0, 3))


@express.register
def _character_cnn(cnn: CharacterCNN, graph: Graph, characters: Value) -> str:
    rows = graph.Add(characters, 1)
    windows = graph.Concat(*_shifted(graph, [graph.Unsqueeze(rows, [2])] * cnn.width, 1, 3), axis=2)
    embedded = graph.Reshape(graph.lookup(cnn.embedding.weight, windows), [0, 0, -1])
    padding = graph.Where(graph.Unsqueeze(graph.Less(characters, 0), [2]), -np.inf, 0.0)
    return graph.ReduceMax(
        graph.Add(_linear(cnn.filters, graph, embedded), padding), [1], keepdims=0
    )


@express.register
def _character_lstm(speller: CharacterLSTM, graph: Graph, characters: Value) -> str:
    real = graph.Cast(graph.GreaterOrEqual(characters, 0), to=TensorProto.INT64)
    embedded = graph.lookup(speller.embedding.weight, graph.Transpose(characters))
    _, last = _recurrent(speller.recurrent, graph, embedded, graph.ReduceSum(real, [1], keepdims=0))
    return graph.Reshape(graph.Transpose(last, perm=[1, 0, 2]), [0, -1])


@express.register
def _static_vectors(vectors: StaticVectors, graph: Graph, rows: Value) -> str:
    real = graph.Cast(graph.GreaterOrEqual(rows, 0), to=TensorProto.FLOAT)
    sums = graph.ReduceSum(graph.lookup(vectors.table, graph.Max(rows, 0)), [1], keepdims=0)
    return graph.Div(sums, graph.ReduceSum(real, [1]))


@express.register
def _word_sets(sets: WordSets, graph: Graph, words: Value) -> str:
    size = len(sets.table)
    own_set = graph.Where(graph.Less(words, 0), -1, graph.Div(words, size))
    members = graph.Equal(graph.Unsqueeze(own_set, [1]), np.arange(SETS)[:, None])
    members = graph.Cast(members, to=TensorProto.FLOAT)  # [form, set, word]
    sums = graph.MatMul(members, graph.lookup(sets.table, graph.Mod(words, size)))
    return graph.Reshape(graph.Div(sums, graph.Max(graph.ReduceSum(members, [2]), 1.0)), [0, -1])


def _recurrent(layer: Recurrent, graph: Graph, inputs: Value, lengths: Value) -> tuple[str, str]:
    """Every state [time, sentence, feature], and the last ones [direction, sentence, unit]."""
    operator, directions = type(layer.directions[0]).__name__, len(layer.directions)
    order, attributes = _CELLS[operator]

    def stacked(name: str) -> Tensor:
        weights = (cell.get_parameter(f"{name}_l0") for cell in layer.directions)
        return torch.stack([w.unflatten(0, (len(order), -1))[order].flatten(0, 1) for w in weights])

    states, last = getattr(graph, operator)(
        inputs,
        graph.weights(stacked("weight_ih")),
        graph.weights(stacked("weight_hh")),
        torch.cat([stacked("bias_ih"), stacked("bias_hh")], 1),
        graph.Cast(lengths, to=TensorProto.INT32),
        outputs=2,
        hidden_size=layer.output_size // directions,
        direction="bidirectional" if directions == 2 else "forward",
        **attributes,
    )
    return graph.Reshape(graph.Transpose(states, perm=[0, 2, 1, 3]), [0, 0, -1]), last


def _linear(layer: nn.Linear, graph: Graph, inputs: Value) -> str:
    return graph.Add(graph.MatMul(inputs, layer.weight.T), layer.bias)


def _shifted(graph: Graph, values: list[Value], axis: int, rank: int) -> list[str]:
    """Line up a window's values along an axis, first from the left, with zeros beyond the ends."""
    before, after = (len(values) - 1) // 2, len(values) // 2
    pads = np.zeros((2, rank), np.int64)
    pads[:, axis] = before, after
    ends = [*range(1 - len(values), 0), 2**62]
    return [
        graph.Slice(graph.Pad(value, pads.reshape(-1)), [start], [end], [axis])
        for start, (value, end) in enumerate(zip(values, ends, strict=True))
    ]
