"""Choosing where a model runs."""

import re

import torch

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
