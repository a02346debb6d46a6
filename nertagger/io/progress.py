"""Telling the user how long a slow stage has left."""

import logging
import sys
import time

from tqdm import tqdm

log = logging.getLogger(__name__)

# The rate is first trusted after this many seconds, and reported again this often.
_SETTLING, _BETWEEN_REPORTS = 5, 60


class Clock:
    """The first piece of work is not timed, since it also compiles and fills caches.

    Nor is the longest after it, in which other loops may be compiled.
    """

    def __init__(self, stage: str, total: int) -> None:
        self._stage, self._total, self._done = stage, total, 0
        self._first: tuple[float, int] | None = None
        self._reported: float | None = None
        self._latest = 0.0
        self._longest = (0.0, 0)  # Its seconds, and its work.

    def advance(self, work: int = 1) -> None:
        self._done, now = self._done + work, time.monotonic()
        if self._first:
            self._longest = max(self._longest, (now - self._latest, work))
        self._latest = now
        self._first = self._first or (now, self._done)
        due = self._reported + _BETWEEN_REPORTS if self._reported else self._first[0] + _SETTLING
        if now >= due and self._done < self._total:
            self.report()

    def report(self) -> None:
        self._reported = time.monotonic()
        share = self._done / self._total
        with tqdm.external_write_mode(sys.stderr):  # Or the line would run on from a progress bar.
            log.info(f"{self._stage}: {share:.0%} done, and about {duration(self.left())} left.")

    @property
    def has_reported(self) -> bool:
        return self._reported is not None

    def left(self) -> float:
        """In seconds."""
        started, untimed = self._first or (self._latest, 0)
        seconds = self._latest - started
        work = self._done - untimed
        if work > self._longest[1]:
            seconds -= self._longest[0]
            work -= self._longest[1]
        each = seconds / max(work, 1)
        return each * (self._total - self._done)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 3 * 3600 else f"{seconds / 3600:.1f} h"
