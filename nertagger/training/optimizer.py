"""Updating the weights: Adam, its schedule, and clipping."""

import torch
from torch import Tensor, nn

from nertagger.bundle.tensors import Arrays
from nertagger.config.schema import TrainingConfig

_BETAS, _EPSILON = (0.9, 0.999), 1e-8


def learning_rate(config: TrainingConfig, step: int, steps: int) -> float:
    """The rate of update number `step`, from 0, in a run of `steps`: up in a line, then down."""
    warmup = config.warmup * steps
    return config.learning_rate * min(
        (step + 1) / max(warmup, 1), (steps - step) / (steps - warmup), 1
    )


class Adam:
    """Adam that touches only those rows of an embedding table that a batch has used.

    A dense update of the tables would take longer than the rest of a step. torch's SparseAdam
    avoids that too, but in many small operations; here rows and dense weights share one fused call.
    """

    def __init__(self, network: nn.Module, clip: float | None) -> None:
        self.weights = {
            n: weight for n, weight in network.named_parameters() if weight.requires_grad
        }
        self.means = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        self.squares = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        self.clip = clip

    @torch.no_grad()
    def step(self, step: int, rate: float) -> None:
        """Apply the gradients as update number `step`, from 0, and clear them."""
        dense: list[tuple[Tensor, ...]] = []
        sparse: list[tuple[Tensor, ...]] = []
        tables = []
        for name, weight in self.weights.items():
            gradient, weight.grad = weight.grad, None
            state = weight, self.means[name], self.squares[name]
            if gradient is None:
                continue
            if gradient.is_sparse:
                gradient = gradient.coalesce()
                rows = gradient.indices()[0]
                sparse.append((gradient.values(), *(t.index_select(0, rows) for t in state)))
                tables.append((rows, state))
            else:
                dense.append((gradient.contiguous(), *state))
        if self.clip and dense:
            gradients = [group[0] for group in dense]
            norm = torch.stack(torch._foreach_norm(gradients)).norm()
            torch._foreach_mul_(gradients, (self.clip / norm).clamp(max=1))

        gradients, weights, means, squares = map(list, zip(*dense, *sparse, strict=True))
        steps = [weights[0].new_full((), step + 1)] * len(weights)
        torch._fused_adam_(
            *(weights, gradients, means, squares, [], steps),
            lr=rate, beta1=_BETAS[0], beta2=_BETAS[1], weight_decay=0.0, eps=_EPSILON,
            amsgrad=False, maximize=False,
        )  # fmt: skip
        for (rows, state), (_, *updated) in zip(tables, sparse, strict=True):
            for table, values in zip(state, updated, strict=True):
                table.index_copy_(0, rows, values)

    def state(self) -> Arrays:
        return {name: tensor.numpy(force=True) for name, tensor in self._moments().items()}

    def load_state(self, state: Arrays) -> None:
        for name, tensor in self._moments().items():
            tensor.copy_(torch.from_numpy(state[name]))

    def _moments(self) -> dict[str, Tensor]:
        kinds = {"mean": self.means, "square": self.squares}
        return {f"{kind}/{n}": t for kind, tensors in kinds.items() for n, t in tensors.items()}
