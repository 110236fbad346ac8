"""Spreading calls over threads, or over the user's executor."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from typing import Any, TypeVar

from hmmseg._backend.config import config, current_executor, portable_settings, thread_count
from hmmseg._extras import require_package

Item = TypeVar("Item")
Result = TypeVar("Result")

_failures: ContextVar[Sequence[BaseException]] = ContextVar("hmmseg failures", default=())


class _Abandoned(BaseException):
    pass


def stop_if_abandoned() -> None:
    """End this thread's work if an error or an interrupt has ended another's in the same call."""
    if _failures.get():
        raise _Abandoned


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], is_worthwhile: bool = True
) -> list[Result]:
    """Return the results in order. The calls see the caller's settings, but for one thread each."""
    n_threads = min(thread_count(), len(items)) if is_worthwhile else 1
    if n_threads <= 1:
        return [function(item) for item in items]
    from concurrent.futures import ThreadPoolExecutor

    waiting, results = deque(range(len(items))), {}
    failures: list[BaseException] = []

    def work() -> None:
        _failures.set(failures)
        try:
            while not failures and (index := _next_of(waiting)) is not None:
                results[index] = function(items[index])
        except BaseException as failure:
            failures.append(failure)

    # A pool that outlived the call would hang in a forked child.
    with config(threads=1), ThreadPoolExecutor(n_threads - 1, "hmmseg") as pool:
        try:
            with suppress(RuntimeError):  # if no more threads can start, those that did will do
                for _ in range(n_threads - 1):
                    pool.submit(copy_context().run, work)
            copy_context().run(work)
            pool.shutdown()
        except BaseException as interrupt:
            failures.append(interrupt)
    if failures:
        # An interrupt counts before an error, which a caller might catch and go on from.
        raise min(failures, key=lambda failure: isinstance(failure, Exception | _Abandoned))
    return [results[index] for index in range(len(items))]


def has_executor() -> bool:
    return current_executor() is not None


def map_in_executor(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The calls may be in other processes, so they must return all that they change."""
    from concurrent.futures import ThreadPoolExecutor

    executor, settings = current_executor(), portable_settings()
    if isinstance(executor, ThreadPoolExecutor):
        return list(executor.map(lambda item: _call(settings, function, item), items))
    require_package("cloudpickle", "an executor of processes", "dask")
    import cloudpickle

    parcels = [cloudpickle.dumps((settings, function, item)) for item in items]
    return list(map(cloudpickle.loads, executor.map(_call_packed, parcels)))


def _call(settings: dict[str, Any], function: Callable[[Item], Result], item: Item) -> Result:
    def call() -> Result:
        with config(**settings):
            return function(item)

    return Context().run(call)  # a forked worker must not inherit the executor


def _call_packed(parcel: bytes) -> bytes:
    import cloudpickle

    return bytes(cloudpickle.dumps(_call(*cloudpickle.loads(parcel))))


def _next_of(waiting: deque[int]) -> int | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
