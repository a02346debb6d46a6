"""Writing a whole model as one ONNX graph, and checking that graph against the model.

docs/onnx.md describes the graph's inputs and outputs.
"""

from collections.abc import Iterator, Mapping
from functools import singledispatch
from typing import NamedTuple

import numpy as np
import torch
from onnx import ModelProto, TensorProto, checker, helper
from torch import Tensor, nn

from nertagger.bundle.spec import ModelSpec
from nertagger.errors import UserError
from nertagger.export.graph import Graph, Value, decode
from nertagger.features.attributes import UNKNOWN
from nertagger.features.batch import Batch
from nertagger.features.featurizer import flat
from nertagger.features.lexicon import SETS
from nertagger.kernels.chain import Decoded
from nertagger.model.bilstm_crf import BiLSTMEmitter, CrfTagger
from nertagger.model.embeddings import CharacterCNN, CharacterLSTM, StaticVectors, WordSets
from nertagger.model.encoders import Recurrent
from nertagger.model.feature_crf import FeatureEmitter, WindowFeatures
from nertagger.model.hmm import HmmEmitter
from nertagger.tagging.backend import by_chain
from nertagger.tagging.onnx_backend import OnnxBackend, inputs_of, real_tokens, session
from nertagger.tagging.torch_backend import TorchBackend

_OPSET = 18
_IR_VERSION = 8

# For each operator: torch's index of each of ONNX's gates, and any further attributes.
_CELLS = {
    "LSTM": ([0, 3, 1, 2], {}),
    "GRU": ([1, 0, 2], {"linear_before_reset": 1}),
    "RNN": ([0], {}),
}


# The sentence lengths of each batch that `check_export` tries.
_CHECK_LENGTHS = [[1], [2], [9], [150], [4, 4], [30, 1, 7], list(range(1, 41))]
_CHECKED_IDS = 2000
# The most by which the marginals of any one token, or in int8 of the average token, may differ.
_EXACT_TOLERANCE = 2e-3
_INT8_TOLERANCE = 0.05
# The graph's own decoder holds a score for each sentence and pair of tags.
_MAX_TAGS_CHECKED = 128


class Inputs(NamedTuple):
    lengths: Value  # [sentence]
    mask: Value  # [time, sentence, 1]: false on padding
    attributes: Value  # [attribute, time, sentence]
    forms: Value  # [time, sentence]
    parts: Mapping[str, Value]  # [form, part], padded with -1


