"""The CRF by its definition: list every path and add up its score."""

from itertools import product

import torch
from hypothesis import strategies

from nertagger import CRF


def all_paths(crf, emissions):
    """Every path through one sentence's emissions [time, tag], and the score of each."""
    length, size = emissions.shape
    paths = torch.tensor(list(product(range(size), repeat=length)))
    start, end = (torch.full((len(paths), 1), size + n) for n in range(2))
    moves = crf.transition_matrix()[torch.cat([start, paths], 1), torch.cat([paths, end], 1)]
    return paths, moves.sum(1) + emissions[torch.arange(length), paths].sum(1)


@strategies.composite
def batches(draw):
    """A CRF, emissions [sentence, time, tag], a mask and lengths. Tag 0 is always possible."""
    size = draw(strategies.integers(1, 4))
    lengths = draw(strategies.lists(strategies.integers(1, 4), min_size=1, max_size=6))
    scale = draw(strategies.sampled_from([0.1, 1, 30, 3000]))
    forbidden, missing = (draw(strategies.sampled_from([0, 0.3])) for _ in range(2))
    torch.manual_seed(draw(strategies.integers(0, 999)))

    allowed = torch.rand(size + 2, size + 2) >= forbidden
    allowed[0, 0] = allowed[-2, 0] = allowed[0, -1] = True
    crf = CRF(size, batch_first=True, allowed=allowed).double()
    with torch.no_grad():
        for parameter in crf.parameters():
            parameter.normal_(0, scale)
    emissions = scale * torch.randn(len(lengths), max(lengths), size, dtype=torch.float64)
    emissions[..., 1:][torch.rand_like(emissions[..., 1:]) < missing] = -torch.inf
    mask = torch.arange(max(lengths)) < torch.tensor(lengths).unsqueeze(1)
    emissions[~mask] = torch.nan
    return crf, emissions.requires_grad_(), mask, lengths
