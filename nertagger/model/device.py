"""Choosing a device, setting torch up for it, and sending arrays to it."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nertagger.errors import UserError, quote

log = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    """Return the device of that name. `auto` is a GPU that works, or else the CPU."""
    name = name.lower()
    match = re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,3}))?", name)
    if not match:
        raise UserError(f"device cannot be {quote(name)}. Choose auto, cpu, cuda or cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        why = "finds no GPU" if torch.version.cuda else "was built without CUDA"
        raise UserError(f"device {name} is not available: this PyTorch {why}. Choose cpu or auto.")
    count = torch.cuda.device_count()
    if match[1] and int(match[1]) >= count:
        raise UserError(f"device {name} is not available: the last GPU is cuda:{count - 1}.")
    try:
        device = torch.device("cuda", int(match[1] or torch.cuda.current_device()))
        _smoke_test(device)
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        problem = (
            f"cannot compute on the GPU ({reason}). An older card needs an older build of torch."
        )
        if name != "auto":
            raise UserError(f"device {name}: this PyTorch {problem}") from None
        log.warning(f"The CPU is used, as this PyTorch {problem}")
        return torch.device("cpu")
    return device


def _smoke_test(device: torch.device) -> None:
    """Raise if the GPU cannot compute. torch calls it available even without kernels for it."""
    square = torch.ones(2, 2, device=device)
    (square @ square).sum().item()


def has_bf16(device: torch.device) -> bool:
    """Return whether bf16 is faster than fp32 here. Where it is only emulated, it is slower."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # ATEN_CPU_CAPABILITY can keep torch from using what the processor has.
    uses_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return uses_avx512 and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def torch_settings(threads: int) -> Iterator[None]:
    """Run the block with this many threads and without TF32, then restore the settings."""
    cudnn: Any = torch.backends.cudnn.rnn
    previous_threads = torch.get_num_threads()
    previous_precision = cudnn.fp32_precision
    cudnn.fp32_precision = "ieee"  # By default, its cells round their inputs to TF32.
    if threads != previous_threads:
        torch.set_num_threads(threads)
    try:
        yield
    finally:
        cudnn.fp32_precision = previous_precision
        if threads != previous_threads:
            torch.set_num_threads(previous_threads)


def send(array: np.ndarray, beside: Tensor) -> Tensor:
    """Return the array on the device of `beside`. A copy to a GPU does not block."""
    tensor = torch.from_numpy(array)
    return tensor if beside.is_cpu else tensor.pin_memory().to(beside.device, non_blocking=True)
