"""Running a recursion over sequences of any length: blocks, threads and the seams between them.

The boundaries at each seam are guessed from the data on either side, and the blocks run in
parallel. A guess is kept only if the neighbouring block arrives at it too; otherwise blocks are run
again in order. Nothing here depends on the number of threads, so no result does.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Generic, NamedTuple, NoReturn, Protocol, TypeVar

import numpy as np

from hmmseg._backend.protocol import (
    EXACT,
    FLOORED,
    SCALED,
    Block,
    Doubtful,
    Outcome,
    Recursion,
    Source,
    agree,
)
from hmmseg._backend.threads import map_in_threads, stop_if_abandoned
from hmmseg._types import Floats, Ints

Value = TypeVar("Value")
Visit = Callable[[Block], tuple[Outcome, Value]]

BLOCK_BYTES = 8 << 20
_GOOD_STEPS = 16384  # up to eight times BLOCK_BYTES is spent to give the lanes this many steps
_MOST_STEPS = 1 << 20
_MOST_MOVES = 1 << 32  # per block, so that threads can share even a short sequence
_SEAMS_PER_PROBE = 4
_THREADED_MOVES = 1 << 20  # shorter kernel calls spend most of their time waiting for the GIL
_KEPT_BYTES = 32 << 20  # for the values of blocks that a repair may yet replace


class Feed(Protocol):
    """Sequences laid end to end, scored on demand."""

    length: int
    stops: Ints  # where sequences end: strictly rising, the last being `length`
    step_bytes: int  # the memory that `source` takes for each position

    def source(self, start: int, stop: int) -> Source: ...

    def refuse(self, position: int) -> NoReturn:
        """Raise the error for data that no path gets past."""


@dataclass
class Rim:
    """The boundaries of a feed that is part of a longer sequence, and what a sweep finds there.

    A feed has one as its attribute `rim`. If it goes on, its last stop lies past its length.
    """

    enter: Floats | None
    leave: Floats | None
    next_enter: Floats | None = None
    previous_leave: Floats | None = None


class Task(NamedTuple):
    backward: bool  # whether a block needs what follows it
    tape_bytes: int  # allowed for each position and state, which sets the size of blocks
    tolerance: float  # between two boundaries that count as the same
    route: int = EXACT
    shortcuts: tuple["Task", ...] = ()  # tried first on whole sequences, if weights may underflow


FORWARD = Task(False, 4, 1e-12)
SMOOTHING = Task(True, 16, 1e-12)
BEST_PATH = Task(True, 8, 0)
# For results in which a probability under 1e-120 may be 0.
PROBABILITIES = SMOOTHING._replace(shortcuts=(SMOOTHING._replace(route=FLOORED),))
VITERBI = BEST_PATH._replace(shortcuts=(BEST_PATH._replace(route=FLOORED),))
LIKELIHOOD = FORWARD._replace(shortcuts=(FORWARD._replace(route=SCALED), *PROBABILITIES.shortcuts))


def block_edges(length: int, n_slots: int, step_bytes: int) -> list[int]:
    """Cut `length` positions into blocks of about equal size."""
    steps = BLOCK_BYTES // step_bytes
    steps = min(max(steps, min(8 * steps, _GOOD_STEPS)), _MOST_STEPS, _MOST_MOVES // n_slots)
    if length <= steps:
        return [0, length]
    # An even number of blocks, each a whole number of vectors, leaves nothing idle.
    n_blocks = 2 * -(-length // (2 * max(steps, 1)))
    return [*range(0, length, 16 * -(-length // (16 * n_blocks))), length]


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
    for shortcut in task.shortcuts if recursion.may_underflow and not rim else ():
        with suppress(Doubtful):
            return sweep(recursion, feed, shortcut, visit, merge=merge, value_bytes=value_bytes)
    edges = block_edges(
        feed.length, recursion.n_slots, feed.step_bytes + task.tape_bytes * n_states
    )
    if rim or len(edges) > 2:
        seams = Seams(recursion, feed, task, edges, allow_impossible, rim)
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


class Seams:
    """The boundaries between blocks: guessed at first, and true after `repair`."""

    def __init__(
        self,
        recursion: Recursion,
        feed: Feed,
        task: Task,
        edges: list[int],
        allow_impossible: bool = False,
        rim: Rim | None = None,
    ) -> None:
        self.recursion, self.feed, self.task, self.edges = recursion, feed, task, edges
        self.n_blocks = len(edges) - 1
        self.outcomes: list[Outcome | None] = [None] * self.n_blocks
        self._allow_impossible = allow_impossible
        self._anything = np.zeros(recursion.n_states)
        self._longest_reach = max(edges[1] // 2, 2)
        self._first_reach = min(max(edges[1] // 512, 32), self._longest_reach // 2)
        # By position. Both are None where a sequence ends, and absent where nothing is known.
        self._enters: dict[int, Floats | None] = {}
        self._leaves: dict[int, Floats | None] = {}
        for edge in edges:
            if self._is_end(edge):
                self._enters[edge] = self._leaves[edge] = None
        if rim:
            self._enters |= {0: rim.enter, edges[-1]: None}
            self._leaves[edges[-1]] = rim.leave
        self._survey([edge for edge in edges if edge not in self._enters])

    def guess_all(self) -> None:
        work = self._reach * (self.recursion.n_slots + 8 * self.recursion.n_states)
        map_in_threads(self._guess, sorted(self._unguessed), is_worthwhile=work > _THREADED_MOVES)

    def is_ready(self, index: int) -> bool:
        """Tell whether a block has boundaries to run from."""
        start, stop = self.edges[index : index + 2]
        has_leave = not self.task.backward or stop in self._leaves or stop in self._unguessed
        return has_leave and (start in self._enters or start in self._unguessed)

    def block(self, index: int) -> Block:
        start, stop = self.edges[index : index + 2]
        # Guessing only now lets one thread do that while another runs a kernel.
        self._guess(start)
        self._guess(stop)
        enter, leave = self._enters[start], self._leaves.get(stop)
        return self._cut(start, stop, enter, leave, self._forgets_slowly)

    def rough_block(self, start: int, stop: int) -> Block:
        """Cut a block anywhere, with boundaries that will never be verified."""
        reach = 2 * self._first_reach
        enter = self._enters[start] if start in self._enters else self._look_back(start, reach)
        leave = self._leaves[stop] if stop in self._leaves else self._look_ahead(stop, None, reach)
        return self._cut(start, stop, enter, leave, self._forgets_slowly)

    def repair(self, run: Callable[[int], Outcome], changed: Iterable[int] = ()) -> set[int]:
        """Run the blocks whose boundaries were wrong or whose scores `changed`, and list them."""
        stale = set(changed) | {i for i, outcome in enumerate(self.outcomes) if outcome is None}
        half_done: set[int] = set()
        for i, start in enumerate(self.edges[:-1]):
            if i and self._correct(self._enters, start, self.outcome(i - 1).next_enter):
                stale.add(i)
            if i in stale and (not self.task.backward or self._is_end(self.edges[i + 1])):
                self.outcomes[i] = run(i)
            elif i in stale:
                self.outcomes[i] = self.recursion.forward(self.block(i))
                half_done.add(i)
            if self.outcome(i).impossible_at >= 0 and not self._allow_impossible:
                self.feed.refuse(start + self.outcome(i).impossible_at)
        for i in reversed(range(self.n_blocks if self.task.backward else 0)):
            if i + 1 < self.n_blocks:
                leave = self.outcome(i + 1).previous_leave
                assert leave is not None
                if self._correct(self._leaves, self.edges[i + 1], leave):
                    half_done.add(i)
            if i in half_done:
                self.outcomes[i] = run(i)
        return stale | half_done

    def outcome(self, index: int) -> Outcome:
        outcome = self.outcomes[index]
        assert outcome is not None
        return outcome

    def _correct(self, boundaries: dict[int, Floats | None], seam: int, truth: Floats) -> bool:
        """Put `truth` at a seam unless what is there will do, and tell whether it was put."""
        self._guess(seam)
        if seam in boundaries:
            guess = boundaries[seam]
            if guess is None or agree(guess, truth, self.task.tolerance):
                return False
        boundaries[seam] = truth
        return True

    def _survey(self, seams: list[int]) -> None:
        """A few seams show how far to look. If none does, the chain does not forget."""
        probes = seams[len(seams) // 2 :: -max(len(seams) // 2, _SEAMS_PER_PROBE)]
        reach = max(map(self._probe, probes), default=0)
        # Where sequences end, a chain forgets at once.
        is_slow = bool(probes) and not 0 < 4 * reach <= max(self.edges[1], 1024)
        self._forgets_slowly = is_slow and len(self.feed.stops) < 8 * self.n_blocks

        self._reach = reach * 3 // 2
        self._unguessed = set(seams).difference(probes) if reach else set()

    def _guess(self, seam: int) -> None:
        """Two threads may do this at once, to the same effect."""
        if seam in self._unguessed:
            enter = self._enters[seam] = self._look_back(seam, self._reach)
            if self.task.backward:
                self._set_leave(seam, self._look_ahead(seam, enter, self._reach))
            self._unguessed.discard(seam)

    def _probe(self, seam: int) -> int:
        """Guess at a seam, and return how far it was necessary to look; 0 if that was too far."""
        enter, back = self._converge(lambda reach: self._look_back(seam, reach))
        if enter is None:
            return 0
        self._enters[seam], self._first_reach = enter, back // 2
        if not self.task.backward:
            return back
        leave, ahead = self._converge(lambda reach: self._look_ahead(seam, enter, reach))
        self._set_leave(seam, leave)
        return max(back, ahead)

    def _set_leave(self, seam: int, leave: Floats | None) -> None:
        if leave is not None:
            self._leaves[seam] = leave

    def _converge(self, look: Callable[[int], Floats | None]) -> tuple[Floats | None, int]:
        """Look twice as far until that changes nothing."""
        reach, nearer = self._first_reach, None
        while reach <= self._longest_reach and (further := look(reach)) is not None:
            if nearer is not None and agree(nearer, further, self.task.tolerance):
                return further, reach
            reach, nearer = 2 * reach, further
        return None, 0

    def _look_back(self, position: int, reach: int) -> Floats:
        block = self._cut(max(position - reach, 0), position, self._anything, None)
        return self.recursion.forward(block).next_enter

    def _look_ahead(self, position: int, enter: Floats | None, reach: int) -> Floats | None:
        stop = min(position + reach, self.feed.length)
        block = self._cut(position, stop, self._anything if enter is None else enter, None)
        return self.recursion.forward_backward(block).previous_leave

    def _is_end(self, position: int) -> bool:
        stops = self.feed.stops
        return position == 0 or bool(stops[stops.searchsorted(position)] == position)

    def _cut(
        self,
        start: int,
        stop: int,
        enter: Floats | None,
        leave: Floats | None,
        is_serial: bool = True,
    ) -> Block:
        stops = self.feed.stops
        first, last = stops.searchsorted((start, stop), "right").tolist()
        if start == (stops[first - 1] if first else 0):
            enter = None if start else self._enters[0]
        source = self.feed.source(start, stop)
        return Block(
            start, stop, source, stops[first:last] - start, enter, leave, self.task.route, is_serial
        )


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
