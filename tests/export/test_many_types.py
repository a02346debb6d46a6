"""Memory and work with many entity types."""

import tracemalloc

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from nertagger.export.graph import Graph, _best_moves
from nertagger.kernels.chain import Posterior
from nertagger.kernels.search import Moves
from nertagger.text import tags as tagset
from nertagger.text.tags import OUTSIDE, PREFIXES, continues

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


@pytest.mark.parametrize("types", [1, 4, 40])
@pytest.mark.parametrize("scheme", ["bio", "iobes"])
def test_numpy_skips_only_moves_that_cannot_win(scheme, types):
    between = transitions(TYPES[:types], scheme)[:-2, :-2]
    scores = 5 * np.random.default_rng(1).normal(size=(3, len(between)))
    best = Moves.of(between).best_of_each(scores)
    assert np.array_equal(best, (scores[:, :, None] + between).max(1))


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
    emissions = np.random.default_rng(1).normal(size=(length, len(matrix) - 2))
    distribution = posterior(emissions, matrix)
    tracemalloc.start()
    try:
        (paths,) = distribution.best_paths(100)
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
