"""How many cores a process may use, and working on a stream of items in several threads."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from nertagger.errors import UserError

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")

S = TypeVar("S")
T = TypeVar("T")


def cores() -> int:
    """Return the least of the cores allowed, a container's quota, and OMP_NUM_THREADS."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [allowed or 1, *_quotas()]
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked):
        limits.append(int(asked))
    return min(limits)


def _quotas() -> Iterator[int]:
    """Yield, in cores, the quota of the process's control group and of each one above it."""
    lines = _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if not controllers:
            root = _CGROUPS
            names = ["cpu.max"]
        elif "cpu" in controllers.split(","):  # Version 1 of control groups.
            root = _CGROUPS / "cpu"
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        path = Path(group.lstrip("/"))
        for folder in (path, *path.parents):
            with suppress(OSError, ValueError):  # A group without a quota has no file, or "max".
                text = " ".join((root / folder / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)


def parallel_map(work: Callable[[S], T], items: Iterator[S], threads: int) -> Iterator[T]:
    """Yield `work(item)` for each item, in order, reading only a few items ahead.

    A single item starts no thread. If reading the items raises a `UserError`, the results of those
    before it still come first.
    """
    if threads == 1:
        yield from map(work, items)
        return
    first_two = []
    try:
        for item in islice(items, 2):
            first_two.append(item)
    except UserError:
        yield from map(work, first_two)
        raise
    if len(first_two) < 2:
        yield from map(work, first_two)
        return

    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for item in chain(first_two, items):
                pending.append(pool.submit(work, item))
                if len(pending) > 2 * threads:
                    # It stays queued until it has succeeded, so no result follows a failed one.
                    yield pending[0].result()
                    pending.popleft()
        except UserError:
            yield from map(Future.result, pending)
            raise
        yield from map(Future.result, pending)
