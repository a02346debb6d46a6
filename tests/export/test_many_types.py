"""Memory and work with many entity types."""

import tracemalloc
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import nertagger
from nertagger.chain.posterior import Posterior
from nertagger.config.schema import ReadingOptions
from nertagger.export.chain import _best_moves
from nertagger.export.folder import export
from nertagger.export.graph import Graph
from nertagger.inference.backends import onnx
from nertagger.text import tagset
from nertagger.text.schemes import OUTSIDE, PREFIXES, continues
from tests.support import ROOT, SAMPLE, read

FIXTURES = ROOT / "tests/fixtures/version-1"
TYPES = [f"T{number}" for number in range(250)]


def transitions(types, scheme):
    allowed = tagset.allowed_transitions(tagset.TagSet(types, scheme).names, scheme)
    return np.where(allowed, np.random.default_rng(0).normal(size=allowed.shape), -np.inf)


def posterior(emissions, matrix):
    """Alpha by the forward algorithm. The best paths need no marginals."""
    alpha = [matrix[-2, :-2] + emissions[0]]
    for emission in emissions[1:]:
        alpha.append(np.logaddexp.reduce(alpha[-1][:, None] + matrix[:-2, :-2]) + emission)
    return Posterior(np.array(alpha), np.zeros_like(emissions), np.array([len(alpha)]), matrix)


@pytest.mark.parametrize("released", [True, False])
def test_a_call_of_the_graph_is_sized_by_its_pairs_of_tags(released, monkeypatch):
    folder = FIXTURES / "onnx" if released else Path("out")
    if not released:
        export(FIXTURES / "bundle", folder, "onnx", False, None, ReadingOptions())
    texts = [sentence.tokens for sentence in read(SAMPLE / "en/test.conll").examples]
    whole = nertagger.load(folder)
    expected, tags = whole.predict(texts), 4 * len(whole.labels) + 1
    run, sizes = onnxruntime.InferenceSession.run, []

    def recording(session, names, inputs):
        assert names
        sizes.append(len(inputs["lengths"]))
        return run(session, names, inputs)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", recording)
    monkeypatch.setattr(onnx, "_MOST_MOVES", 3 * tags**2)
    assert nertagger.load(folder).predict(texts) == expected
    assert max(sizes) == 3


@pytest.mark.parametrize("source", ["onnx", "bundle", "hmm"])
def test_decoding_outside_the_graph_gives_the_same(source, monkeypatch):
    folder = FIXTURES / source
    if source != "onnx":
        export(FIXTURES / source, folder := Path("out"), "onnx", False, None, ReadingOptions())
    texts = [sentence.tokens for sentence in read(SAMPLE / "en/test.conll").examples]
    expected = nertagger.load(folder).predict(texts)
    monkeypatch.setattr(onnx, "_MOST_TAGS_IN_GRAPH", 0)
    actual = nertagger.load(folder).predict(texts)
    assert actual == expected
    ours, theirs = ([e.confidence for found in side for e in found] for side in (actual, expected))
    assert ours and ours == pytest.approx(theirs)


@pytest.mark.parametrize("scheme", ["bio", "iobes"])
def test_the_graph_skips_only_impossible_moves(scheme):
    between = transitions(TYPES[:20], scheme)[:-2, :-2]
    scores = np.random.default_rng(1).normal(size=(3, len(between)))
    graph = Graph()
    graph.output("best", _best_moves(graph, scores, between), TensorProto.DOUBLE, scores.shape)
    opsets = [helper.make_opsetid("", 18)]
    model = helper.make_model(graph.finished(), ir_version=8, opset_imports=opsets)
    (best,) = onnxruntime.InferenceSession(model.SerializeToString()).run(["best"], {})
    assert np.array_equal(best, (scores[:, :, None] + between).max(1))


@pytest.mark.parametrize(("types", "length"), [(100, 6), (2, 300)])
def test_a_hundred_best_paths_take_little_memory(types, length):
    matrix = transitions(TYPES[:types], "iobes")
    own = posterior(np.random.default_rng(1).normal(size=(length, len(matrix) - 2)), matrix)
    tracemalloc.start()
    try:
        (paths,) = own.best_paths(100)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len({tuple(path) for path, _ in paths}) == 100
    assert peak < 40e6


@pytest.mark.parametrize("scale", [1, 2000])
@pytest.mark.parametrize("scheme", ["bio", "iobes"])
def test_the_best_paths_are_those_of_enumeration(scheme, scale):
    matrix = scale * transitions(TYPES[:3], scheme)
    size = len(matrix) - 2
    emissions = scale * np.random.default_rng(1).normal(size=(4, size))
    paths = np.indices([size] * 4).reshape(4, -1).T
    scores = emissions[range(4), paths].sum(1) + matrix[paths[:, :-1], paths[:, 1:]].sum(1)
    scores += matrix[-2, paths[:, 0]] + matrix[paths[:, -1], -1]
    best = np.argsort(-scores)[:100]
    (found,) = posterior(emissions, matrix).best_paths(100)
    assert [path for path, _ in found] == paths[best].tolist()
    assert [log for _, log in found] == pytest.approx(
        scores[best] - np.logaddexp.reduce(scores), abs=1e-8
    )


def test_tables_of_tags_take_no_call_for_each_pair(monkeypatch):
    calls = []
    monkeypatch.setattr(tagset, "continues", lambda a, b: calls.append(a) or continues(a, b))
    tagset.allowed_transitions(tagset.TagSet(TYPES, "iobes").names, "iobes")
    assert len(calls) < 1000


@pytest.mark.parametrize("scheme", PREFIXES)
def test_tables_of_tags_hold_the_rule_for_each_pair(scheme):
    known = tagset.TagSet(TYPES[:3], scheme)
    assert known.continues.tolist() == [[continues(a, b) for b in known.tags] for a in known.tags]
    tags = [*known.tags, OUTSIDE]
    expected = [[tagset._may_follow(a, b, scheme) for b in known.tags] for a in tags]
    assert tagset.allowed_transitions(known.names, scheme)[:-1, :-2].tolist() == expected
