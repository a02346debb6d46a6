"""Communication between the processes that torchrun starts. A single process needs none."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from nertagger import kernels
from nertagger.model.device import choose_device

# An array is broadcast in parts of this many elements, which any GPU can hold.
_PART_SIZE = 2**24


@dataclass(frozen=True)
class Distributed:
    """This process's place in the run. Rank 0 is the main process."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def suits_sparse_gradients(self) -> bool:
        """Whether to use sparse gradients, which only a single process on a CPU does.

        They are slow on a GPU, and no back end can be trusted to add them up. NCCL refuses them.
        With Gloo, torch 2.13 corrupts the heap once in many thousand steps.
        """
        return self.device.type == "cpu" and self.world_size == 1 and kernels.compiles()

    def broadcast_int(self, number: int) -> int:
        """Return the main process's number, in every process."""
        message = torch.tensor(number, device=self.device)
        self.broadcast([message])
        return int(message)

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite the tensors of every process with those of the main one."""
        if self.world_size == 1:
            return
        for tensor in tensors:
            distributed.broadcast(tensor.detach(), src=0)

    def broadcast_object(self, value: Any) -> Any:
        """Return the main process's value, in every process."""
        if self.world_size == 1:
            return value
        values = [value]
        distributed.broadcast_object_list(values, device=self.device)
        return values[0]

    def broadcast_array(self, array: np.ndarray) -> None:
        """Overwrite the array of every process with that of the main one."""
        if self.world_size == 1:
            return
        for part in torch.from_numpy(array).view(-1).split(_PART_SIZE):
            on_device = part.to(self.device)
            self.broadcast([on_device])
            part.copy_(on_device)

    def all_reduce(self, value: Tensor) -> float:
        """Return the sum of a scalar over all processes. The tensor is not changed."""
        if self.world_size == 1:
            return value.item()
        total = value.clone()
        distributed.all_reduce(total)
        return total.item()

    @contextmanager
    def main_process_first(self) -> Iterator[None]:
        """Run the block in the main process first, so the others find its results in the cache."""
        if self.rank:
            self.broadcast_int(0)
        yield
        if not self.rank:
            self.broadcast_int(0)


@contextmanager
def process_group(device_name: str) -> Iterator[Distributed]:
    """Join the other processes, if there are any: by NCCL with a GPU each, or else by Gloo."""
    world_size = int(os.environ.get("WORLD_SIZE", 1))
    if world_size == 1:
        yield Distributed(choose_device(device_name))
        return
    if device_name.lower() != "cpu" and torch.cuda.is_available():
        device_name = f"cuda:{os.environ['LOCAL_RANK']}"
    device = choose_device(device_name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # Labelling or scoring in the main process can take hours. A dead one is noticed at once.
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(days=1))
    yield Distributed(device, distributed.get_rank(), world_size)
    # Not after a failure: NCCL would wait here for the others, which wait for this process.
    distributed.destroy_process_group()
