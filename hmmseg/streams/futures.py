"""The posterior of recent positions under every possible future.

Whatever follows, the final posterior is a mixture of those that are given each next state.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hmmseg._backend.protocol import SCORES, Logs, Source, SumProduct, finite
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

    def add(self, recursion: SumProduct, scores: Floats) -> None:
        """Add rows that are known to be possible."""
        if self._length + len(scores) > _MOST_ROWS:
            raise MemoryError(f"over {_MOST_ROWS} positions are undecided; give a greatest delay")
        self.next_enter = recursion.forward(
            open_block(Source(SCORES, scores), self.next_enter)
        ).next_enter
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
        if not row:
            return self._enter
        return recursion.forward(
            open_block(Source(SCORES, self._joined()[:row]), self._enter)
        ).next_enter


def leading(holds: Array) -> int:
    """Count the entries before the first that is false."""
    return len(holds) if holds.all() else int(holds.argmin())


def _posterior(
    recursion: SumProduct, scores: Floats, enter: Floats, leave: Floats | None
) -> Floats:
    table = np.empty(scores.shape)
    recursion.forward_backward(open_block(Source(SCORES, scores), enter, leave), posterior=table)
    return table


def _logs(recursion: SumProduct, scores: Floats, enter: Floats, leave: Floats | None) -> Logs:
    logs = Logs.empty(*scores.shape)
    recursion.forward_backward(open_block(Source(SCORES, scores), enter, leave), logs=logs)
    return logs
