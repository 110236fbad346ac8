"""Running a recursion over sequences of any length: blocks, threads and the seams between them.

The boundaries at each seam are guessed from the data on either side, and the blocks run in
parallel. A guess is kept only if the neighbouring block arrives at it too; otherwise blocks are run
again in order. Nothing here depends on the number of threads, so no result does.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, reduce
from typing import Generic, TypeVar

from hmmseg._backend.protocol import (
    Block,
    Doubtful,
    Outcome,
    Recursion,
)
from hmmseg._backend.seams import Seams
from hmmseg._backend.tasks import Feed, Task
from hmmseg._backend.threads import map_in_threads, stop_if_abandoned

Value = TypeVar("Value")
Visit = Callable[[Block], tuple[Outcome, Value]]

BLOCK_BYTES = 8 << 20
_GOOD_STEPS = 16384  # up to eight times BLOCK_BYTES is spent to give the lanes this many steps
_REACHES_PER_BLOCK = 64
_MOST_STEPS = 1 << 20
_MOST_MOVES = 1 << 32  # per block, so that threads can share even a short sequence
_KEPT_BYTES = 32 << 20  # for the values of blocks that a repair may yet replace


def block_edges(length: int, n_slots: int, step_bytes: int, good_steps: int = 0) -> list[int]:
    """Cut `length` positions into blocks of about equal size."""
    steps = BLOCK_BYTES // step_bytes
    steps = max(steps, min(8 * steps, max(good_steps, _GOOD_STEPS)))
    steps = min(steps, _MOST_STEPS, _MOST_MOVES // n_slots)
    if length <= steps:
        return [0, length]
    # An even number of blocks leaves nothing idle, if each fills the lanes with whole cache lines.
    n_blocks = 2 * -(-length // (2 * max(steps, 1)))
    unit = 128 if steps >= _GOOD_STEPS else 16
    return [*range(0, length, unit * -(-length // (unit * n_blocks))), length]


def sweep(
    recursion: Recursion,
    feed: Feed,
    task: Task,
    visit: Visit[Value],
    *,
    merge: Callable[[Value, Value], Value] | None = None,
    value_bytes: int = 0,
    allow_impossible: bool = False,
) -> list[Value]:
    """Visit each block with its true boundaries, and return the blocks' values in order.

    `visit` runs the recursion on a block. It may be called for one block more than once, and the
    last call stands. With `merge`, neighbouring values of `value_bytes` may come back merged.
    """
    stop_if_abandoned()
    if not feed.length:
        return []
    n_states, rim = recursion.n_states, getattr(feed, "rim", None)
    if (shortcut := task.shortcut) and recursion.may_underflow and not rim:
        with suppress(Doubtful):
            return sweep(recursion, feed, shortcut, visit, merge=merge, value_bytes=value_bytes)
    cut = partial(
        block_edges, feed.length, recursion.n_slots, feed.step_bytes + task.tape_bytes * n_states
    )
    edges = cut()
    if rim or len(edges) > 2:
        seams = Seams(recursion, feed, task, edges, allow_impossible, rim)
        # Each lane of a block starts by forgetting a guess, so a slow chain needs longer blocks.
        if len(edges) > 3 and _REACHES_PER_BLOCK * seams.reach > edges[1]:
            longer = cut(min(_REACHES_PER_BLOCK * seams.reach, feed.length - 1))
            if len(longer) < len(edges):
                seams = Seams(recursion, feed, task, longer, allow_impossible, rim)
        values = Sweep(seams, visit, merge, value_bytes).run()
        if rim:
            rim.next_enter = seams.outcome(-1).next_enter
            rim.previous_leave = seams.outcome(0).previous_leave
        return values
    source = feed.source(0, feed.length)
    outcome, value = visit(Block(0, feed.length, source, feed.stops, None, None, task.route))
    if outcome.impossible_at >= 0 and not allow_impossible:
        feed.refuse(outcome.impossible_at)
    return [value]


class Sweep(Generic[Value]):
    """The visits to all blocks, and their values."""

    def __init__(
        self,
        seams: Seams,
        visit: Visit[Value],
        merge: Callable[[Value, Value], Value] | None = None,
        value_bytes: int = 0,
    ) -> None:
        self._seams, self._visit, self._merge = seams, visit, merge
        # Blocks are taken in groups that keep one value, where one each would be too many.
        self._group_size = 1 + seams.n_blocks * value_bytes // _KEPT_BYTES
        self._values: dict[int, Value] = {}

    def run(self) -> list[Value]:
        groups = range(0, self._seams.n_blocks, self._group_size)
        ready = [first for first in groups if all(map(self._seams.is_ready, self._group(first)))]
        map_in_threads(self._run_group, ready[::2] + ready[1::2])  # neighbours share a guess
        self.repair()
        return [self._values[first] for first in groups]

    def repair(self, changed: Iterable[int] = ()) -> None:
        stale = self._seams.repair(self._rerun, changed)
        if self._group_size > 1:
            map_in_threads(self._run_group, list({i - i % self._group_size for i in stale}))

    def _group(self, first: int) -> range:
        return range(first, min(first + self._group_size, self._seams.n_blocks))

    def _run_block(self, index: int) -> Value:
        stop_if_abandoned()
        self._seams.outcomes[index], value = self._visit(self._seams.block(index))
        return value

    def _run_group(self, first: int) -> None:
        values = map(self._run_block, self._group(first))
        self._values[first] = reduce(self._merge, values) if self._merge else next(values)

    def _rerun(self, index: int) -> Outcome:
        outcome, value = self._visit(self._seams.block(index))
        if self._group_size == 1:
            self._values[index] = value
        return outcome
