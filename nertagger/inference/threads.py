"""Working on a stream of items in several threads."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")


def side_by_side(work: Callable[[S], T], items: Iterator[S], threads: int) -> Iterator[T]:
    """`map(work, items)`, reading only a few items ahead. A single item starts no thread."""
    head = list(islice(items, 2))
    if threads == 1 or len(head) < 2:
        yield from map(work, chain(head, items))
        return
    waiting: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in chain(head, items):
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from map(Future.result, waiting)
