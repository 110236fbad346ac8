"""Sources of scores that no emission family makes."""

import numpy as np

from hmmseg._backend.protocol import SCORES, TABLE, Indexed, Source, table_of
from hmmseg._types import Array, Floats


def blank(length: int, n_states: int) -> Source:
    """Return the source of observations that are all missing."""
    return Source(TABLE, np.zeros(length, np.uint8), table_of(np.zeros((1, n_states))))


def repeated(source: Source, state_of: Array) -> Source:
    """Return the source for new states, each of which scores like the old state `state_of` it."""
    if source.pins is not None:
        scores, index = source.pins
        source = source._replace(pins=Indexed(scores.take(state_of, axis=1), index))
    if source.kind == SCORES:
        return source._replace(data=source.data.take(state_of, axis=1))
    assert source.parameters is not None
    if source.kind != TABLE:
        return source._replace(parameters=source.parameters[state_of])
    return source._replace(parameters=table_of(source.parameters[:-1, state_of]))


def pinned(source: Source, positions: Array, scores: Floats, rows: Array) -> Source:
    """Add a row of `scores`, each entry 0 or -inf, at each of some different positions."""
    if not len(positions):
        return source
    if source.pins is None:
        old, index = np.zeros((1, scores.shape[1])), np.zeros(len(source.data), np.int32)
    else:
        old, index = source.pins.values, source.pins.rows.copy()
    if len(old) == 1 and len(scores) <= len(rows):
        added, index[positions] = scores + old, 1 + rows
    else:
        added = old[index[positions]] + scores[rows]
        index[positions] = len(old) + np.arange(len(rows))
    return source._replace(pins=Indexed(np.concatenate([old, added]), index))
