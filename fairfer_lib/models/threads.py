"""Work done on other threads, and handed back in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, takewhile
from typing import Any, TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(
    pool: ThreadPoolExecutor, work: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Like ``pool.map``, but at most ``ahead`` items past the one in hand, so that results cannot pile up."""
    started: deque[Future[Result]] = deque()
    for item in items:
        started.append(pool.submit(work, item))
        if len(started) > ahead:
            yield started.popleft().result()
    while started:
        yield started.popleft().result()


def on_own_thread(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made on another thread while the caller works on the one before."""
    end: Any = object()
    with ThreadPoolExecutor(1) as pool:
        made = map_ahead(pool, lambda _: next(items, end), count(), ahead=1)
        yield from takewhile(lambda item: item is not end, made)


@contextmanager
def one_core_each() -> Iterator[ThreadPoolExecutor]:
    """As many threads as torch would use, in each of which torch uses only one."""
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield pool
    finally:
        try:
            pool.shutdown(cancel_futures=True)
        finally:  # Even on a second Ctrl-C: the workers' setting has also become that of every later thread.
            torch.set_num_threads(threads)
