"""Far values onto which a state would collapse.

The likelihood then has no maximum, and the other observations get one state too few.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._checks import as_whole_numbers
from hmmseg._types import Array, Ints
from hmmseg.decoding.decode import decode
from hmmseg.emissions.base import as_rows
from hmmseg.errors import ObservationError
from hmmseg.evidence import Evidence
from hmmseg.revealed import Pins
from hmmseg.sequences import Sequences
from hmmseg.training.result import FitResult

_TAIL = 0.05  # the share of the data at each end that may be outliers
_FAR = 2  # beyond the rest, in widths of the rest
_SAMPLE_SIZE = 1 << 14
_MOST_REFITS = 8


def as_positions(outliers: ArrayLike | None, length: int) -> Ints:
    given = as_whole_numbers(() if outliers is None else outliers, "outliers", 0, length - 1)
    if np.asarray(outliers).dtype.kind == "b":
        raise ValueError("outliers is a mask; give positions, as np.flatnonzero(mask) does")
    return np.unique(given).astype(np.int64)


def without(sequences: Sequences, positions: Ints) -> Sequences:
    """Make some observations missing."""
    if not len(positions):
        return sequences
    whole = sequences.window(0, sequences.length)
    mask = np.zeros(whole.shape, bool)
    mask[positions] = True
    rest = Sequences([np.ma.masked_array(whole, mask)], sequences.lengths(), False)
    rest.is_list = sequences.is_list
    return rest


def past_outliers(
    first: FitResult, refit: Callable[[Ints], FitResult], x: Sequences, pins: tuple[Pins, ...]
) -> FitResult:
    """Leave out the far values that take up a state, if the fit without them is sound."""
    result, outliers = first, np.zeros(0, np.int64)
    for _ in range(_MOST_REFITS):
        if result.model.emissions.is_discrete or not result.degenerate_states:
            break
        found = _far_values(result, Evidence(result.model, without(x, outliers), pins))
        outliers = np.union1d(outliers, found)
        if not len(found) or len(outliers) > _TAIL * first.n_observations:
            break
        result = refit(outliers)
    return first if result.degenerate_states else result


def example(x: Sequences, position: int) -> str:
    shown = f"is {x.window(position, position + 1).tolist()[0]!r:.60}"
    return str(x.error(ObservationError, position, shown))


def _far_values(result: FitResult, evidence: Evidence) -> Ints:
    def rows_of(window: Array) -> Array:
        return as_rows(result.model.emissions.numbers(window))

    excerpt = evidence.sequences.excerpt(_SAMPLE_SIZE)
    ordered = np.sort(rows_of(excerpt.window(0, excerpt.length)), axis=0)
    ranks = np.outer([_TAIL, 1 - _TAIL], (ordered == ordered).sum(axis=0) - 1).astype(np.intp)
    low, high = np.take_along_axis(ordered, ranks, 0)
    path, found = decode(evidence, "viterbi", None, None), []
    for start, window in evidence.sequences.windows():
        at = np.flatnonzero(np.isin(path[start : start + len(window)], result.degenerate_states))
        rows = rows_of(window[at])
        is_far = np.maximum(rows - high, low - rows) > _FAR * (high - low)
        found.append(start + at[is_far.any(axis=1)])
    return np.concatenate(found)
