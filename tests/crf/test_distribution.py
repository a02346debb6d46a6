"""All that the CRF says beyond its best path, against a list of every path."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from torch.nn.functional import one_hot
from torch.testing import assert_close

from nertagger import CRF, allowed_transitions
from nertagger.crf.functional import expected_log_likelihood
from nertagger.text.tags import TagSet, find_spans
from tests.crf.enumeration import all_paths, batches

pytestmark = pytest.mark.usefixtures("each_kernel")


def distributions(crf, emissions, lengths):
    for number, length in enumerate(lengths):
        paths, scores = all_paths(crf, emissions[number, :length])
        yield paths, scores.softmax(0).detach()


@given(batches())
def test_marginals(case):
    crf, emissions, mask, lengths = case
    expected = torch.zeros_like(emissions)
    for number, (paths, probabilities) in enumerate(distributions(crf, emissions, lengths)):
        uses = one_hot(paths, crf.num_tags).double()
        expected[number, : lengths[number]] = torch.einsum("p,ptk->tk", probabilities, uses)
    assert_close(crf.marginals(emissions, mask), expected)


@given(batches())
def test_n_best(case):
    crf, emissions, mask, lengths = case
    for number, found in enumerate(crf.n_best(emissions, 5, mask)):
        paths, scores = all_paths(crf, emissions[number, : lengths[number]])
        chosen = [paths.tolist().index(tags) for tags, _ in found]
        assert len({*chosen}) == len(found)
        assert_close(scores[chosen], scores[scores.isfinite()].sort(descending=True).values[:5])
        assert [p for _, p in found] == pytest.approx(scores.softmax(0)[chosen].tolist())


@given(batches())
def test_span_probabilities(case):
    crf, emissions, mask, lengths = case
    spans, expected = [], []
    for number, (paths, probabilities) in enumerate(distributions(crf, emissions, lengths)):
        for start, path in product(range(lengths[number]), (probabilities.argmax(), -1)):
            tags = paths[path, start : start + 3]
            spans.append((number, start, tags.tolist()))
            expected.append(
                probabilities[(paths[:, start : start + 3] == tags).all(1)].sum().item()
            )
    assert crf.span_probabilities(emissions, spans, mask) == pytest.approx(expected, abs=1e-9)


@given(batches())
def test_the_partial_likelihood_and_its_gradients(case):
    crf, emissions, mask, lengths = case
    possible, expected = torch.rand_like(emissions) < 0.5, []
    possible[..., 0] = True
    for number, length in enumerate(lengths):
        paths, scores = all_paths(crf, emissions[number, :length])
        agrees = possible[number, torch.arange(length), paths].all(1)
        expected.append(scores[agrees].logsumexp(0) - scores.logsumexp(0))
    actual = crf.partial_log_likelihood(emissions, possible, mask, "none")
    assert_close(actual, expected := torch.stack(expected))
    weights, inputs = torch.randn_like(expected), [emissions, *crf.parameters()]
    assert_close(*(torch.autograd.grad(side @ weights, inputs) for side in (actual, expected)))


def test_the_likelihood_of_a_teacher_s_paths():
    allowed = allowed_transitions(["O", "B-X", "I-X"])
    student, teacher = (CRF(3, True, allowed=allowed).double() for _ in range(2))
    ours, theirs = torch.randn(2, 1, 4, 3, dtype=torch.float64, requires_grad=True)
    actual = expected_log_likelihood(
        student._potentials(ours, None), teacher._potentials(theirs, None)
    )
    logs, (_, weights) = all_paths(student, ours[0])[1], *distributions(teacher, theirs, [4])
    expected = logs.log_softmax(0)[weights > 0] @ weights[weights > 0]
    assert_close(actual, expected)
    inputs = [ours, *student.parameters()]
    assert_close(*(torch.autograd.grad(side, inputs) for side in (actual, expected)))


@pytest.mark.parametrize("scheme", ["bio", "iobes"])
@pytest.mark.parametrize("constrained", [True, False])
def test_an_entity_s_probability_sums_every_path_that_reads_as_it(scheme, constrained):
    tagset, lengths = TagSet("XY", scheme), [3, 1, 2]
    allowed = allowed_transitions(tagset.names, scheme) if constrained else None
    crf = CRF(len(tagset), True, allowed=allowed).double()
    torch.nn.init.normal_(crf.transitions)
    emissions = torch.randn(3, 3, len(tagset), dtype=torch.float64)
    expected, offset = {}, 0
    for paths, probabilities in distributions(crf, emissions, lengths):
        for path, probability in zip(paths.tolist(), probabilities.tolist(), strict=True):
            for start, end, label in find_spans([tagset.tags[tag] for tag in path]):
                key = offset + start, offset + end - 1, label
                expected[key] = expected.get(key, 0) + probability
        offset += paths.shape[1]

    posterior = crf._posterior(emissions, torch.arange(3) < torch.tensor(lengths).unsqueeze(1))
    firsts, lasts, labels = map(np.array, zip(*expected, strict=True))
    members = labels[:, None] == np.array([tag.label for tag in tagset.tags])
    actual = posterior.span_probabilities(firsts, lasts, members, tagset.continues)
    assert actual.tolist() == pytest.approx(list(expected.values()))


@pytest.mark.parametrize("span", [(1, 0, [0]), (0, 1, [0, 0]), (0, 0, []), (0, 0, [2])])
def test_a_span_that_is_not_there_is_refused(span):
    with pytest.raises(ValueError, match=r"has no|tags must be"):
        CRF(2).span_probabilities(torch.zeros(2, 1, 2), [span])
