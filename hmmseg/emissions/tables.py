"""Scoring whole numbers by looking them up."""

import numpy as np

from hmmseg._backend.protocol import TABLE, Source, table_of
from hmmseg._types import Array, Floats

COUNT_LIMIT = 2.0**53  # from here on, float64 skips whole numbers
TABLE_SIZE = 1 << 16  # the most log densities in a table
ROW_TYPES = (np.int64, np.int32, np.uint8)  # those that kernels read as they are


class Table:
    """The log densities of some `values`, one row each. Any other row number is impossible."""

    def __init__(self, values: Floats, log_densities: Floats) -> None:
        self._values, self._parameters = values, table_of(log_densities)

    def source(self, rows: Array) -> Source:
        if rows.dtype.itemsize == 1 and rows.dtype.kind != "i":
            rows = np.ascontiguousarray(rows).view(np.uint8)
        else:
            rows = np.ascontiguousarray(rows, np.int32 if rows.dtype == np.int32 else np.int64)
        return Source(
            TABLE, rows if rows.flags.aligned else rows.copy(), self._parameters, self._values
        )


def values_then_missing(n_values: int) -> Floats:
    return np.append(np.arange(n_values, dtype=float), np.nan)


def is_count(x: Array, limit: float) -> Array:
    """Mark the whole numbers from 0 up to, but not including, `limit`."""
    return np.asarray((x >= 0) & (x < np.float64(limit)) & (x == np.floor(x)))


def rows_of_floats(x: Array, n_values: int) -> Array:
    """Return the rows of `values_then_missing`, and -1 for any other number."""
    x = x.astype(np.float64, copy=False)
    return np.where(is_count(x, n_values), x, np.where(np.isnan(x), n_values, -1))
