"""Several chains, against the definition: every combination of paths, each with its score."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, strategies

from nertagger import CRF
from nertagger.crf import functional
from nertagger.kernels.chain import NumpyDecoder
from nertagger.kernels.decoding import CompiledDecoder
from nertagger.model.bilstm_crf import NestedCrfTagger
from nertagger.tagging.backend import by_chain
from nertagger.tagging.found import Found, nest
from tests.corpus.generated import span_lists
from tests.corpus.test_nested import crosses
from tests.crf.enumeration import all_paths


class Given(torch.nn.Module):
    def forward(self, batch):
        return batch.emissions


class Scores:
    def __init__(self, lengths, outputs):
        self.lengths = np.array(lengths)
        self.emissions = torch.randn(sum(lengths), outputs, dtype=torch.float64, requires_grad=True)


@given(
    strategies.integers(2, 3),
    strategies.lists(strategies.integers(1, 2), min_size=1, max_size=3),
    strategies.integers(0, 99),
)
def test_loss_and_decoding_agree_with_enumeration(chains, lengths, seed):
    torch.manual_seed(seed)
    model, batch = NestedCrfTagger(Given(), CRF(3).double()), Scores(lengths, 3 * chains)
    for weight in model.crf.parameters():
        weight.detach().normal_()
    gold, expected, best = torch.randint(3, (chains, sum(lengths))), 0, []
    for emissions, tags in zip(batch.emissions.split(lengths), gold.split(lengths, 1), strict=True):
        each = [zip(*all_paths(model.crf, chain), strict=True) for chain in emissions.split(3, 1)]
        joint = list(product(*each))
        paths = torch.stack([torch.stack([path for path, _ in one]) for one in joint])
        scores = torch.stack([sum(score for _, score in one) for one in joint])
        expected += scores.logsumexp(0) - scores[(paths == tags).flatten(1).all(1)].sum()
        best.append(paths[scores.argmax()])
    best, weights = torch.cat(best, 1), [batch.emissions, *model.crf.parameters()]

    gradients = torch.autograd.grad(expected, weights)
    fast = -functional.log_likelihood(model(batch), gold.flatten().numpy()).sum()
    for loss in (model.loss(batch, gold.flatten()), fast):
        assert loss.item() == pytest.approx(expected.item())
        torch.testing.assert_close(torch.autograd.grad(loss, weights), gradients)
    assert model.decode(batch).tolist() == best.flatten().tolist()
    for decoder in (NumpyDecoder, CompiledDecoder):
        decode = decoder(model.crf.transition_matrix().numpy(force=True), 1.0).decode
        per_chain = by_chain(batch.emissions.numpy(force=True), chains)
        assert [
            decode(emissions, batch.lengths).tags.tolist() for emissions in per_chain
        ] == best.tolist()


@given(strategies.lists(span_lists(8), min_size=2, max_size=4))
def test_an_entity_gives_way_only_to_an_earlier_chain_that_it_repeats_or_crosses(chains):
    expected = {}
    for depth, spans in enumerate(chains):
        fitting = [s for s in spans if not any(crosses(s, other) for other in expected)]
        expected = dict.fromkeys(fitting, depth) | expected
    rows = [[(0, *span, depth, None) for span in spans] for depth, spans in enumerate(chains)]
    labels = sorted({span.label for spans in chains for span in spans}, reverse=True)
    found = nest(*(Found.of(of_chain, labels) for of_chain in rows)).entities([" " * 8])
    assert [((e.start, e.end, e.label), e.confidence) for e in found] == sorted(
        expected.items(), key=lambda item: (item[0].start, -item[0].end, item[0].label)
    )
