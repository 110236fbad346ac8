"""The sufficient statistics of a given path."""

import numpy as np

from hmmseg._backend.fallback.source import statistics_of
from hmmseg._backend.pattern import Pattern
from hmmseg._backend.protocol import Block
from hmmseg._types import Floats, States


def tally(
    pattern: Pattern, block: Block, path: States, visits: Floats, moves: Floats, sums: Floats | None
) -> None:
    visits += np.bincount(path[:-1], minlength=pattern.n_states)
    at = np.delete(np.arange(len(path) - 1), block.stops - 1)
    numbers = np.arange(1.0, pattern.n_slots + 1)[None]
    slots = pattern.look_up(numbers, np.zeros_like(at), path[at], path[at + 1], 0)
    moves += np.bincount(slots.astype(np.intp), minlength=pattern.n_slots + 1)[1:]
    if sums is not None:
        sums += statistics_of(block.source, one_hot(path[:-1], pattern.n_states))


def one_hot(path: States, n_states: int) -> Floats:
    return np.equal(np.arange(n_states)[:, None], path).astype(float).T
