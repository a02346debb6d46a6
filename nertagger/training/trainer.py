"""One epoch of gradient descent."""

import math
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from nertagger.bundle.tensors import Arrays
from nertagger.errors import UserError
from nertagger.features.batch import Dataset, Integers, shuffled_batches
from nertagger.model.device import has_bf16
from nertagger.model.layers import Recurrent
from nertagger.model.transformer import holds_transformer
from nertagger.training.assembly import Job
from nertagger.training.lessons import Lessons
from nertagger.training.objective import Objective
from nertagger.training.optimizer import Adam, schedule
from nertagger.training.world import World

# Reading the loss makes the host wait for a GPU, so it is read only this often.
_STEPS_BETWEEN_CHECKS = 50


class Trainer:
    """An epoch's randomness depends only on the seed and its number, so a run can resume at any."""

    def __init__(self, job: Job, world: World) -> None:
        config, blueprint, gold = job.config, job.blueprint, job.splits.train
        self.config, self.seed, self.world = config.training, config.seed, world
        self.blueprint = blueprint
        torch.manual_seed(self.seed)
        self.network = job.network().to(world.device).eval()
        self.objective = Objective(
            config, blueprint.tagset, gold, job.taught.evidence, world.device
        )
        self.lessons = Lessons(config, blueprint.featurizer, self.objective, gold, job.taught)
        if not (job.resumed and config.model.counted):  # Or it would count the data twice.
            with world.first_alone():
                self.network.emitter.prepare(*self.lessons.plain, self.network.crf, config.cache)
        self.optimizer = Adam(self.network, self.config, world.suits_sparse_gradients)

        self._model: nn.Module = self.network
        if world.size > 1 and self.optimizer.weights:
            self._model = _shared(self.network)
        self._bf16 = self.config.bf16 and world.device.type == "cuda" and has_bf16(world.device)
        self.batch_size = self.config.batch_size or min(max(self.lessons.size // 60, 8), 32)
        self.batches = math.ceil(self.lessons.size / self.batch_size)
        self.epochs = self.config.epochs or min(max(round(4000 / self.batches), 15), 60)
        if not self.optimizer.weights:
            self.epochs = 1

    def rate(self, step: int, epochs: int) -> float:
        """The share of the peak learning rate that an update gets."""
        return schedule(self.config.warmup, step, epochs * self.batches)

    def train_epoch(self, epoch: int) -> float:
        """Run epoch number `epoch`, from 1, and return its mean loss for a sentence."""
        random = np.random.default_rng([self.seed, epoch])
        torch.manual_seed(random.integers(2**62) + self.world.rank)
        data, targets = self.lessons.epoch(epoch, random)
        dataset = Dataset(data)
        batches = shuffled_batches(data.lengths, self.batch_size, random)
        quiet = True if self.world.rank else None
        progress = tqdm(batches, f"epoch {epoch}", leave=False, disable=quiet, unit="batch")
        total = torch.zeros((), dtype=torch.float64, device=self.world.device)
        self.network.train()
        with _directions_at_once(self.network):
            for step, sentences in enumerate(progress, (epoch - 1) * self.batches):
                total += self.backward(dataset, targets, sentences)
                self.optimizer.step(step, self.rate(step, self.epochs))
                if step % _STEPS_BETWEEN_CHECKS == 0:
                    self._check(self.world.total(total), epoch)
        self.network.eval()
        self._check(
            sum(w.detach().abs().max().item() for w in self.optimizer.weights.values()), epoch
        )
        return self._check(self.world.total(total), epoch) / len(data.lengths)

    def backward(self, dataset: Dataset, targets: Integers, sentences: Integers) -> Tensor:
        """Add up the gradient of a batch's loss over all processes. Return this one's loss."""
        own = sentences[self.world.rank :: self.world.size]
        # DistributedDataParallel averages, and needs every process to take part in every step.
        scale = self.world.size / self.batch_size if len(own) else 0
        parts = (
            np.array_split(own, min(self.config.accumulation, len(own)))
            if scale
            else [sentences[:1]]
        )
        losses = []
        for part in parts:
            batch, tokens = dataset.batch(part)
            alone = part is not parts[-1] and self._model is not self.network
            with self._model.no_sync() if alone else nullcontext():  # type: ignore[operator]
                with torch.autocast(self.world.device.type, torch.bfloat16, self._bf16):
                    scores = self._model(batch)
                loss = self.objective.loss(scores, targets[tokens]) + self.network.emitter.penalty(
                    batch
                )
                if loss.requires_grad:
                    (loss * scale).backward()
            losses.append(loss.detach())
        return sum(losses[1:], losses[0]) * bool(scale)

    def tensors(self) -> dict[str, Tensor]:
        """All that training changes. Whatever is frozen or counted is made again on resuming."""
        return {
            f"weight/{n}": w for n, w in self.optimizer.weights.items()
        } | self.optimizer.moments()

    def state(self) -> Arrays:
        return {name: tensor.numpy(force=True) for name, tensor in self.tensors().items()}

    def load_state(self, state: Arrays) -> None:
        for name, tensor in self.tensors().items():
            tensor.detach().copy_(torch.from_numpy(state[name]))

    def _check(self, value: float, epoch: int) -> float:
        if not math.isfinite(value):
            raise UserError(
                f"the loss stopped being finite in epoch {epoch}. Train again with --overwrite and "
                f"a training.learning_rate below {self.config.learning_rate:g}."
            )
        return value


def _shared(network: nn.Module) -> nn.Module:
    """Buffers, such as static vectors, are the same in every process and are never sent."""
    with warnings.catch_warnings():
        # The option that replaces it does send them once, and is missing before torch 2.13.
        warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
        return nn.parallel.DistributedDataParallel(network, broadcast_buffers=False)


@contextmanager
def _directions_at_once(network: nn.Module) -> Iterator[None]:
    """Give a second core to the LSTM's second direction. torch's own threads would spin on it."""
    layers = [m for m in network.modules() if isinstance(m, Recurrent) and m.is_compiled()]
    if (threads := torch.get_num_threads()) == 1 or not layers or holds_transformer(network):
        yield
        return
    with ThreadPoolExecutor(1) as helper:
        torch.set_num_threads(1)
        for layer in layers:
            layer.helper = helper
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            for layer in layers:
                layer.helper = None
