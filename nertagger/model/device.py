"""Choosing where a model runs."""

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
    match = re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,3}))?", name := name.lower())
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
        _try_out(device)
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        fault = (
            f"cannot compute on the GPU ({reason}). An older card needs an older build of torch."
        )
        if name != "auto":
            raise UserError(f"device {name}: this PyTorch {fault}") from None
        log.warning(f"The CPU is used, as this PyTorch {fault}")
        return torch.device("cpu")
    return device


def _try_out(device: torch.device) -> None:
    """torch calls a card available even if it was built without kernels for it."""
    square = torch.ones(2, 2, device=device)
    (square @ square).sum().item()


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 is faster than fp32 here. Where it is only emulated, it is slower."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # ATEN_CPU_CAPABILITY can keep torch from using what the processor has.
    uses_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return uses_avx512 and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def torch_settings(threads: int) -> Iterator[None]:
    """So many threads, and float32 that is float32. The caller's settings come back afterwards."""
    cudnn: Any = torch.backends.cudnn.rnn
    callers, precision = torch.get_num_threads(), cudnn.fp32_precision
    cudnn.fp32_precision = "ieee"  # By default, its cells round their inputs to TF32.
    if threads != callers:
        torch.set_num_threads(threads)
    try:
        yield
    finally:
        cudnn.fp32_precision = precision
        if threads != callers:
            torch.set_num_threads(callers)


def send(array: np.ndarray, beside: Tensor) -> Tensor:
    """The array on that tensor's device. From pinned memory, a copy to a GPU waits for nothing."""
    tensor = torch.from_numpy(array)
    return tensor if beside.is_cpu else tensor.pin_memory().to(beside.device, non_blocking=True)
