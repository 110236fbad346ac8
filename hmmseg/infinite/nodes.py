"""Positions at which the best paths to all later states agree."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.protocol import FoundNodes, MaxPlus, Source
from hmmseg._checks import as_count
from hmmseg._types import Array, Floats, Ints, States
from hmmseg.decoding.request import Request
from hmmseg.decoding.segments import by_sequence
from hmmseg.decoding.trellis import prepared_trellis
from hmmseg.evidence import Evidence, observe
from hmmseg.model import Model, require_unchanging
from hmmseg.streams.chunks import open_block

_BLOCK_WORDS = 1 << 16
_MOST_STEPS = 1 << 22


@dataclass(frozen=True, eq=False)
class Nodes:
    """Nodes, as arrays with one entry for each. Where paths tie, a position may have several.

    Attributes
    ----------
    position, state : ndarray
    order : ndarray
        The fewest later observations after which a best path to every next state passes here.
    strong_order : ndarray
        The fewest after which all of them do, or -1 if that does not happen.
    sequence : ndarray
    """

    position: Ints
    state: States
    order: Ints
    strong_order: Ints
    sequence: Ints

    @property
    def strong(self) -> Array:
        """Whether each node is strong at its `order`."""
        return np.asarray(self.strong_order == self.order)

    def __len__(self) -> int:
        return len(self.position)


def find_nodes(
    model: Model, x: Any, max_order: int | None = None, *, lengths: ArrayLike | None = None
) -> Any:
    """Return the `Nodes` of order at most `max_order`. Scores within 1e-9 tie.

    A node binds the Viterbi path only once observation ``position + order + 1`` exists. Nodes
    with ``position + order == n - 1`` are listed too.
    """
    require_unchanging(model, "nodes need")
    evidence = observe(model, x, lengths)
    nodes = nodes_of(evidence, 2**62 if max_order is None else as_count(max_order, "max_order"))
    return by_sequence(nodes, evidence.sequences, "position")


def nodes_of(evidence: Evidence, limit: int) -> Nodes:
    trellis, recursion = prepared_trellis(Request(evidence), 1)
    ends, count = evidence.sequences.ends.tolist(), 0
    columns: list[Any] = [
        np.zeros(evidence.length, np.int32 if i == 1 else np.int64) for i in range(5)
    ]
    for sequence, (start, stop) in enumerate(zip([0, *ends], ends, strict=False)):
        for found in list_nodes(
            recursion, trellis.start, evidence.source, start, stop, limit, evidence.refuse
        ):
            added = slice(count, count := count + len(found.positions))
            if count > len(columns[0]):
                columns = [np.pad(column, (0, 2 * count - len(column))) for column in columns]
            for column, values in zip(columns, found[1:], strict=False):
                column[added] = values
            if sequence:
                columns[-1][added] = sequence
    return Nodes(*(column[:count] for column in columns))


def list_nodes(
    recursion: MaxPlus,
    enter: Floats,
    source: Callable[[int, int], Source],
    start: int,
    stop: int,
    max_order: int,
    refuse: Callable[[int], NoReturn],
) -> Iterator[FoundNodes]:
    """Go through one sequence, keeping only the rows of positions that are not yet finished."""
    n_states, n_done = recursion.n_states, 0
    step = max(_BLOCK_WORDS // (n_states * -(-n_states // 64)), 256)
    waiting, seen = np.empty((0, n_states)), start
    while start < stop:
        if seen < stop and len(waiting) < step:
            size = step
        else:
            size = 0 if n_done else min(len(waiting), _MOST_STEPS)
        if size := min(size, stop - seen):
            rows = np.empty((len(waiting) + size, n_states))
            rows[: len(waiting)] = waiting
            block = open_block(source(seen, seen + size), enter)
            outcome = recursion.forward_backward(block, None, rows[len(waiting) :])
            if outcome.impossible_at >= 0:
                refuse(seen + outcome.impossible_at)
            waiting, enter, seen = rows, outcome.next_enter, seen + size
        found = recursion.find_nodes(waiting, max_order, seen == stop)
        found.positions[:] += start
        yield found
        n_done = found.n_done
        waiting, start = waiting[n_done:], start + n_done
