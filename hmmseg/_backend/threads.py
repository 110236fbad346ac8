"""Spreading calls over threads."""

from collections import deque
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import TypeVar

from hmmseg._backend.config import config, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], is_worthwhile: bool = True
) -> list[Result]:
    """Return the results in order. The calls see the caller's settings, but for one thread each."""
    n_threads = min(thread_count(), len(items)) if is_worthwhile else 1
    if n_threads <= 1:
        return [function(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    waiting, results = deque(range(len(items))), {}

    def work() -> None:
        try:
            while (index := _next_of(waiting)) is not None:
                results[index] = function(items[index])
        finally:
            waiting.clear()  # after an error or an interrupt, the others stop too

    # A pool that outlived the call would hang in a forked child.
    with config(threads=1), ThreadPoolExecutor(n_threads - 1, "hmmseg") as pool:
        helpers = [pool.submit(copy_context().run, work) for _ in range(n_threads - 1)]
        work()
        for helper in helpers:
            helper.result()
    return [results[index] for index in range(len(items))]


def _next_of(waiting: deque[int]) -> int | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