def to_onnx(spec: ModelSpec, tagger: CrfTagger, quantize: bool) -> ModelProto:
    """Return the whole model, decoder included. `quantize` stores its large weights in int8."""
    graph = Graph(quantize)
    featurizer = spec.featurizer
    lengths = graph.input("lengths", ["sentence"])
    attributes = graph.input("attributes", [len(featurizer.vocabularies), "sentence", "time"])
    names = list(featurizer.lexicons)
    if featurizer.alphabet is not None:
        names.append("characters")
    parts = {name: graph.input(name, ["form", f"{name}_width"]) for name in names}
    forms = graph.Transpose(graph.input("forms", ["sentence", "time"])) if parts else None
    times = graph.Range(0, graph.Gather(graph.Shape(attributes), 2), 1)
    mask = graph.Unsqueeze(graph.Less(graph.Unsqueeze(times, [1]), lengths), [2])
    attributes = graph.Transpose(attributes, perm=[0, 2, 1])
    inputs = Inputs(lengths, mask, attributes, forms, parts)

    emissions = express(tagger.emitter, graph, inputs)
    transitions = tagger.crf.transition_matrix().double().numpy(force=True)
    temperature = float(tagger.temperature)
    num_tags = len(spec.tagset)
    batch_axis = "sentence"
    if spec.nested:  # Each sentence's chains follow one another, as sentences of their own.
        emissions = graph.Reshape(emissions, [0, -1, num_tags])
        batch_axis = "sentence_and_chain"
        mask = graph.Reshape(graph.Tile(mask, [1, 1, spec.chains]), [0, -1, 1])
    tags, alpha, marginals = decode(graph, emissions, mask, transitions, temperature)
    graph.output("tags", graph.Transpose(tags), TensorProto.INT64, [batch_axis, "time"])
    for name, value in (("alpha", alpha), ("marginals", marginals)):
        by_sentence = graph.Transpose(value, perm=[1, 0, 2])
        graph.output(name, by_sentence, TensorProto.DOUBLE, [batch_axis, "time", num_tags])
    graph.output("transitions", transitions / temperature, TensorProto.DOUBLE, [num_tags + 2] * 2)

    model = helper.make_model(
        graph.finished(),
        producer_name="nertagger",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    checker.check_model(model)
    return model


@singledispatch
def express(module: nn.Module, graph: Graph, *inputs: object) -> str:
    """Append what the module computes to the graph, and return its output's name."""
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
    shape_scores = graph.lookup(emitter.shapes, shapes)
    word_scores = graph.lookup(emitter.words, words)
    return graph.Where(unknown, shape_scores, word_scores)


@express.register
def _window(window: WindowFeatures, graph: Graph, inputs: Inputs) -> str:
    rows = graph.Add(graph.Gather(inputs.attributes, window.rows), window.firsts[:, None, None])
    sums = graph.ReduceSum(graph.lookup(window.table.weight, rows), [0], keepdims=0)
    sums = graph.Where(inputs.mask, sums, 0.0)
    offsets = graph.Split(sums, axis=2, num_outputs=window.width, outputs=window.width)
    if window.width == 1:
        offsets = [offsets]
    return graph.Sum(*_shifted(graph, offsets, axis=0, rank=3))


@express.register
def _character_cnn(cnn: CharacterCNN, graph: Graph, characters: Value) -> str:
    rows = graph.Add(characters, 1)
    copies = [graph.Unsqueeze(rows, [2])] * cnn.width
    windows = graph.Concat(*_shifted(graph, copies, axis=1, rank=3), axis=2)
    embedded = graph.Reshape(graph.lookup(cnn.embedding.weight, windows), [0, 0, -1])
    padding = graph.Where(graph.Unsqueeze(graph.Less(characters, 0), [2]), -np.inf, 0.0)
    responses = graph.Add(_linear(cnn.filters, graph, embedded), padding)
    return graph.ReduceMax(responses, [1], keepdims=0)


@express.register
def _character_lstm(lstm: CharacterLSTM, graph: Graph, characters: Value) -> str:
    mask = graph.Cast(graph.GreaterOrEqual(characters, 0), to=TensorProto.INT64)
    embedded = graph.lookup(lstm.embedding.weight, graph.Transpose(characters))
    lengths = graph.ReduceSum(mask, [1], keepdims=0)
    _, last = _recurrent(lstm.recurrent, graph, embedded, lengths)
    return graph.Reshape(graph.Transpose(last, perm=[1, 0, 2]), [0, -1])


@express.register
def _static_vectors(vectors: StaticVectors, graph: Graph, rows: Value) -> str:
    mask = graph.Cast(graph.GreaterOrEqual(rows, 0), to=TensorProto.FLOAT)
    sums = graph.ReduceSum(graph.lookup(vectors.table, graph.Max(rows, 0)), [1], keepdims=0)
    return graph.Div(sums, graph.ReduceSum(mask, [1]))


@express.register
def _word_sets(sets: WordSets, graph: Graph, words: Value) -> str:
    size = len(sets.table)
    set_ids = graph.Where(graph.Less(words, 0), -1, graph.Div(words, size))
    members = graph.Equal(graph.Unsqueeze(set_ids, [1]), np.arange(SETS)[:, None])
    members = graph.Cast(members, to=TensorProto.FLOAT)  # [form, set, word]
    sums = graph.MatMul(members, graph.lookup(sets.table, graph.Mod(words, size)))
    sizes = graph.Max(graph.ReduceSum(members, [2]), 1.0)
    return graph.Reshape(graph.Div(sums, sizes), [0, -1])


def _recurrent(layer: Recurrent, graph: Graph, inputs: Value, lengths: Value) -> tuple[str, str]:
    """Return all states [time, sentence, feature], and the last [direction, sentence, unit]."""
    operator = type(layer.directions[0]).__name__
    directions = len(layer.directions)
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
    """Return the values, each shifted along `axis` by its offset in a window, padded with 0."""
    before, after = (len(values) - 1) // 2, len(values) // 2
    pads = np.zeros((2, rank), np.int64)
    pads[:, axis] = before, after
    ends = [*range(1 - len(values), 0), 2**62]
    return [
        graph.Slice(graph.Pad(value, pads.reshape(-1)), [start], [end], [axis])
        for start, (value, end) in enumerate(zip(values, ends, strict=True))
    ]


def check_export(spec: ModelSpec, source: TorchBackend, graph: bytes, quantized: bool) -> None:
    """Raise unless the graph agrees with its source on random batches of several shapes."""
    differences = []
    gaps = []
    export = OnnxBackend(spec, graph)
    full_graph = session(graph) if len(spec.tagset) <= _MAX_TAGS_CHECKED else None
    for batch in _random_batches(spec):
        lengths = np.tile(batch.lengths, spec.chains)
        best, expected = _decode(spec, source, batch)
        tags, actual = _decode(spec, export, batch)
        results = [(tags, actual.marginals)]
        if full_graph:
            # The graph orders its rows by sentence and then by chain, and `_decode` the other way.
            rows = np.arange(len(lengths)).reshape(-1, spec.chains).T.ravel()
            outputs = full_graph.run(["tags", "marginals"], inputs_of(batch))
            results.append(tuple(output[rows][real_tokens(lengths)] for output in outputs))
        for tags, marginals in results:
            differences.append(np.abs(expected.marginals - marginals).sum(1) / 2)
            # Paths may tie, so it is their probabilities that have to agree.
            gap = expected.log_probabilities(best) - expected.log_probabilities(tags)
            gaps.append(gap / lengths)
    summary = np.mean if quantized else np.max
    limit = _INT8_TOLERANCE if quantized else _EXACT_TOLERANCE
    worst = np.max([summary(np.concatenate(figures)) for figures in (differences, gaps)])
    if not worst <= limit:
        advice = "Export without --quantize." if quantized else "Export a bundle."
        raise UserError(
            f"the ONNX graph differs from the model by {worst:.2g}, where {limit} is allowed, so "
            f"nothing was written. {advice}"
        )


def _decode(spec: ModelSpec, backend: TorchBackend | OnnxBackend, batch: Batch) -> Decoded:
    emissions = by_chain(backend.emit_batch(batch), spec.chains).reshape(-1, len(spec.tagset))
    return backend.decoder.decode(emissions, np.tile(batch.lengths, spec.chains))


def _random_batches(spec: ModelSpec) -> Iterator[Batch]:
    """Yield batches of random spellings, with random ids for their attributes and vectors."""
    featurizer = spec.featurizer
    random = np.random.default_rng(0)
    letters = (featurizer.alphabet.entries[:40] if featurizer.alphabet else []) or ["a"]
    spellings = (random.integers(len(letters), size=size) for size in random.integers(1, 9, 400))
    words = ["".join(letters[n] for n in spelling) for spelling in spellings]
    words += ["Qzx-9", "ø", "李", "x" * 40] * 10
    for lengths in _CHECK_LENGTHS:
        sentences = [[words[n] for n in random.integers(len(words), size=size)] for size in lengths]
        batch = featurizer.encode(sentences, [flat(sentences)[0]] * len(spec.config.columns))
        for ids, vocabulary in zip(batch.attributes, featurizer.vocabularies.values(), strict=True):
            ids[:] = random.integers(min(len(vocabulary), _CHECKED_IDS), size=len(ids))
        for name, lexicon in featurizer.lexicons.items():
            rows = batch.parts[name].values
            rows[:] = random.integers(
                len(lexicon) * (SETS if lexicon.covers else 1), size=len(rows)
            )
        yield batch
