"""A whole model as one ONNX graph. docs/deployment.md describes its inputs and outputs."""

from onnx import ModelProto, TensorProto, checker, helper

from nertagger.bundle.blueprint import Blueprint
from nertagger.export.chain import decode
from nertagger.export.emitters import Inputs, express
from nertagger.export.graph import Graph
from nertagger.model.network import Network

_OPSET, _IR_VERSION = 18, 8


def to_onnx(blueprint: Blueprint, network: Network, quantize: bool) -> ModelProto:
    graph, featurizer = Graph(quantize), blueprint.featurizer
    lengths = graph.input("lengths", ["sentence"])
    attributes = graph.input("attributes", [len(featurizer.vocabularies), "sentence", "time"])
    names = [*featurizer.lexicons, *["characters"] * bool(featurizer.alphabet)]
    parts = {name: graph.input(name, ["form", f"{name}_width"]) for name in names}
    forms = graph.Transpose(graph.input("forms", ["sentence", "time"])) if parts else None
    times = graph.Range(0, graph.Gather(graph.Shape(attributes), 2), 1)
    real = graph.Unsqueeze(graph.Less(graph.Unsqueeze(times, [1]), lengths), [2])
    inputs = Inputs(lengths, real, graph.Transpose(attributes, perm=[0, 2, 1]), forms, parts)

    emissions = express(network.emitter, graph, inputs)
    transitions = network.crf.transition_matrix().double().numpy(force=True)
    temperature, size = float(network.temperature), len(blueprint.tagset)
    tags, alpha, marginals = decode(graph, emissions, real, transitions, temperature)
    graph.output("tags", graph.Transpose(tags), TensorProto.INT64, ["sentence", "time"])
    for name, value in (("alpha", alpha), ("marginals", marginals)):
        by_sentence = graph.Transpose(value, perm=[1, 0, 2])
        graph.output(name, by_sentence, TensorProto.DOUBLE, ["sentence", "time", size])
    graph.output("transitions", transitions / temperature, TensorProto.DOUBLE, [size + 2] * 2)

    model = helper.make_model(
        graph.finished(),
        producer_name="nertagger",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    checker.check_model(model)
    return model
