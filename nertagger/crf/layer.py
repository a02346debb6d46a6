"""The CRF as a torch module over padded batches, with pytorch-crf's interface."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from itertools import accumulate, pairwise
from typing import Literal, ParamSpec, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from nertagger.crf import functional
from nertagger.crf.functional import kernel_for, log_likelihood, partial_log_likelihood
from nertagger.crf.kernel import Potentials, Transitions
from nertagger.kernels.arrays import Integers
from nertagger.kernels.chain import END, START, Posterior

Reduction = Literal["none", "sum", "mean", "token_mean"]
P = ParamSpec("P")
T = TypeVar("T")


def _not_traced(method: Callable[P, T]) -> Callable[P, T]:
    """Return the method as a graph break: torch.compile cannot follow NumPy into a kernel."""

    @wraps(method)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        # As a plain decorator, `disable` would import the compiler, which takes seconds.
        if torch.compiler.is_compiling():
            return torch.compiler.disable(method)(*arguments, **keywords)
        return method(*arguments, **keywords)

    return call


class CRF(nn.Module):
    """A linear-chain conditional random field, with the interface of pytorch-crf.

    Emissions are `[time, sentence, tag]`, or `[sentence, time, tag]` with `batch_first`. Tags and
    masks have the first two of those axes. A mask is true on a sentence's tokens, and false on the
    padding after them. Values under padding are ignored.

    Args:
        num_tags: The number of tags.
        batch_first: Whether sentences are the first axis.
        allowed: Booleans `[num_tags + 2, num_tags + 2]`, laid out like `transition_matrix()`, such
            as `allowed_transitions` returns. A transition that is false is impossible, in the loss
            and in decoding alike.

    Attributes:
        start_transitions: `[tag]`, the score of starting a sentence with each tag.
        transitions: `[tag, tag]`, the score of going from a row's tag to a column's.
        end_transitions: `[tag]`, the score of ending a sentence with each tag.

    Example:
        ```python
        crf = CRF(num_tags=5, batch_first=True)
        emissions = torch.randn(2, 7, 5)
        tags = torch.randint(5, (2, 7))
        loss = -crf(emissions, tags)
        best_tags = crf.decode(emissions)
        ```
    """

    forbidden: Tensor

    def __init__(
        self, num_tags: int, batch_first: bool = False, *, allowed: ArrayLike | None = None
    ) -> None:
        if num_tags <= 0:
            raise ValueError(f"invalid number of tags: {num_tags}")
        super().__init__()
        self.num_tags = num_tags
        self.batch_first = batch_first
        self.start_transitions = nn.Parameter(torch.empty(num_tags))
        self.end_transitions = nn.Parameter(torch.empty(num_tags))
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))
        self.reset_parameters()

        shape = (num_tags + 2, num_tags + 2)
        forbidden = torch.zeros(shape, dtype=torch.bool)
        if allowed is not None:
            forbidden = ~torch.as_tensor(allowed, dtype=torch.bool, device=forbidden.device)
        if forbidden.shape != shape:
            raise ValueError(
                f"allowed must have shape {shape}, with START and END last, "
                f"got {tuple(forbidden.shape)}"
            )
        forbidden[:, START] = forbidden[END, :] = forbidden[START, END] = True
        self.register_buffer("forbidden", forbidden, persistent=False)

    def reset_parameters(self) -> None:
        """Draw every transition score uniformly from -0.1 to 0.1."""
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -0.1, 0.1)

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}"

    def transition_matrix(self) -> Tensor:
        """Return all transition scores as one matrix.

        Returns:
            `[num_tags + 2, num_tags + 2]`, from a row's tag to a column's. START has index
            `num_tags` and END `num_tags + 1`. An impossible transition is minus infinity.
        """
        return transitions_of(self).matrix()

    @_not_traced
    def forward(
        self,
        emissions: Tensor,
        tags: Tensor,
        mask: Tensor | None = None,
        reduction: Reduction = "sum",
    ) -> Tensor:
        """Return the log likelihood of the tags. Negate it for a loss.

        Args:
            emissions: Each tag's score at each token.
            tags: The gold tag of each token, as integers.
            mask: True on real tokens. By default, all are real.
            reduction: `none` for one value for each sentence, their `sum`, their `mean`, or
                `token_mean` for their sum divided by the number of tokens.

        Returns:
            A scalar, or `[sentence]` with `none`. It is never in half precision.

        Raises:
            ValueError: If the shapes do not match, a tag is out of range, or the mask is not a run
                of real tokens followed by padding.
        """
        potentials = self._potentials(emissions, mask)
        _check_shape("tags", tags, emissions)
        if tags.is_floating_point():
            raise ValueError(f"tags must be integers, got {tags.dtype}")
        path = tags.numpy(force=True).reshape(-1)[potentials.rows].astype(np.int64)
        if path.min() < 0 or path.max() >= self.num_tags:
            raise ValueError(
                f"tags must be from 0 to {self.num_tags - 1} wherever the mask is on, "
                f"got {path.min()} to {path.max()}"
            )
        return _reduce(log_likelihood(potentials, path), reduction, len(path))

    @_not_traced
    def partial_log_likelihood(
        self,
        emissions: Tensor,
        possible: Tensor,
        mask: Tensor | None = None,
        reduction: Reduction = "sum",
    ) -> Tensor:
        """Return the log likelihood of partial labels: the sum over every path that agrees.

        Args:
            emissions: Each tag's score at each token.
            possible: Booleans shaped like the emissions, true for each tag that a token may have.
            mask: True on real tokens. By default, all are real.
            reduction: As in `forward`.

        Returns:
            A scalar, or `[sentence]` with `none`.
        """
        potentials = self._potentials(emissions, mask)
        if possible.shape != emissions.shape:
            raise ValueError(
                f"possible must have the shape of emissions, {tuple(emissions.shape)}, "
                f"got {tuple(possible.shape)}"
            )
        evidence = torch.zeros_like(emissions).masked_fill(~possible.bool(), -torch.inf)
        result = partial_log_likelihood(potentials, evidence)
        return _reduce(result, reduction, len(potentials.rows))

    @_not_traced
    @torch.no_grad()
    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """Return the most probable tags of each sentence, by the Viterbi algorithm.

        Args:
            emissions: Each tag's score at each token.
            mask: True on real tokens. By default, all are real.

        Returns:
            A list of tags for each sentence, without padding.
        """
        potentials = self._potentials(emissions, mask)
        tags = kernel_for(potentials).viterbi().tolist()
        return _by_sentence(tags, potentials.lengths)

    @_not_traced
    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return each tag's probability at each token, by the forward-backward algorithm.

        Args:
            emissions: Each tag's score at each token.
            mask: True on real tokens. By default, all are real.

        Returns:
            A tensor shaped like the emissions, with 0 under padding. It has no gradient.
        """
        potentials = self._potentials(emissions.detach(), mask)
        with torch.no_grad():
            _, marginals = kernel_for(potentials).posterior()
        dtype = torch.promote_types(emissions.dtype, torch.float32)
        padded = emissions.new_zeros(emissions.shape, dtype=dtype)
        padded.view(-1, self.num_tags)[potentials.rows] = marginals.to(dtype)
        return padded

    @_not_traced
    def n_best(
        self, emissions: Tensor, n: int, mask: Tensor | None = None
    ) -> list[list[tuple[list[int], float]]]:
        """Return the `n` most probable paths of each sentence.

        Args:
            emissions: Each tag's score at each token.
            n: How many paths to find.
            mask: True on real tokens. By default, all are real.

        Returns:
            For each sentence, `(tags, probability)` pairs from the best down. There are fewer than
            `n` if the sentence has fewer possible paths.
        """
        if n < 1:
            raise ValueError(f"n must be at least 1, got {n}")
        found = self._posterior(emissions, mask).best_paths(n)
        return [[(tags, math.exp(log)) for tags, log in paths] for paths in found]

    @_not_traced
    def span_probabilities(
        self,
        emissions: Tensor,
        spans: Iterable[tuple[int, int, Sequence[int]]],
        mask: Tensor | None = None,
    ) -> list[float]:
        """Return the probability that each span has the given tags, whatever the other tags are.

        Args:
            emissions: Each tag's score at each token.
            spans: `(sentence, start, tags)` triples: a sentence's index in the batch, the index of
                the span's first token, and a tag for each of its tokens.
            mask: True on real tokens. By default, all are real.

        Returns:
            One probability for each span.
        """
        posterior = self._posterior(emissions, mask)
        lengths = posterior.lengths
        probabilities = []
        firsts = lengths.cumsum() - lengths
        for sentence, start, tags in spans:
            tags = list(map(int, tags))
            end = start + len(tags)
            if not (0 <= sentence < len(lengths) and 0 <= start < end <= lengths[sentence]):
                raise ValueError(f"sentence {sentence} has no {len(tags)} tokens from {start} on")
            if not all(0 <= tag < self.num_tags for tag in tags):
                raise ValueError(f"tags must be from 0 to {self.num_tags - 1}, got {tags}")
            probabilities.append(posterior.segment_probability(firsts[sentence] + start, tags))
        return probabilities

    @torch.no_grad()
    def _posterior(self, emissions: Tensor, mask: Tensor | None) -> Posterior:
        return functional.posterior(self._potentials(emissions, mask))

    def _potentials(self, emissions: Tensor, mask: Tensor | None) -> Potentials:
        """Return the batch as a kernel takes it, once its shapes and its mask are checked."""
        if emissions.dim() != 3:
            raise ValueError(f"emissions must have dimension of 3, got {emissions.dim()}")
        if emissions.shape[2] != self.num_tags:
            raise ValueError(
                f"expected last dimension of emissions is {self.num_tags}, got {emissions.shape[2]}"
            )
        if emissions.numel() == 0:
            raise ValueError(f"emissions must not be empty, got shape {tuple(emissions.shape)}")
        if mask is None:
            is_real = np.ones(emissions.shape[:2], bool)
        else:
            _check_shape("mask", mask, emissions)
            is_real = mask.bool().numpy(force=True)
        rows = np.arange(is_real.size).reshape(is_real.shape)
        if not self.batch_first:
            is_real = is_real.T
            rows = rows.T
        if not is_real[:, 0].all():
            raise ValueError("mask of the first timestep must all be on")
        holes = is_real[:, 1:] > is_real[:, :-1]
        if holes.any():
            sentence, time = np.argwhere(holes)[0]
            raise ValueError(
                f"mask has a hole: sentence {sentence} is off at timestep {time} and on again "
                "after it. Gather each sentence's real tokens to its front."
            )
        return Potentials(emissions, rows[is_real], is_real.sum(1), transitions_of(self))


def transitions_of(crf: CRF) -> Transitions:
    return Transitions(crf.start_transitions, crf.transitions, crf.end_transitions, crf.forbidden)


def _reduce(result: Tensor, reduction: Reduction, tokens: int) -> Tensor:
    if reduction == "none":
        return result
    if reduction == "sum":
        return result.sum()
    if reduction == "mean":
        return result.mean()
    if reduction == "token_mean":
        return result.sum() / tokens
    raise ValueError(f"invalid reduction: {reduction}")


def _check_shape(name: str, tensor: Tensor, emissions: Tensor) -> None:
    if tensor.shape != emissions.shape[:2]:
        raise ValueError(
            f"the first two dimensions of emissions and {name} must match, "
            f"got {tuple(emissions.shape[:2])} and {tuple(tensor.shape)}"
        )


def _by_sentence(tags: list[int], lengths: Integers) -> list[list[int]]:
    return [tags[start:end] for start, end in pairwise(accumulate(lengths.tolist(), initial=0))]
