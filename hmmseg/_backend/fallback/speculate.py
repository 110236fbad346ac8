"""Running a recursion on many stretches at once, so that NumPy has vectors to work on."""

from collections.abc import Callable
from math import isqrt

import numpy as np

from hmmseg._backend.protocol import Block, agree, finite
from hmmseg._types import Array, Floats

_STEP_SIZE = 1 << 14  # the most numbers that one step handles


def scan(
    step: Callable[[Floats, Array], Floats],
    first: Floats,
    length: int,
    n_slots: int,
    tolerance: float,
) -> Floats:
    """Return `rows`, where rows[0] is `first` and rows[t + 1] is step(rows[t], t).

    Runners set out in step from evenly spaced guesses. Each overwrites the work of the one ahead
    until the two agree, so in the end every row follows from the one before it.
    """
    n_runners = max(1, min(isqrt(length), _STEP_SIZE // n_slots))
    at = np.arange(0, length, -(-length // n_runners))
    rows = np.full((length + 1, len(first)), np.nan)
    rows[at], rows[0] = 0, first
    while at.size:
        following = step(rows[at], at)
        at = at + 1
        unmet = ~agree(following, rows[at], tolerance)
        rows[at[unmet]] = following[unmet]
        at = at[unmet & (at < length)]
    return rows


def closing_positions(block: Block) -> Array:
    """Mark the positions that end a sequence."""
    closes = np.zeros(block.stop - block.start, bool)
    closes[block.stops - 1] = True
    return closes


def relative_scores(scores: Floats, log_weights: Floats) -> tuple[Floats, Floats]:
    """Take from each row the best score among states of positive weight, and return both."""
    best = np.where(log_weights > -np.inf, scores, -np.inf).max(axis=1)
    return np.minimum(scores - finite(best)[:, None], 0), best


def first_impossible(best: Floats) -> int:
    impossible = best == -np.inf
    return int(impossible.argmax()) if impossible.any() else -1
