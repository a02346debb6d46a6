from copy import deepcopy

import pytest
import torch
from torch import nn

from nertagger.config.schema import TrainingConfig
from nertagger.training.optimizer import Adam, schedule


@pytest.mark.parametrize("sparse", [True, False])
def test_updates_equal_torch_s_adam_and_sparse_adam(sparse):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Embedding(9, 4, sparse=True), nn.Linear(4, 2))
    theirs = deepcopy(ours)
    optimizer = Adam(ours, TrainingConfig(learning_rate=0.1, clip=None), sparse)
    references = [
        torch.optim.SparseAdam(theirs[0].parameters(), 0.1),
        torch.optim.Adam(theirs[1].parameters(), 0.1),
    ]
    for step in range(5):
        rows = torch.randint(9, (6,))
        for model in (ours, theirs):
            model(rows).square().sum().backward()
        assert ours[0].weight.grad.is_sparse == sparse
        optimizer.step(step, 1)
        for reference in references:
            reference.step()
            reference.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)


def test_the_rate_rises_and_then_falls():
    rates = [schedule(0.2, step, 10) for step in (0, 1, 2, 6, 9)]
    assert rates == pytest.approx([0.5, 1, 1, 0.5, 0.125])
