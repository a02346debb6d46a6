"""What this process may use of the machine, found without importing torch."""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path


def cores() -> int:
    """Those that the process is allowed to run on, and no more than OMP_NUM_THREADS asks for."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked):
        return min(allowed or 1, int(asked))
    return allowed or 1


def has_gpu() -> bool:
    """Whether torch can use one. It is asked only where a GPU's driver answers."""
    if "torch" not in sys.modules and not (_driver_has_a_device() and find_spec("torch")):
        return False
    import torch

    return torch.cuda.is_available()


def _driver_has_a_device() -> bool:
    if Path("/dev/kfd").exists():  # AMD's, which torch also calls cuda.
        return True
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return driver.cuInit(0) == 0  # It fails where no device is visible.
