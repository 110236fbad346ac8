"""Times at which observations, states and the Viterbi path all start afresh."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from hmmseg._types import Array, Floats, Ints, States
from hmmseg.evidence import Evidence, one_sequence
from hmmseg.infinite.long_run import Decoded, LongRun
from hmmseg.infinite.nodes import nodes_of
from hmmseg.model import Model

_HIGHEST_ORDER = 4
_PILOT_LENGTH = 1 << 15
_LEAST_TELLING = 20
_LEAST_CYCLES = 32  # in a stretch; with fewer, those that its ends cut off would matter


@dataclass(frozen=True)
class Regeneration:
    """A strong node of `state` and at most `order`, where the hidden states are as given.

    Attributes
    ----------
    state, order : int
    hidden : tuple
        The hidden state at the node if the order is 0, and otherwise the next `order` of them.
    symbols : tuple
        The next `order` observations.
    """

    state: int
    order: int
    hidden: tuple[int, ...]
    symbols: tuple[float, ...]

    def times(self, model: Model, x: Any, states: ArrayLike) -> Ints:
        """Return the positions, in one sequence whose hidden states are known, that end a cycle."""
        evidence = one_sequence(model, x)
        return self._times(evidence, evidence.read_path(states, "states"))

    def _times(self, evidence: Evidence, truth: States) -> Ints:
        at, keys = _candidates(evidence, truth, self.order)
        return np.asarray(at[(keys == (self.state, *self.hidden, *self.symbols)).all(axis=1)])

    def _cycles(self, run: Decoded, values: Floats) -> tuple[Ints, Floats]:
        """Return the length of each complete cycle within the middles, and its sum of `values`."""
        times, lengths, sums = self._times(run.evidence, run.truth) + 1, [], []
        for middle in run.middles:
            own = times[slice(*times.searchsorted((middle.start, middle.stop)))]
            lengths.append(np.diff(own))
            sums.append(np.add.reduceat(values, own)[:-1] if len(own) else values[:0])
        return np.concatenate(lengths), np.concatenate(sums)


def find_regeneration(long_run: LongRun, length: int) -> Regeneration | None:
    """Choose the most frequent in a pilot run, if stretches of `length` would hold enough."""
    emissions = long_run.model.emissions
    if not long_run.is_viterbi:
        return None
    orders = range(_HIGHEST_ORDER + 1 if emissions.is_discrete and not emissions.n_columns else 1)

    def most_frequent(run: Decoded) -> tuple[float, Regeneration | None]:
        best: tuple[float, Regeneration | None] = 0, None
        for order in orders:
            if len(keys := _candidates(run.evidence, run.truth, order)[1]):
                key, count = _commonest(keys)
                hidden = tuple(map(int, key[1 : 1 + max(order, 1)]))
                found = Regeneration(int(key[0]), order, hidden, tuple(key[1 + len(hidden) :]))
                best = max(best, (count / len(run.x), found), key=lambda pair: pair[0])
            if best[0] > 0.01:
                break
        return best

    [(rate, found)] = long_run.stretches(
        1, min(_PILOT_LENGTH, long_run.longest_stretch), most_frequent
    )
    return found if rate * length >= _LEAST_CYCLES else None


def are_telling(lengths: Array, sums: Floats, length: int, total: int) -> bool:
    """Tell whether the cycles in stretches of `length` show the variance of `total` positions.

    They do not if the long ones were cut off by the ends, or if a few make all the variance.
    """
    if lengths.sum() < 0.9 * total or _LEAST_CYCLES * lengths.max() > 2 * length:
        return False
    squares = (sums - lengths * (sums.sum() / lengths.sum())) ** 2
    return bool(squares.any() and squares.sum() ** 2 >= _LEAST_TELLING * (squares @ squares))


def stderr_of(lengths: Array, sums: Floats, n: int) -> float:
    """Return that of a mean over `n` positions, given the sums over some independent cycles."""
    excess = sums - lengths * (sums.sum() / lengths.sum())
    return float(np.sqrt(excess.var(ddof=1) / lengths.mean() / n))


def _commonest(keys: Floats) -> tuple[list[float], int]:
    numbers = np.zeros(len(keys), np.int64)
    for column in keys.T:
        numbers = np.unique(numbers * (column.max() + 1) + column, return_inverse=True)[1]
    counts = np.bincount(numbers)
    return keys[np.argmax(numbers == counts.argmax())].tolist(), int(counts.max())


def _candidates(evidence: Evidence, truth: States, order: int) -> tuple[Ints, Floats]:
    """Return the strong nodes, and for each its state, hidden states and symbols."""
    nodes = nodes_of(evidence, order)
    is_kept = (nodes.strong_order >= 0) & (nodes.position + order < evidence.length)
    at, columns = nodes.position[is_kept], [nodes.state[is_kept]]
    if not (order and len(at)):
        return at, np.column_stack([*columns, *[truth[at]] * max(2 * order, 1)])
    x = evidence.model.emissions.numbers(evidence.sequences.window(0, evidence.length))
    words = (sliding_window_view(row, order)[at + 1] for row in (truth, x))
    return at, np.column_stack([*columns, *words])
