"""The model, its optimizer and its data, and one epoch of gradient descent over them."""

import math
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from nertagger.bundle.storage import Arrays
from nertagger.errors import UserError
from nertagger.features.batch import Batch, Dataset, shuffled_batches
from nertagger.io.progress import Clock
from nertagger.kernels.arrays import Integers
from nertagger.model.accelerated import CompiledLSTM, accelerate
from nertagger.model.device import has_bf16, torch_settings
from nertagger.model.transformer import pieces_of, transformer_of
from nertagger.training.distributed import Distributed
from nertagger.training.epoch_data import EpochData
from nertagger.training.job import Job
from nertagger.training.objective import Objective
from nertagger.training.optimizer import Adam, schedule

# Reading the loss makes the host wait for a GPU, so it is read only this often.
_STEPS_BETWEEN_CHECKS = 50
# Unless the config sets them, the batch size and the epochs aim at these numbers of updates.
_STEPS_PER_EPOCH = 60
_STEPS_PER_RUN = 4000


class Trainer:
    """An epoch's randomness depends only on the seed and its number, so a run can resume at any."""

    def __init__(self, job: Job, distributed: Distributed) -> None:
        config = job.config
        gold = job.splits.train
        device = distributed.device
        self.config = config.training
        self.seed = config.seed
        self.spec = job.spec
        self.distributed = distributed

        torch.manual_seed(self.seed)
        self.model = accelerate(job.initial_model(), device).eval()
        self.objective = Objective(config, job.spec.tagset, gold, job.taught.evidence, device)
        self.epoch_data = EpochData(config, job.spec, self.objective, gold, job.taught)
        self._prepare_model(job)
        self.optimizer = Adam(self.model, self.config, sparse=distributed.suits_sparse_gradients)
        self._ddp: DistributedDataParallel | None = None
        if distributed.world_size > 1 and self.optimizer.weights:
            self._ddp = _wrap_in_ddp(self.model)
        self._bf16 = self.config.bf16 and has_bf16(device)

        sentences = self.epoch_data.size
        self.batch_size = self.config.batch_size or min(max(sentences // _STEPS_PER_EPOCH, 8), 32)
        self.batches = math.ceil(sentences / self.batch_size)
        self.epochs = self.config.epochs or min(max(round(_STEPS_PER_RUN / self.batches), 15), 60)
        if not self.optimizer.weights:  # An HMM only counts.
            self.epochs = 1

    def _prepare_model(self, job: Job) -> None:
        """Show the model its data before the first epoch, to count it or to cache it."""
        data, targets = self.epoch_data.plain
        if not (job.resumed and job.config.model.counted):  # Or it would count the data twice.
            self.model.emitter.prepare(data, targets[0], self.model.crf)
        with self.distributed.main_process_first():
            if transformer := transformer_of(self.model):
                transformer.fill_cache(data, job.config.cache)

    def rate(self, step: int, epochs: int) -> float:
        """Return the share of the peak learning rate that this step gets in so many epochs."""
        return schedule(self.config.warmup, step, epochs * self.batches)

    def train_epoch(self, epoch: int, clock: Clock | None = None) -> float:
        """Run epoch number `epoch`, from 1, and return its mean loss for a sentence."""
        random = np.random.default_rng([self.seed, epoch])
        torch.manual_seed(random.integers(2**62) + self.distributed.rank)
        data, targets = self.epoch_data.epoch(epoch, random)
        dataset = Dataset(data)
        batches = shuffled_batches(self._padded_lengths(data), self.batch_size, random)
        disable = True if self.distributed.rank else None  # None shows it only on a terminal.
        progress_bar = tqdm(batches, f"epoch {epoch}", leave=False, disable=disable, unit="batch")
        total_loss = torch.zeros((), dtype=torch.float64, device=self.distributed.device)

        self.model.train()
        with _fast_lstm(self.model, self._bf16) as helper:
            for step, sentence_ids in enumerate(progress_bar, start=(epoch - 1) * self.batches):
                total_loss += self.backward(dataset, targets, sentence_ids)
                self.optimizer.step(step, self.rate(step, self.epochs), helper)
                if clock:
                    clock.advance()
                if step % _STEPS_BETWEEN_CHECKS == 0:
                    self._check_finite(self.distributed.all_reduce(total_loss), epoch)
        self.model.eval()

        # No loss has yet shown what the last update did.
        weights = self.optimizer.weights.values()
        self._check_finite(sum(weight.detach().abs().max().item() for weight in weights), epoch)
        loss = self.distributed.all_reduce(total_loss)
        self._check_finite(loss, epoch)
        return loss / len(data.lengths)

    def backward(self, dataset: Dataset, targets: Integers, sentence_ids: Integers) -> Tensor:
        """Accumulate a batch's gradients over all processes, and return this process's loss."""
        world_size = self.distributed.world_size
        shard = sentence_ids[self.distributed.rank :: world_size]
        if not len(shard):  # DistributedDataParallel needs every process in every step.
            loss = self._forward_backward(dataset, targets, sentence_ids[:1], scale=0)
            return torch.zeros_like(loss)
        # DistributedDataParallel averages over the processes, which this undoes.
        scale = world_size / self.batch_size
        *earlier, last = np.array_split(shard, min(self.config.accumulation, len(shard)))
        with nullcontext() if self._ddp is None else self._ddp.no_sync():
            losses = [self._forward_backward(dataset, targets, part, scale) for part in earlier]
        last_loss = self._forward_backward(dataset, targets, last, scale)
        return sum(losses, start=last_loss)

    def _forward_backward(
        self, dataset: Dataset, targets: Integers, sentence_ids: Integers, scale: float
    ) -> Tensor:
        batch, token_ids = dataset.batch(sentence_ids)
        model = self.model if self._ddp is None else self._ddp
        autocasts = self._bf16 and self.distributed.device.type == "cuda"
        with torch.autocast("cuda", torch.bfloat16) if autocasts else nullcontext():
            potentials = model(batch)
        loss = self.objective.loss(potentials, targets[:, token_ids].ravel())
        loss = loss + self.model.emitter.penalty(batch)
        if loss.requires_grad:
            (loss * scale).backward()
        return loss.detach()

    def _padded_lengths(self, data: Batch) -> Integers:
        """Return each sentence's length in the units that the slowest layer pads, for batching."""
        if not (self.spec.featurizer.subwords and self.spec.config.pretrained.fine_tune):
            return data.lengths
        return np.add.reduceat(pieces_of(data).lengths, data.lengths.cumsum() - data.lengths)

    def _check_finite(self, value: float, epoch: int) -> None:
        if not math.isfinite(value):
            raise UserError(
                f"the loss stopped being finite in epoch {epoch}. Train again with --overwrite and "
                f"a training.learning_rate below {self.config.learning_rate:g}."
            )

    def tensors(self) -> dict[str, Tensor]:
        """Return all that training changes. What is frozen or counted is made again on resuming."""
        weights = {f"weight/{name}": weight for name, weight in self.optimizer.weights.items()}
        return weights | self.optimizer.moments()

    def state(self) -> Arrays:
        return {name: tensor.numpy(force=True) for name, tensor in self.tensors().items()}

    def load_state(self, state: Arrays) -> None:
        for name, tensor in self.tensors().items():
            tensor.detach().copy_(torch.from_numpy(state[name]))


def _wrap_in_ddp(model: nn.Module) -> DistributedDataParallel:
    # Buffers, such as static vectors, are the same in every process, so they are never sent.
    with warnings.catch_warnings():
        # The option that replaces it does send them once, and is missing before torch 2.13.
        warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
        return DistributedDataParallel(model, broadcast_buffers=False)


@contextmanager
def _fast_lstm(model: nn.Module, bf16: bool) -> Iterator[Executor | None]:
    """Let the compiled LSTMs use bf16 and a helper thread, and yield that thread's executor.

    The helper gets a second core. torch's own threads would spin on it, so they are turned off.
    """
    layers = [module for module in model.modules() if isinstance(module, CompiledLSTM)]
    threads = torch.get_num_threads()
    uses_helper = threads > 1 and bool(layers) and not transformer_of(model)
    with ThreadPoolExecutor(1) as pool, torch_settings(1 if uses_helper else threads):
        helper = pool if uses_helper else None
        for layer in layers:
            layer.helper = helper
            layer.bf16 = bf16
        try:
            yield helper
        finally:
            for layer in layers:
                layer.helper = None
                layer.bf16 = False
