"""Spreading calls over threads."""

from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import TypeVar

from hmmseg._backend.config import config, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return the results in order. The calls see the caller's settings, but for one thread each."""
    n_threads = min(thread_count(), len(items))
    if n_threads <= 1:
        return [function(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    # A pool that outlived the call would hang in a forked child.
    pool = ThreadPoolExecutor(n_threads, "hmmseg")
    try:
        with config(threads=1):
            futures = [pool.submit(copy_context().run, function, item) for item in items]
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)
