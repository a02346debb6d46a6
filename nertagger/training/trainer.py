"""One epoch of gradient descent."""

import math
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from nertagger.bundle.storage import Arrays
from nertagger.errors import UserError
from nertagger.features.batch import Batch, Dataset, shuffled_batches
from nertagger.io.progress import Clock
from nertagger.kernels.arrays import Integers
from nertagger.model.accelerated import CompiledLSTM, accelerate
from nertagger.model.device import has_bf16, torch_settings
from nertagger.model.transformer import TransformerFeatures, holds_transformer, pieces_of
from nertagger.training.distributed import Distributed
from nertagger.training.epoch_data import EpochData
from nertagger.training.job import Job
from nertagger.training.objective import Objective
from nertagger.training.optimizer import Adam, schedule

# Reading the loss makes the host wait for a GPU, so it is read only this often.
_STEPS_BETWEEN_CHECKS = 50


class Trainer:
    """An epoch's randomness depends only on the seed and its number, so a run can resume at any."""

    def __init__(self, job: Job, distributed: Distributed) -> None:
        config, spec, gold = job.config, job.spec, job.splits.train
        self.config, self.seed, self.distributed = config.training, config.seed, distributed
        self.spec = spec
        torch.manual_seed(self.seed)
        self.model = accelerate(job.initial_model(), distributed.device).eval()
        self.objective = Objective(
            config, spec.tagset, gold, job.taught.evidence, distributed.device
        )
        self.epoch_data = EpochData(config, spec, self.objective, gold, job.taught)
        if not (job.resumed and config.model.counted):  # Or it would count the data twice.
            data, targets = self.epoch_data.plain
            self.model.emitter.prepare(data, targets[0], self.model.crf)
        with distributed.main_process_first():
            for module in self.model.modules():
                if isinstance(module, TransformerFeatures):
                    module.fill_cache(self.epoch_data.plain[0], config.cache)
        self.optimizer = Adam(self.model, self.config, distributed.suits_sparse_gradients)

        self._shared: nn.Module = self.model
        if distributed.world_size > 1 and self.optimizer.weights:
            self._shared = _shared(self.model)
        self._bf16 = self.config.bf16 and has_bf16(distributed.device)
        self.batch_size = self.config.batch_size or min(max(self.epoch_data.size // 60, 8), 32)
        self.batches = math.ceil(self.epoch_data.size / self.batch_size)
        self.epochs = self.config.epochs or min(max(round(4000 / self.batches), 15), 60)
        if not self.optimizer.weights:
            self.epochs = 1

    def rate(self, step: int, epochs: int) -> float:
        """The share of the peak learning rate that an update gets."""
        return schedule(self.config.warmup, step, epochs * self.batches)

    def train_epoch(self, epoch: int, clock: Clock | None = None) -> float:
        """Run epoch number `epoch`, from 1, and return its mean loss for a sentence."""
        random = np.random.default_rng([self.seed, epoch])
        torch.manual_seed(random.integers(2**62) + self.distributed.rank)
        data, targets = self.epoch_data.epoch(epoch, random)
        dataset = Dataset(data)
        batches = shuffled_batches(self._costs(data), self.batch_size, random)
        quiet = True if self.distributed.rank else None
        progress = tqdm(batches, f"epoch {epoch}", leave=False, disable=quiet, unit="batch")
        total = torch.zeros((), dtype=torch.float64, device=self.distributed.device)
        self.model.train()
        with _lstm_shortcuts(self.model, self._bf16) as helper:
            for step, sentences in enumerate(progress, (epoch - 1) * self.batches):
                total += self.backward(dataset, targets, sentences)
                self.optimizer.step(step, self.rate(step, self.epochs), helper)
                if clock:
                    clock.advance()
                if step % _STEPS_BETWEEN_CHECKS == 0:
                    self._check(self.distributed.all_reduce(total), epoch)
        self.model.eval()
        self._check(
            sum(w.detach().abs().max().item() for w in self.optimizer.weights.values()), epoch
        )
        return self._check(self.distributed.all_reduce(total), epoch) / len(data.lengths)

    def _costs(self, data: Batch) -> Integers:
        """Each sentence's length as the slowest layer pads it."""
        if not (self.spec.featurizer.subwords and self.spec.config.pretrained.fine_tune):
            return data.lengths
        return np.add.reduceat(pieces_of(data).lengths, data.lengths.cumsum() - data.lengths)

    def backward(self, dataset: Dataset, targets: Integers, sentences: Integers) -> Tensor:
        """Add up the gradient of a batch's loss over all processes. Return this one's loss."""
        own = sentences[self.distributed.rank :: self.distributed.world_size]
        if not len(own):  # DistributedDataParallel needs every process to take part in every step.
            return torch.zeros_like(self._learn(dataset, targets, sentences[:1], scale=0))
        scale = (
            self.distributed.world_size / self.batch_size
        )  # It also averages over the processes.
        *earlier, last = np.array_split(own, min(self.config.accumulation, len(own)))
        with self._shared.no_sync() if self._shared is not self.model else nullcontext():  # type: ignore[operator]
            losses = [self._learn(dataset, targets, part, scale) for part in earlier]
        return sum(losses, self._learn(dataset, targets, last, scale))

    def _learn(
        self, dataset: Dataset, targets: Integers, sentences: Integers, scale: float
    ) -> Tensor:
        batch, tokens = dataset.batch(sentences)
        on_gpu = self.distributed.device.type == "cuda"
        with torch.autocast("cuda", torch.bfloat16) if self._bf16 and on_gpu else nullcontext():
            potentials = self._shared(batch)
        loss = self.objective.loss(potentials, targets[:, tokens].ravel())
        loss = loss + self.model.emitter.penalty(batch)
        if loss.requires_grad:
            (loss * scale).backward()
        return loss.detach()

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


def _shared(model: nn.Module) -> nn.Module:
    """Buffers, such as static vectors, are the same in every process and are never sent."""
    with warnings.catch_warnings():
        # The option that replaces it does send them once, and is missing before torch 2.13.
        warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
        return nn.parallel.DistributedDataParallel(model, broadcast_buffers=False)


@contextmanager
def _lstm_shortcuts(model: nn.Module, bf16: bool) -> Iterator[Executor | None]:
    """Give a second core to a helper thread. torch's own threads would spin on it."""
    layers = [m for m in model.modules() if isinstance(m, CompiledLSTM)]
    threads = torch.get_num_threads()
    helped = threads > 1 and bool(layers) and not holds_transformer(model)
    with ThreadPoolExecutor(1) as pool, torch_settings(1 if helped else threads):
        helper = pool if helped else None
        for layer in layers:
            layer.helper, layer.bf16 = helper, bf16
        try:
            yield helper
        finally:
            for layer in layers:
                layer.helper, layer.bf16 = None, False
