"""Choosing where a model runs."""

import re

import numpy as np
import torch
from torch import Tensor

from nertagger.errors import UserError, quote


def choose_device(name: str) -> torch.device:
    match = re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,3}))?", name := name.lower())
    if not match:
        raise UserError(f"device cannot be {quote(name)}. Choose auto, cpu, cuda or cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        why = "finds no GPU" if torch.version.cuda else "was built without CUDA"
        raise UserError(f"device {name} is not available: this PyTorch {why}. Choose cpu or auto.")
    index, count = int(match[1] or torch.cuda.current_device()), torch.cuda.device_count()
    if index >= count:
        raise UserError(f"device {name} is not available: the last GPU is cuda:{count - 1}.")
    return torch.device("cuda", index)


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 is faster than fp32 here. Where it is only emulated, it is slower."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


def send(array: np.ndarray, beside: Tensor) -> Tensor:
    """The array on that tensor's device. From pinned memory, a copy to a GPU waits for nothing."""
    tensor = torch.from_numpy(array)
    return tensor if beside.is_cpu else tensor.pin_memory().to(beside.device, non_blocking=True)
