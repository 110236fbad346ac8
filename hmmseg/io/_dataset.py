"""What the readers return."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Dataset:
    """The sequences of one file, end to end.

    Attributes:
        values: From a table, float64 of shape (n,) or (n, d), NaN where missing.
            From FASTA, upper-case letters of dtype "S1".
        lengths: The number of items in each sequence.
        names: The name of each sequence.
        columns: The names of the value columns; empty for FASTA.
        positions: The text of the position column, one per item.
        position_name: The name of the position column.
        notes: One-line statements of what was read and assumed.
        rows: The 0-based data row of each item, if grouping changed the file's order.
    """

    values: NDArray[Any]
    lengths: NDArray[np.int64]
    names: tuple[str, ...]
    columns: tuple[str, ...] = ()
    positions: NDArray[Any] | None = None
    position_name: str | None = None
    notes: tuple[str, ...] = ()
    rows: NDArray[np.intp] | None = None

    def locate(self, index: int) -> str:
        """Say where in the file item `index` of `values` came from, counting from 1."""
        if self.columns:
            return f"data row {(index if self.rows is None else self.rows[index]) + 1}"
        record = int(np.searchsorted(np.cumsum(self.lengths), index, side="right"))
        return f"record {self.names[record]}, base {index - self.lengths[:record].sum() + 1}"
