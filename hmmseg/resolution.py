"""The least gap between two different values, which sets a scale in the data's own units."""

from functools import cached_property

import numpy as np

from hmmseg._types import Array, Floats
from hmmseg.sequences import Sequences

_SAMPLE_SIZE = 4096
_LARGEST = 1e150  # a value whose square is still finite


class Resolution:
    """Each figure has one entry for each column."""

    def __init__(self, sequences: Sequences) -> None:
        self._sequences = sequences
        self._parts: dict[tuple[int, int], Resolution] = {}

    def of_columns(self, columns: slice) -> "Resolution":
        if (key := (columns.start, columns.stop)) not in self._parts:
            self._parts[key] = Resolution(self._sequences.columns(columns))
        return self._parts[key]

    def least_variances(self, means: Floats, variances: Floats) -> Floats:
        """A narrower state has all but a millionth of its weight on one value, or is rounding."""
        gaps = self.upper_bound
        if np.count_nonzero(variances <= 1e-5 * gaps**2):  # only then is a full pass worth it
            gaps = self.least
        deviations = np.maximum(1e-3 * gaps, 8 * np.spacing(np.abs(means)))
        return np.asarray(np.maximum(deviations**2, 1e-290))

    @cached_property
    def upper_bound(self) -> Floats:
        """From an excerpt; infinite if that holds only one value."""
        excerpt = self._sequences.excerpt(_SAMPLE_SIZE)
        return _least_gaps(_ordered(excerpt.window(0, excerpt.length)))

    @property
    def least(self) -> Floats:
        """For a constant column it is the value's size."""
        gaps, size = self._survey
        return np.where(gaps < np.inf, gaps, np.where(size > 0, size, 1))

    @property
    def is_idle(self) -> Array:
        """Mark the columns that are constant, unless all are. No state is to blame for them."""
        is_constant = self._survey[0] == np.inf
        return np.asarray(is_constant & ~is_constant.all())

    @cached_property
    def _survey(self) -> tuple[Floats, Floats]:
        """Go through all the data for the least gaps, and the sizes of the lowest values."""
        gaps, lowest = self.upper_bound, []
        for _, window in self._sequences.windows():
            ordered = _ordered(window)
            gaps = np.minimum(gaps, _least_gaps(ordered))
            lowest.append(ordered[0].copy())
        ordered = _ordered(np.array(lowest))
        return np.minimum(gaps, _least_gaps(ordered)), np.abs(ordered[0])


def _ordered(x: Array) -> Floats:
    values = x.reshape(len(x), -1).astype(np.float64)
    return np.sort(np.where(np.abs(values) < _LARGEST, values, np.nan), axis=0)


def _least_gaps(ordered: Floats) -> Floats:
    gaps = np.diff(ordered, axis=0)
    return np.asarray(np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf))
