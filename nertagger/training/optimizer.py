"""Updating the weights: Adam, its schedule, and clipping."""

from concurrent.futures import Executor

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from nertagger.config.schema import TrainingConfig

_BETAS = 0.9, 0.999
_EPSILON = 1e-8


def schedule(warmup: float, step: int, steps: int) -> float:
    """Return the share of the peak learning rate for update `step`, from 0, in a run of `steps`.

    It rises linearly over the `warmup` share of the run, and then falls linearly to zero.
    """
    warmup_steps = warmup * steps
    return min((step + 1) / max(warmup_steps, 1), (steps - step) / (steps - warmup_steps), 1)


class Adam:
    """Adam that touches only those rows of a sparse embedding table that a batch has used.

    On a CPU a dense update of the tables would take longer than the rest of a step. Without
    `sparse`, the tables get dense gradients: each is updated whole, and its unused rows are put
    back. The result is the same.
    """

    def __init__(self, model: nn.Module, config: TrainingConfig, sparse: bool) -> None:
        self.weights = {
            name: weight for name, weight in model.named_parameters() if weight.requires_grad
        }
        self.means = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        self.squares = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        self.clip = config.clip
        self._tables = []
        for name, module in model.named_modules():
            if isinstance(module, nn.Embedding | nn.EmbeddingBag) and module.sparse:
                module.sparse = sparse
                self._tables.append(f"{name}.weight")
        self._rates = {
            name: config.transformer_learning_rate
            if ".transformer.encoder." in name
            else config.learning_rate
            for name in self.weights
        }

    def step(self, step: int, rate_share: float, helper: Executor | None = None) -> None:
        """Apply the gradients as update number `step`, from 0, and clear them.

        A `helper` updates the dense weights while this thread updates the tables.
        """
        gradients = {
            name: weight.grad for name, weight in self.weights.items() if weight.grad is not None
        }
        sparse = {name: gradient for name, gradient in gradients.items() if gradient.is_sparse}
        dense = {name: gradient for name, gradient in gradients.items() if name not in sparse}
        future = helper.submit(self._update_dense, dense, step, rate_share) if helper else None
        for name, gradient in sparse.items():
            _update_rows(gradient, self._state(name), step, rate_share * self._rates[name])
        if future is None:
            self._update_dense(dense, step, rate_share)
        else:
            future.result()
        for name in gradients:
            self.weights[name].grad = None

    def moments(self) -> dict[str, Tensor]:
        """Return the first and second moments, under their keys in a checkpoint."""
        kinds = {"mean": self.means, "square": self.squares}
        return {
            f"{kind}/{name}": tensor
            for kind, tensors in kinds.items()
            for name, tensor in tensors.items()
        }

    @torch.no_grad()
    def _update_dense(self, gradients: dict[str, Tensor], step: int, rate_share: float) -> None:
        clipped = [self.weights[name] for name in gradients if name not in self._tables]
        if self.clip and clipped:
            nn.utils.clip_grad_norm_(clipped, self.clip, foreach=True)
        groups: dict[float, list[tuple[Tensor, ...]]] = {}
        backups = []
        for name, gradient in gradients.items():
            state = self._state(name)
            if name in self._tables:
                used = gradient.any(1, keepdim=True)
                backups += [(used, tensor, tensor.clone()) for tensor in state]
            rate = rate_share * self._rates[name]
            groups.setdefault(rate, []).append((gradient.contiguous(), *state))
        for rate, group in groups.items():
            _update(group, step, rate)
        for used, tensor, backup in backups:
            torch.where(used, tensor, backup, out=tensor)

    def _state(self, name: str) -> tuple[Tensor, Tensor, Tensor]:
        return self.weights[name], self.means[name], self.squares[name]


def _update(group: list[tuple[Tensor, ...]], step: int, rate: float) -> None:
    gradients, weights, means, squares = map(list, zip(*group, strict=True))
    steps = weights[0].new_full((len(weights),), step).unbind()
    adam(
        params=weights,
        grads=gradients,
        exp_avgs=means,
        exp_avg_sqs=squares,
        max_exp_avg_sqs=[],
        state_steps=list(steps),
        fused=True,
        lr=rate,
        beta1=_BETAS[0],
        beta2=_BETAS[1],
        weight_decay=0.0,
        eps=_EPSILON,
        amsgrad=False,
        maximize=False,
    )


def _update_rows(gradient: Tensor, state: tuple[Tensor, ...], step: int, rate: float) -> None:
    from nertagger.kernels.adam import update_rows

    mean_correction, square_correction = (1 / (1 - beta ** (step + 1)) for beta in _BETAS)
    step_size = min(rate * mean_correction, 3e38)  # It has to fit in a float32.
    constants = np.array([*_BETAS, _EPSILON, step_size, square_correction], np.float32)
    # These are torch's documented way to read a sparse tensor whose indices repeat. Coalescing it
    # first would take longer than the update.
    tensors = gradient._indices()[0], gradient._values().contiguous(), *state
    rows, values, weights, means, squares = (tensor.detach().numpy() for tensor in tensors)
    update_rows(rows, values, weights, means, squares, constants)
