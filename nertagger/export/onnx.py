"""A whole model as one ONNX graph. docs/onnx.md describes its inputs and outputs."""

from onnx import ModelProto, TensorProto, checker, helper

from nertagger.bundle.spec import ModelSpec
from nertagger.export.chain import decode
from nertagger.export.emitters import Inputs, express
from nertagger.export.graph import Graph
from nertagger.model.bilstm_crf import CrfTagger

_OPSET, _IR_VERSION = 18, 8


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
