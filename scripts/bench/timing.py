"""Timing on a noisy machine."""

import time
from collections.abc import Callable, Mapping
from statistics import median

import torch


def interleaved(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each job's median seconds. The jobs take turns, so that noise falls on all of them alike."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            seconds[name].append(time.perf_counter() - started)
    # The first round loads and compiles.
    return {name: median(times[1:]) for name, times in seconds.items()}
