"""Finding the barriers in a sequence, and cutting it at them.

Take any best path. A window is a strong barrier at u exactly when three things hold: every best
path through the window, however it enters and leaves, touches that one; u is a strong node by the
window's end; and, with time reversed, u is a strong node by its start. Each is found in one pass.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.config import current_backend
from hmmseg._backend.driver import sweep
from hmmseg._backend.fallback.source import scores_of
from hmmseg._backend.pattern import dense_pattern
from hmmseg._backend.protocol import SCORES, Block, MaxPlus, Outcome, Source, on_grid
from hmmseg._backend.tasks import BEST_PATH
from hmmseg._checks import as_count
from hmmseg._types import Array, Floats, Ints, States
from hmmseg.decoding.segments import by_sequence
from hmmseg.evidence import Evidence, observe, one_sequence
from hmmseg.infinite.margins import MOST_STATES, entries_of, levelled
from hmmseg.infinite.nodes import list_nodes
from hmmseg.model import Model

_CHUNK_SIZE = 1 << 18
_MOST_SUMS = 1 << 32  # in one call of the kernel, so that an interrupt is soon heard
_MOST_NUMBERS = 1024 * (MOST_STATES + 1) * MOST_STATES  # in the spans of one window
_NEVER = 1 << 62


@dataclass(frozen=True, eq=False)
class Barriers:
    """Strong barriers, as arrays: ``x[start:stop]`` makes `position` a node of `state`."""

    start: Ints
    stop: Ints
    position: Ints
    state: States
    sequence: Ints

    def __len__(self) -> int:
        return len(self.position)


class Piece(NamedTuple):
    """``model.decode(x[start:stop], end=end)`` is the Viterbi path of x between those positions."""

    start: int
    stop: int
    model: Any
    end: int | None


def find_barriers(
    model: Model, x: Any, max_length: int = 1024, *, lengths: ArrayLike | None = None
) -> Any:
    """Return `Barriers`: for each position that has one, the shortest of at most `max_length`.

    They hold for any earlier scores, and may overlap. The cost is O(n K^3), whatever `max_length`.
    """
    entries, evidence = entries_of(model), observe(model, x, lengths)
    max_length, ends = as_count(max_length, "max_length", 1), evidence.sequences.ends.tolist()
    if min(max_length, evidence.sequences.lengths().max()) > _longest(entries):
        raise ValueError(
            f"max_length is {max_length}, which needs too much memory with {model.n_states} "
            f"states; give at most {_longest(entries)}"
        )
    parts = [
        _Scan(evidence, entries, start, stop, entries[-1]).barriers(max_length)
        for start, stop in zip([0, *ends], ends, strict=False)
    ]
    if len(parts) == 1:
        found = Barriers(*parts[0], np.zeros(len(parts[0][0]), np.int64))
    else:
        columns: list[Any] = [np.concatenate(column) for column in zip(*parts, strict=True)]
        columns.append(np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts]))
        found = Barriers(*columns)
    return by_sequence(found, evidence.sequences, "start", "stop", "position")


def cut_at_barriers(
    model: Model, x: Any, spacing: int = 1 << 16, max_length: int = 4096
) -> list[Piece]:
    """Cut one sequence into pieces that decode independently and join into its Viterbi path.

    Each piece but the last ends at the first barrier found from `spacing` positions into it. Only
    the data near the cuts are read.
    """
    entries, evidence = entries_of(model), one_sequence(model, x)
    spacing, max_length = as_count(spacing, "spacing", 1), as_count(max_length, "max_length", 1)
    max_length = min(max_length, _longest(entries))
    pieces, start, opening, at, width = [], 0, model, spacing - 1, 64
    # A barrier binds the path only if another observation follows it.
    while at < (last := evidence.length - 1):
        low, high = max(at - width, 0), min(at + 2 * width, last)
        _, _, positions, states = _Scan(evidence, entries, low, high, entries.max(axis=0)).barriers(
            max_length
        )
        if (first := positions.searchsorted(at)) < len(positions):
            pieces.append(Piece(start, int(positions[first]) + 1, opening, int(states[first])))
            start, opening = pieces[-1].stop, model.replace(start=_row(model, int(states[first])))
            at = start + spacing - 1
        elif width < max_length:
            width *= 2
        else:
            at += width
    return [*pieces, Piece(start, evidence.length, opening, None)]


def settled_path(model: Model, window: Any) -> States:
    """Return the states that no data before or after a window could change, and -1 elsewhere."""
    entries, evidence = entries_of(model), one_sequence(model, window)
    scan = _Scan(evidence, entries, 0, evidence.length, entries.max(axis=0))
    positions, path = scan.barriers(_longest(entries))[2], np.full(evidence.length, -1, np.int32)
    if len(positions):
        path[positions[0] : positions[-1] + 1] = scan.path[positions[0] : positions[-1] + 1]
    return path


def _longest(entries: Floats) -> int:
    return _MOST_NUMBERS // entries.size


def _row(model: Model, state: int) -> Floats:
    return model._chain.propagate(np.eye(1, model.n_states, state)[0], 0)


class _Scan:
    """A stretch of one sequence, with positions counted from its start until they are returned."""

    def __init__(self, evidence: Evidence, entries: Floats, start: int, stop: int, enter: Floats):
        self._evidence, self._entries, self._offset = evidence, entries, start
        self.length, self.stops = stop - start, np.array([stop - start])
        self.step_bytes, self._enter = evidence.step_bytes, on_grid(enter)
        self._forward = _recursion(self._enter, entries[:-1])
        self.path = np.empty(self.length, np.int32)
        # Nodes speak of paths that make one more move, so the best path here must make it too.
        self._last_move = on_grid(entries[:-1].max(axis=1))

        def visit(block: Block) -> tuple[Outcome, None]:
            return self._forward.forward_backward(block, self.path[block.start : block.stop]), None

        sweep(self._forward, self, BEST_PATH, visit)

    def source(self, start: int, stop: int) -> Source:
        source = self._observed(start, stop)
        if stop < self.length:
            return source
        scores = np.array(scores_of(source), order="C")
        scores[-1] = levelled(scores[-1]) + self._last_move
        return Source(SCORES, scores)

    def _observed(self, start: int, stop: int) -> Source:
        return self._evidence.source(self._offset + start, self._offset + stop)

    def refuse(self, position: int) -> NoReturn:
        self._evidence.refuse(self._offset + position)

    def barriers(self, max_length: int) -> tuple[Ints, Ints, Ints, States]:
        max_length = min(max_length, self.length)
        later = self._strong_orders(self._forward, self._enter, self._observed, max_length)
        earlier, touching = self._reversed_orders(max_length), self._touching_stops(max_length)
        found, states = np.empty((3, self.length), np.int64), np.empty(self.length, np.int32)
        count, step = 0, max(_CHUNK_SIZE, max_length)
        for first in range(0, self.length, step):
            own, low = slice(first, first + step), max(first - max_length, 0)
            at = first + np.flatnonzero((earlier[own] >= 0) & (later[own] >= 0))
            near = touching[low : own.stop + max_length] - low
            starts, stops = _shortest(near, at - earlier[at] - low, at + later[at] + 1 - low)
            fits = stops - starts <= max_length
            added = slice(count, count := count + int(fits.sum()))
            found[:, added] = np.array([starts + low, stops + low, at])[:, fits] + self._offset
            states[added] = self.path[at[fits]]
        return found[0, :count], found[1, :count], found[2, :count], states[:count]

    def _strong_orders(
        self,
        recursion: MaxPlus,
        enter: Floats,
        source: Callable[[int, int], Source],
        max_length: int,
    ) -> Array:
        orders = np.full(self.length, -1)
        for found in list_nodes(
            recursion, enter, source, 0, self.length, max_length - 1, self.refuse
        ):
            orders[found.positions] = found.strong_orders
        return orders

    def _reversed_orders(self, max_length: int) -> Array:
        """Going back, an extra state that emits nothing stands for the start of the data."""
        n, entries = self.length, self._entries
        moves = np.vstack(
            [entries.T, np.where(np.arange(len(entries)) == len(entries) - 1, 0, -np.inf)]
        )
        enter = np.append(self._last_move, -np.inf)

        def source(start: int, stop: int) -> Source:
            scores = np.full((stop - start, len(entries)), -np.inf)
            scores[:, :-1] = scores_of(self._observed(n - stop, n - start))[::-1]
            return Source(SCORES, scores)

        return self._strong_orders(_recursion(enter, moves), enter, source, max_length)[::-1]

    def _touching_stops(self, max_length: int) -> Array:
        n_states, stops = len(self._entries) - 1, [np.zeros(0, np.int64)]
        step = min(max(_CHUNK_SIZE // n_states, 4 * max_length), _MOST_SUMS // n_states**3)
        for start in range(0, self.length, step):
            stop = min(start + step + max_length, self.length)
            scores, path = (
                np.ascontiguousarray(scores_of(self._observed(start, stop))),
                self.path[start:stop],
            )
            found = current_backend().scan(
                self._entries, scores, path, min(max_length, len(path)), min(step, len(path))
            )
            stops.append(np.where(found < 0, _NEVER, found + start))
        return np.concatenate(stops)


def _recursion(enter: Floats, moves: Floats) -> MaxPlus:
    return current_backend().max_plus(enter, dense_pattern(len(moves)), on_grid(moves).ravel())


def _shortest(
    least_stops: Array, latest_starts: Array, earliest_stops: Array
) -> tuple[Array, Array]:
    """Return the shortest windows that cover each range, and stop late enough for their start."""
    least_stops = np.minimum.accumulate(least_stops[::-1])[::-1]
    # Up to here, a start needs no later stop than the range has anyway.
    starts = np.minimum(least_stops.searchsorted(earliest_stops, "right") - 1, latest_starts)
    sizes = np.where(starts < 0, _NEVER, earliest_stops - starts)
    # Among later starts the window is as short as it may be. Their best is found by doubling.
    rest = np.flatnonzero(starts < latest_starts)
    low, high = starts[rest] + 1, latest_starts[rest] + 1
    own, best, span = least_stops - np.arange(len(least_stops)), np.arange(len(least_stops)), 1
    while len(rest):
        is_last = high - low < 2 * span
        for first in (low[is_last], high[is_last] - span):
            is_better = own[first] < sizes[rest[is_last]]
            rows, first = rest[is_last][is_better], first[is_better]
            starts[rows], sizes[rows] = best[first], own[first]
        rest, low, high = rest[~is_last], low[~is_last], high[~is_last]
        best = np.where(own[span:] < own[:-span], best[span:], best[:-span])
        own, span = np.minimum(own[span:], own[:-span]), 2 * span
    return starts, starts + sizes
