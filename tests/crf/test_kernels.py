import math

import pytest
import torch
import torchcrf
from hypothesis import given
from torch.testing import assert_close

from nertagger import CRF, allowed_transitions
from tests.crf.enumeration import all_paths, batches

pytestmark = pytest.mark.usefixtures("each_kernel")


@given(batches())
def test_likelihood_and_its_gradients_equal_enumeration(case):
    crf, emissions, mask, lengths = case
    tags, expected = torch.full(mask.shape, -100), []
    for number, length in enumerate(lengths):
        paths, scores = all_paths(crf, emissions[number, :length])
        chosen = torch.multinomial(scores.isfinite().double(), 1).item()
        tags[number, :length] = paths[chosen]
        expected.append(scores.log_softmax(0)[chosen])
    actual, expected = crf(emissions, tags, mask, "none"), torch.stack(expected)
    assert_close(actual, expected)

    weights, inputs = torch.randn_like(expected), [emissions, *crf.parameters()]
    assert_close(*(torch.autograd.grad(side @ weights, inputs) for side in (actual, expected)))


@given(batches())
def test_viterbi_finds_the_best_path(case):
    crf, emissions, mask, lengths = case
    for number, found in enumerate(crf.decode(emissions, mask)):
        paths, scores = all_paths(crf, emissions[number, : lengths[number]])
        assert_close(scores[paths.tolist().index(found)], scores.max())


