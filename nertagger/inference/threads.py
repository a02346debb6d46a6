"""Working on a stream of items in several threads."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from nertagger.errors import UserError

S = TypeVar("S")
T = TypeVar("T")


def side_by_side(work: Callable[[S], T], items: Iterator[S], threads: int) -> Iterator[T]:
    """`map(work, items)`, reading only a few items ahead. A single item starts no thread."""
    head = list(islice(items, 2))
    if threads == 1 or len(head) < 2:
        return map(work, chain(head, items))
    return in_threads(work, chain(head, items), threads)


def in_threads(work: Callable[[S], T], items: Iterator[S], threads: int) -> Iterator[T]:
    """If the items end in a `UserError`, the results of those before it still come first."""
    waiting: deque[Future[T]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for item in items:
                waiting.append(pool.submit(work, item))
                if len(waiting) > 2 * threads:
                    yield waiting[0].result()
                    waiting.popleft()
        except UserError:
            yield from map(Future.result, waiting)
            raise
        yield from map(Future.result, waiting)
