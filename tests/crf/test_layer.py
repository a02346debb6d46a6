import pytest
import torch

from nertagger import CRF, allowed_transitions

EMISSIONS, TAGS = torch.zeros(3, 1, 2), torch.zeros(3, 1, dtype=torch.long)


def test_the_whole_matrix_has_start_and_end_last():
    crf = CRF(2)
    matrix = crf.transition_matrix()
    assert torch.equal(matrix[:2, :2], crf.transitions)
    assert torch.equal(matrix[2, :2], crf.start_transitions)
    assert torch.equal(matrix[:2, 3], crf.end_transitions)
    assert matrix[3].isneginf().all() and matrix[:, 2].isneginf().all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((EMISSIONS, TAGS, torch.tensor([[1], [0], [1]])), "hole: sentence 0 is off at timestep 1"),
        ((EMISSIONS, TAGS, torch.tensor([[0], [1], [1]])), "first timestep"),
        ((EMISSIONS, TAGS - 100), "from 0 to 1"),
        ((EMISSIONS, TAGS.float()), "integers"),
        ((EMISSIONS, TAGS.T), r"got \(3, 1\) and \(1, 3\)"),
        ((EMISSIONS[0], TAGS), "dimension of 3"),
        ((torch.zeros(3, 1, 5), TAGS), "is 2, got 5"),
        ((EMISSIONS, TAGS, None, "total"), "invalid reduction"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        CRF(2)(*arguments)


def test_constraints_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match=r"shape \(4, 4\)"):
        CRF(2, allowed=torch.ones(2, 2))


def test_second_derivatives_hold_under_constraints_and_partial_labels():
    crf = CRF(3, allowed=allowed_transitions(["O", "B-X", "I-X"])).double()
    emissions = torch.randn(3, 2, 3, dtype=torch.float64, requires_grad=True)
    possible = torch.ones(3, 2, 3, dtype=torch.bool)
    possible[1, :, 0] = False
    assert torch.autograd.gradgradcheck(
        lambda e: crf.partial_log_likelihood(e, possible), emissions
    )


def test_a_model_that_holds_the_layer_can_be_compiled():
    linear, crf, inputs = torch.nn.Linear(4, 2), CRF(2), torch.randn(3, 1, 4)

    def step(inputs):
        return -crf(emissions := linear(inputs).tanh(), TAGS), crf.decode(emissions)

    results = [function(inputs) for function in (step, torch.compile(step, backend="aot_eager"))]
    gradients = [torch.autograd.grad(loss, [linear.weight, crf.transitions]) for loss, _ in results]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*gradients)
