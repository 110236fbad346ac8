"""Online max-plus: the best path to every state, kept only since they last merged."""

from typing import Any

import numpy as np

from hmmseg._backend.protocol import MaxPlus, Source
from hmmseg._types import Array, Floats, States
from hmmseg.streams.chunks import open_block

SHORT_CHUNK = 512
_LEAST_ROWS = 64


class Survivors:
    """Rows `first` to `stop` of a table are the undecided positions."""

    def __init__(self, start: Floats) -> None:
        self.enter, self.first, self.stop = start.copy(), 0, 0
        self.rows, self.counts = np.empty((0, len(start))), np.empty(0, np.int32)
        self._tail = SHORT_CHUNK  # rows of a long chunk in which its paths are expected to merge

    def __len__(self) -> int:
        return self.stop - self.first

    def __getstate__(self) -> dict[str, Any]:
        kept = slice(self.first, self.stop)
        arrays: dict[str, Array] = {
            "enter": self.enter,
            "rows": self.rows[kept],
            "counts": self.counts[kept],
        }
        return (
            vars(self)
            | {name: a.copy() for name, a in arrays.items()}
            | {"first": 0, "stop": len(self)}
        )

    def add_short(self, recursion: MaxPlus, source: Source, length: int) -> States | None:
        """Return the states that become final; if no path is left, None, and nothing changes."""
        if self.stop + length > len(self.counts):
            self._make_room(length)
        final = recursion.advance(source, self.enter, self.rows, self.counts, self.first, self.stop)
        if final is not None:
            self.first += len(final)
            self.stop += length
        return final

    def add(self, recursion: MaxPlus, source: Source) -> States | None:
        """The same for a chunk of any length that fits a block."""
        length, n_states = len(source.data), len(self.enter)
        if length <= SHORT_CHUNK:
            return self.add_short(recursion, source, length)
        block = open_block(source, self.enter)
        path, rows = np.empty(length, np.int32), np.empty((length, n_states))
        for tail in dict.fromkeys([min(self._tail, length), length]):
            outcome = recursion.forward_backward(block, path, rows, tail)
            if outcome.impossible_at >= 0:
                return None
            n_merged = len(recursion.settle(rows[-tail:], np.zeros(tail, np.int32), -1))
            if n_merged:
                break
        n_final = length - tail + n_merged
        earlier = self._take(recursion, int(path[0])) if n_final else path[:0]
        self._tail = max(self._tail, 4 * (length - n_final))
        self._append(rows[n_final:])
        self.enter = outcome.next_enter
        if not n_final:
            return self._take(recursion, -1)
        return np.concatenate([earlier, path[:n_final]]) if len(earlier) else path[:n_final]

    def force(self, recursion: MaxPlus, count: int) -> States:
        """Give up the oldest rows, and return what the best path so far has there."""
        kept = slice(self.first, self.stop)
        best = recursion.settle(self.rows[kept], self.counts[kept], len(self.enter))
        self.first += count
        return best[:count]

    def _take(self, recursion: MaxPlus, following: int) -> States:
        kept = slice(self.first, self.stop)
        final = recursion.settle(self.rows[kept], self.counts[kept], following)
        self.first += len(final)
        return final

    def _append(self, rows: Floats) -> None:
        if self.stop + len(rows) > len(self.counts):
            self._make_room(len(rows))
        added = slice(self.stop, self.stop + len(rows))
        self.rows[added], self.counts[added], self.stop = rows, 0, added.stop

    def _make_room(self, extra: int) -> None:
        kept, capacity = slice(self.first, self.stop), max(2 * (len(self) + extra), _LEAST_ROWS)
        rows, counts = np.empty((capacity, len(self.enter))), np.empty(capacity, np.int32)
        rows[: len(self)], counts[: len(self)] = self.rows[kept], self.counts[kept]
        self.rows, self.counts, self.first, self.stop = rows, counts, 0, len(self)
