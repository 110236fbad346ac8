"""One sequence in chunks on Dask workers, joined by their boundary vectors.

As between blocks, each boundary is guessed from the data beside it, and kept only if the
neighbouring chunk arrives at it too.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import numpy as np

from hmmseg._backend.protocol import agree
from hmmseg._backend.tasks import Rim, Task
from hmmseg._types import Floats
from hmmseg.errors import ObservationError
from hmmseg.evidence import Evidence, observe
from hmmseg.model import Model

_LEAST_REACH, _SHARE_OF_CHUNK = 256, 64
_PARALLEL_REPAIRS = 2  # after so many, the chain is slow to forget, and chunks go one at a time


class Job(NamedTuple):
    task: Task
    work: Callable[[Evidence], Any]  # must make one sweep


class _Ending(NamedTuple):
    next_enter: Floats | None
    previous_leave: Floats | None
    error: ObservationError | None


def run_chunks(model: Model, chunks: list[tuple[Any, int]], job: Job) -> list[Any]:
    """Return each chunk's value as a delayed object, which the workers already hold."""
    if not (count := len(chunks)):
        return []
    shared, run = dask.delayed((model, job), traverse=False), dask.delayed(_run, nout=2)
    reach = max(max(length for _, length in chunks) // _SHARE_OF_CHUNK, _LEAST_REACH)
    tails = [dask.delayed(_guess_enter)(shared, chunk, reach) for chunk, _ in chunks[:-1]]
    heads = [
        dask.delayed(_guess_leave)(shared, chunk, reach, enter) if job.task.backward else None
        for (chunk, _), enter in zip(chunks[1:], tails, strict=True)
    ]
    entering, leaving = dask.compute(tails, heads)
    enters, leaves = [None, *entering], [*leaving, None]
    values: dict[int, Any] = {}
    endings: dict[int, _Ending] = {}

    def run_all(indices: list[int]) -> None:
        calls = [
            list(run(shared, chunks[i][0], enters[i], leaves[i], i + 1 < count)) for i in indices
        ]
        kept = dask.persist(*(part for call in calls for part in call))
        values.update(zip(indices, kept[::2], strict=True))
        endings.update(zip(indices, dask.compute(*kept[1::2]), strict=True))

    def repair(boundaries: list[Any], order: range, truth_of: Callable[[int], Any]) -> None:
        for attempt in range(count + _PARALLEL_REPAIRS):
            wrong = [
                i
                for i in order
                if (truth := truth_of(i)) is not None
                and not agree(boundaries[i], truth, job.task.tolerance)
            ]
            if not (wrong := wrong if attempt < _PARALLEL_REPAIRS else wrong[:1]):
                return
            for i in wrong:
                boundaries[i] = truth_of(i)
            run_all(wrong)

    run_all(list(range(count)))
    repair(enters, range(1, count), lambda i: endings[i - 1].next_enter)
    offset = 0
    for i, (_, length) in enumerate(chunks):
        if error := endings[i].error:
            at = offset + error.position
            raise type(error)(f"x[{at}]", error.problem, at, 0)
        offset += length
    if job.task.backward:
        repair(leaves, range(count - 2, -1, -1), lambda i: endings[i + 1].previous_leave)
    return [values[i] for i in range(count)]


def _run(
    shared: tuple[Model, Job], x: Any, enter: Floats | None, leave: Floats | None, goes_on: bool
) -> tuple[Any, _Ending]:
    model, job = shared
    evidence = observe(model, x, None)
    evidence.rim = rim = Rim(_aligned(enter), _aligned(leave))
    evidence.stops = evidence.stops + goes_on
    try:
        return job.work(evidence), _Ending(rim.next_enter, rim.previous_leave, None)
    except ObservationError as error:
        return None, _Ending(None, None, error)


def _aligned(boundary: Floats | None) -> Floats | None:
    """Dask leaves an array wherever it lay in a message."""
    return None if boundary is None else boundary.copy()


def _guess_enter(shared: tuple[Model, Job], x: Any, reach: int) -> Floats:
    """It allows every state that the truth does, so that no fault is found where there is none."""
    anything = np.zeros(shared[0].n_states)
    found = _run(shared, x[-reach:], anything, None, True)[1].next_enter
    return anything if found is None else found


def _guess_leave(shared: tuple[Model, Job], x: Any, reach: int, enter: Floats) -> Floats:
    found = _run(shared, x[:reach], enter, None, len(x) > reach)[1].previous_leave
    return np.zeros(len(enter)) if found is None else found
