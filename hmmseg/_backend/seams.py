"""Guessing the boundaries between blocks, and verifying them."""

from collections.abc import Callable, Iterable

import numpy as np

from hmmseg._backend.protocol import (
    Block,
    Outcome,
    Recursion,
    agree,
)
from hmmseg._backend.tasks import Feed, Rim, Task
from hmmseg._backend.threads import map_in_threads
from hmmseg._types import Floats

_SEAMS_PER_PROBE = 4
_FEW_STATES = 64
_THREADED_MOVES = 1 << 20  # shorter kernel calls spend most of their time waiting for the GIL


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
        work = self.reach * (self.recursion.n_slots + 8 * self.recursion.n_states)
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
            if guess is None or self._agree(guess, truth):
                return False
        boundaries[seam] = truth
        return True

    def _agree(self, first: Floats, second: Floats) -> bool:
        """For a few states, plain floats settle most cases in a tenth of NumPy's time."""
        tolerance = self.task.tolerance
        if len(first) <= _FEW_STATES and all(
            abs(a - b) <= tolerance for a, b in zip(first.tolist(), second.tolist(), strict=True)
        ):
            return True
        return bool(agree(first, second, tolerance))

    def _survey(self, seams: list[int]) -> None:
        """A few seams show how far to look. If none does, the chain does not forget."""
        probes = seams[len(seams) // 2 :: -max(len(seams) // 2, _SEAMS_PER_PROBE)]
        reach = max(map(self._probe, probes), default=0)
        # Where sequences end, a chain forgets at once.
        is_slow = bool(probes) and not 0 < 4 * reach <= max(self.edges[1], 1024)
        self._forgets_slowly = is_slow and len(self.feed.stops) < 8 * self.n_blocks

        self.reach = reach * 3 // 2  # from how far away a guess is made
        self._unguessed = set(seams).difference(probes) if reach else set()

    def _guess(self, seam: int) -> None:
        """Two threads may do this at once, to the same effect."""
        if seam in self._unguessed:
            enter = self._enters[seam] = self._look_back(seam, self.reach)
            if self.task.backward:
                self._set_leave(seam, self._look_ahead(seam, enter, self.reach))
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
            if nearer is not None and self._agree(nearer, further):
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
