"""The processes of a run that torchrun started, or else the only one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import torch
from torch import Tensor, distributed

from nertagger import kernels
from nertagger.model.device import choose_device


@dataclass(frozen=True)
class Distributed:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def suits_sparse_gradients(self) -> bool:
        """They are slow on a GPU, and no back end can be trusted to add them up.

        NCCL refuses them. With Gloo, torch 2.13 corrupts the heap once in many thousand steps.
        """
        return self.device.type == "cpu" and self.world_size == 1 and kernels.compiles()

    def broadcast_int(self, number: int) -> int:
        """The first process's number, in every process."""
        message = torch.tensor(number, device=self.device)
        self.broadcast([message])
        return int(message)

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Give every process the first one's values."""
        for tensor in tensors if self.world_size > 1 else ():
            distributed.broadcast(tensor.detach(), 0)

    def broadcast_array(self, array: np.ndarray) -> None:
        """The same for an array, in parts that any GPU can hold."""
        if self.world_size == 1:
            return
        for part in torch.from_numpy(array).view(-1).split(2**24):
            on_device = part.to(self.device)
            self.broadcast([on_device])
            part.copy_(on_device)

    def all_reduce(self, value: Tensor) -> float:
        if self.world_size > 1:
            distributed.all_reduce(value := value.clone())
        return value.item()

    @contextmanager
    def main_process_first(self) -> Iterator[None]:
        """The others wait for the first process, and then find its results in the cache."""
        if self.rank:
            self.broadcast_int(0)
        yield
        if not self.rank:
            self.broadcast_int(0)


@contextmanager
def process_group(device_name: str) -> Iterator[Distributed]:
    """NCCL with a GPU for each process, or Gloo on CPUs."""
    world_size = int(os.environ.get("WORLD_SIZE", 1))
    if world_size == 1:
        yield Distributed(choose_device(device_name))
        return
    if device_name.lower() != "cpu" and torch.cuda.is_available():
        device_name = f"cuda:{os.environ['LOCAL_RANK']}"
    device = choose_device(device_name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # Labelling or scoring on the first process can take hours. A dead one is noticed at once.
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=timedelta(days=1))
    yield Distributed(device, distributed.get_rank(), world_size)
    # Not after a failure: NCCL would wait here for the others, which wait for this process.
    distributed.destroy_process_group()