def test_gradcheck():
    crf = CRF(3, allowed=allowed_transitions(["O", "B-X", "I-X"])).double()
    tags, mask = torch.tensor([[1, 0], [2, 1], [0, 0]]), torch.tensor([[1, 1], [1, 1], [1, 0]])
    names = [name for name, _ in crf.named_parameters()]

    def likelihood(emissions, *parameters):
        arguments = emissions, tags, mask, "none"
        return torch.func.functional_call(crf, dict(zip(names, parameters, strict=True)), arguments)

    emissions = torch.randn(3, 2, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(likelihood, (emissions, *crf.parameters()), nondet_tol=1e-12)


@pytest.mark.parametrize("size", [5, 17, 73])
@pytest.mark.parametrize("batch_first", [False, True])
def test_it_replaces_pytorch_crf(size, batch_first):
    theirs, ours = torchcrf.CRF(size, batch_first), CRF(size, batch_first)
    ours.load_state_dict(theirs.state_dict())
    theirs.load_state_dict(ours.state_dict())
    mask = torch.arange(7).unsqueeze(1) < torch.tensor([3, 7, 1, 5, 5])
    mask = mask.T if batch_first else mask
    emissions = torch.randn(*mask.shape, size, requires_grad=True)
    tags = torch.randint(size, mask.shape)

    for reduction in ("none", "sum", "mean", "token_mean"):
        assert_close(
            ours(emissions, tags, mask, reduction), theirs(emissions, tags, mask, reduction)
        )
    assert_close(ours(emissions, tags), theirs(emissions, tags))
    gradients = (
        torch.autograd.grad(crf(emissions, tags, mask), [emissions, *crf.parameters()])
        for crf in (ours, theirs)
    )
    assert_close(*gradients, atol=1e-4, rtol=1e-4)
    assert ours.decode(emissions, mask) == theirs.decode(emissions, mask)


def test_a_tag_that_falls_hopelessly_behind_can_still_win():
    # Neither tag can change to the other, so there are two paths, of scores 1000 and 2000.
    allowed = torch.ones(4, 4, dtype=torch.bool)
    allowed[0, 1] = allowed[1, 0] = False
    crf = _without_transitions(CRF(2, allowed=allowed))
    emissions = torch.tensor([[[1000.0, 0]], [[0, 2000]]])
    assert crf(emissions, torch.zeros(2, 1, dtype=torch.long)).item() == pytest.approx(-1000)
    assert crf.decode(emissions) == [[1, 1]]


def test_ten_thousand_tokens(each_kernel):
    # Without transitions the tokens are independent, so softmax gives the answer.
    crf = _without_transitions(CRF(5))
    length = 200 if each_kernel == "triton-interpreter" else 10_000
    emissions = (5 * torch.randn(length, 1, 5) + 100).requires_grad_()
    tags = emissions.argmax(2)
    actual, expected = crf(emissions, tags), emissions.double().log_softmax(2).amax(2).sum()
    assert_close(actual, expected.float())
    assert_close(*(torch.autograd.grad(side, emissions) for side in (actual, expected)))
    assert crf.decode(emissions) == tags.T.tolist()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_full(dtype):
    crf = CRF(4).to(dtype)
    emissions = (100 * torch.randn(60, 2, 4)).to(dtype).requires_grad_()
    tags = torch.randint(4, (60, 2))
    loss = crf(emissions, tags)
    loss.backward()
    assert (loss.dtype, emissions.grad.dtype) == (torch.float32, dtype)
    reference = torchcrf.CRF(4).double()
    reference.load_state_dict(crf.state_dict())
    assert_close(loss, reference(emissions.double(), tags).float())


def test_autocast_changes_nothing():
    crf, emissions, tags = CRF(4), torch.randn(9, 2, 4), torch.randint(4, (9, 2))
    with torch.autocast(emissions.device.type, torch.bfloat16):
        inside = crf(emissions, tags)
    assert inside == crf(emissions, tags)


def test_constraints_hold_in_the_loss_and_in_decoding():
    crf = _without_transitions(CRF(3, allowed=allowed_transitions(["O", "B-X", "I-X"])))
    emissions = torch.tensor([[[1.0, 0, 50]]])
    assert crf.decode(emissions) == [[0]]
    assert crf(emissions, torch.tensor([[2]])) == -math.inf
    assert crf(emissions, torch.tensor([[0]])).item() == pytest.approx(1 - math.log(1 + math.e))


def test_nan_reaches_the_loss():
    emissions = torch.zeros(3, 1, 2)
    emissions[1, 0, 1] = torch.nan
    assert CRF(2)(emissions, torch.zeros(3, 1, dtype=torch.long)).isnan()


def test_a_sentence_with_no_possible_path_is_impossible_and_still_decodes():
    crf, emissions = CRF(3), torch.zeros(3, 1, 3)
    emissions[1] = -torch.inf
    likelihood = crf(emissions.requires_grad_(), torch.zeros(3, 1, dtype=torch.long))
    assert likelihood == -math.inf
    assert torch.autograd.grad(likelihood, emissions)[0].isfinite().all()
    assert set(crf.decode(emissions)[0]) <= {0, 1, 2}
    assert set(crf.decode(emissions * torch.nan)[0]) <= {0, 1, 2}


def test_emissions_need_not_be_contiguous():
    crf, emissions = CRF(3), torch.randn(6, 2, 4)[::2].permute(2, 1, 0).requires_grad_()
    tags, answers = torch.randint(3, (4, 2)), []
    for layout in (emissions, emissions.contiguous()):
        likelihood = crf(layout, tags)
        answers.append((likelihood, torch.autograd.grad(likelihood, layout), crf.decode(layout)))
    assert_close(*answers)


def _without_transitions(crf):
    for parameter in crf.parameters():
        torch.nn.init.zeros_(parameter)
    return crf


def test_the_second_derivative_equals_pytorch_crf_s():
    theirs, ours = torchcrf.CRF(3).double(), CRF(3).double()
    ours.load_state_dict(theirs.state_dict())
    emissions = torch.randn(4, 2, 3, dtype=torch.float64, requires_grad=True)
    tags, mask = torch.randint(3, (4, 2)), torch.arange(4).unsqueeze(1) < torch.tensor([4, 2])

    def of_squared_gradient(crf):
        inputs = [emissions, *crf.parameters()]
        first = torch.autograd.grad(crf(emissions, tags, mask), inputs, create_graph=True)
        return torch.autograd.grad(sum(part.square().sum() for part in first), inputs)

    expected = of_squared_gradient(theirs)
    assert expected[0].abs().max() > 0.01
    assert_close(of_squared_gradient(ours), expected)
