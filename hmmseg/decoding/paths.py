"""Small facts about paths."""

import numpy as np

from hmmseg._types import Ints, States


def path_dtypes(n_states: int) -> tuple[type, ...]:
    """The types that can hold a path, smallest first."""
    return (np.int8, np.int32) if n_states <= 128 else (np.int32,)


def segment_edges(path: States, stops: Ints) -> Ints:
    """Return where each segment starts, and where the last one stops."""
    is_edge = np.ones(len(path) + 1, bool)
    np.not_equal(path[1:], path[:-1], out=is_edge[1:-1])
    is_edge[stops] = True
    return np.flatnonzero(is_edge)
