"""The posterior of recent positions under every possible future.

Whatever follows, the final posterior is a mixture of those that are given each next state.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from hmmseg._backend.driver import block_edges
from hmmseg._backend.protocol import (
    SCORES,
    Block,
    Logs,
    Outcome,
    Recursion,
    Source,
    SumProduct,
    finite,
)
from hmmseg._types import Array, Floats
from hmmseg.streams.chunks import open_block

SETTLED = 1e-11  # a distance that is no more than rounding error
_FIRST_TAIL = 256
_ALWAYS_TRIED = 4096  # a longer undecided stretch is looked at again only once it has grown by 1/8
_MOST_ROWS = 1 << 24


class Outlook(NamedTuple):
    """By undecided position. `posterior` takes no future; the rest are the worst over all."""

    posterior: Floats
    distance: Floats  # in total variation, or else in the log of any state's probability
    margin: Floats  # by which the best choice beats the others


class Futures:
    """The scores of the undecided positions, and the boundary before them."""

    def __init__(self, log_start: Floats) -> None:
        self._enter = self.next_enter = log_start
        self._parts: list[Floats] = []
        self._length = self._tried_at = 0

    def __len__(self) -> int:
        return self._length

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _parts=self._parts.copy())
        return twin

    def add(self, recursion: SumProduct, scores: Floats) -> None:
        """Add rows that are known to be possible."""
        if self._length + len(scores) > _MOST_ROWS:
            raise MemoryError(f"over {_MOST_ROWS} positions are undecided; give max_delay or lag")
        self.next_enter = _enter_after(recursion, scores, self.next_enter)
        self._parts.append(scores)
        self._length += len(scores)

    def is_due(self) -> bool:
        return self._length <= _ALWAYS_TRIED or 8 * self._length >= 9 * self._tried_at

    def outlook(
        self,
        recursion: SumProduct,
        is_end: bool,
        in_logs: bool = False,
        merits: Callable[[Floats], Floats] | None = None,
    ) -> Outlook:
        """`merits` turns probabilities into the worth of each choice, for `margin`."""
        scores = self._joined()
        posterior, tail = _posterior(recursion, scores, self._enter, None), _FIRST_TAIL
        distance, margin = np.zeros(len(scores)), np.full(len(scores), np.inf)
        while not is_end:
            # Doubt never grows going back, so once it is negligible the rest needs no look.
            first = max(len(scores) - tail, 0)
            enter, probabilities = self._enter_at(recursion, first), posterior[first:]
            rows = np.arange(len(probabilities))
            estimate = _logs(recursion, scores[first:], enter, None).posterior if in_logs else None
            choices = None if merits is None else merits(probabilities).argmax(axis=1)
            for state in np.flatnonzero(self.next_enter > -np.inf):
                leave = np.where(np.arange(len(enter)) == state, 0, -np.inf)
                if estimate is None:
                    given = _posterior(recursion, scores[first:], enter, leave)
                    gaps = np.abs(given - probabilities).sum(axis=1) / 2
                else:
                    logs = _logs(recursion, scores[first:], enter, leave).posterior
                    given = np.exp(logs)
                    gaps = np.where(logs == estimate, 0, np.abs(logs - finite(estimate))).max(
                        axis=1
                    )
                np.maximum(distance[first:], gaps, out=distance[first:])
                if merits is not None:
                    worth = merits(given)
                    own, worth[rows, choices] = worth[rows, choices], -np.inf
                    np.minimum(margin[first:], own - worth.max(axis=1), out=margin[first:])
            if not first or distance[first] <= SETTLED:
                distance[:first] = distance[first]
                break
            tail *= 4
        self._tried_at = len(scores)
        return Outlook(posterior, distance, margin)

    def logs(self, recursion: SumProduct) -> Logs:
        return _logs(recursion, self._joined(), self._enter, None)

    def drop(self, recursion: SumProduct, count: int) -> None:
        if count:
            self._enter = self._enter_at(recursion, count)
            self._parts, self._length = [self._joined()[count:].copy()], self._length - count
            self._tried_at = self._length

    def _joined(self) -> Floats:
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts)]
        return self._parts[0]

    def _enter_at(self, recursion: SumProduct, row: int) -> Floats:
        return _enter_after(recursion, self._joined()[:row], self._enter)


def leading(holds: Array) -> int:
    """Count the entries before the first that is false."""
    return len(holds) if holds.all() else int(holds.argmin())


def spans_for(recursion: Recursion, length: int) -> list[slice]:
    """Cut rows of scores into blocks."""
    edges = block_edges(length, recursion.n_slots, 16 * recursion.n_states) if length else []
    return [slice(*pair) for pair in pairwise(edges)]


def _enter_after(recursion: SumProduct, scores: Floats, enter: Floats) -> Floats:
    for span in spans_for(recursion, len(scores)):
        enter = recursion.forward(open_block(Source(SCORES, scores[span]), enter)).next_enter
    return enter


def _smooth(
    recursion: SumProduct,
    scores: Floats,
    enter: Floats,
    leave: Floats | None,
    visit: Callable[[Block, slice], Outcome],
) -> None:
    """Visit the rows a block at a time, from the last, so that an interrupt is heard."""
    spans, enters = spans_for(recursion, len(scores)), [enter]
    for span in spans[:-1]:
        enters.append(_enter_after(recursion, scores[span], enters[-1]))
    for span in reversed(spans):
        block = open_block(Source(SCORES, scores[span]), enters.pop(), leave)
        leave = visit(block, span).previous_leave


def _posterior(
    recursion: SumProduct, scores: Floats, enter: Floats, leave: Floats | None
) -> Floats:
    table, run = np.empty(scores.shape), recursion.forward_backward
    _smooth(recursion, scores, enter, leave, lambda block, at: run(block, posterior=table[at]))
    return table


def _logs(recursion: SumProduct, scores: Floats, enter: Floats, leave: Floats | None) -> Logs:
    logs = Logs.empty(*scores.shape)

    def visit(block: Block, at: slice) -> Outcome:
        return recursion.forward_backward(block, logs=Logs(*(table[at] for table in logs)))

    _smooth(recursion, scores, enter, leave, visit)
    return logs
