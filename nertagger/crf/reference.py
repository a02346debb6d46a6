"""The linear-chain CRF as the textbook has it, in plain torch. It defines the right answer.

The model is that of Lafferty, McCallum and Pereira (2001), with the START and END tags of Lample et
al. (2016), section 2.2. For emissions E and transitions T:

    score(y) = T[START, y1] + sum_t E[t, yt] + sum_t T[y(t-1), yt] + T[yn, END]
    log P(y) = score(y) - log sum_y' exp score(y')

Emissions are [sentence, time, tag] and tags [sentence, time], both padded after each sentence's
length. Any score may be minus infinity.
"""

import torch
from torch import Tensor
from torch.nn import functional

from nertagger.kernels.chain import END, START


def transition_matrix(start: Tensor, between: Tensor, end: Tensor, forbidden: Tensor) -> Tensor:
    """Return the scores [tag + 2, tag + 2] from row to column, with START and END last."""
    matrix = functional.pad(between, (0, 2, 0, 2))
    matrix[START, :START] = start
    matrix[:START, END] = end
    return matrix.masked_fill(forbidden, -torch.inf)


def log_likelihood(emissions: Tensor, lengths: Tensor, transitions: Tensor, tags: Tensor) -> Tensor:
    """Return log P(tags) for each sentence. Its negative is the loss."""
    alpha = forward_algorithm(emissions, transitions)
    score = path_score(emissions, lengths, transitions, tags)
    return score - log_partition(alpha, lengths, transitions)


def path_score(emissions: Tensor, lengths: Tensor, transitions: Tensor, tags: Tensor) -> Tensor:
    """Return score(tags) for each sentence."""
    previous = functional.pad(tags[:, :-1], (1, 0), value=START)
    steps = transitions[previous, tags] + emissions.gather(2, tags.unsqueeze(2)).squeeze(2)
    mask = torch.arange(tags.shape[1], device=tags.device) < lengths.unsqueeze(1)
    return steps.where(mask, 0).sum(1) + transitions[last(tags, lengths), END]


def forward_algorithm(emissions: Tensor, transitions: Tensor) -> Tensor:
    """Return alpha[sentence, t, j]: the log sum over all ways to tag tokens 0..t that end in j."""
    alpha = [transitions[START, :START] + emissions[:, 0]]
    for emission in emissions.unbind(1)[1:]:
        scores = alpha[-1].unsqueeze(2) + transitions[:START, :START]  # [sentence, from, to]
        alpha.append(_logsumexp(scores) + emission)
    return torch.stack(alpha, 1)


def log_partition(alpha: Tensor, lengths: Tensor, transitions: Tensor) -> Tensor:
    """Return log Z for each sentence: the log of the sum over every path."""
    return _logsumexp(last(alpha, lengths) + transitions[:START, END])


def viterbi(emissions: Tensor, lengths: Tensor, transitions: Tensor) -> Tensor:
    """Return the best paths [sentence, time], with END under the padding."""
    # best[t][sentence, j] is the score of the best way to tag tokens 0..t that ends in j.
    best = [transitions[START, :START] + emissions[:, 0]]
    for emission in emissions.unbind(1)[1:]:
        scores = best[-1].unsqueeze(2) + transitions[:START, :START]  # [sentence, from, to]
        best.append(scores.amax(1) + emission)

    # Walk back from END, taking each tag's best predecessor.
    path = [torch.full_like(lengths, END)]
    for t in reversed(range(len(best))):
        previous = (best[t] + transitions[:START, path[-1]].T).argmax(1)
        path.append(previous.where(t < lengths, END))
    return torch.stack(path[:0:-1], 1)


def last(values: Tensor, lengths: Tensor) -> Tensor:
    """Return the value at each sentence's last token."""
    return values[torch.arange(len(lengths), device=lengths.device), lengths - 1]


def _logsumexp(scores: Tensor) -> Tensor:
    """Return logsumexp over axis 1, without torch's NaN gradient where all scores are -inf."""
    impossible = scores.isneginf().all(1)
    total = scores.masked_fill(impossible.unsqueeze(1), 0).logsumexp(1)
    return total.masked_fill(impossible, -torch.inf)
