"""What the readers take and return."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hmmseg._types import Array, Ints
from hmmseg.io._letters import alphabet_of
from hmmseg.sequences import Joined


class Options(NamedTuple):
    """Those of `read` that one file's reader needs."""

    columns: list[str] | None
    by: str | None
    position: str | None
    labels: str | None
    text: str | None
    dates: str | None
    sep: str | None
    decimal: str | None
    skip_rows: int | None
    encoding: str | None

    def refuse(self, kind: str, *allowed: str) -> None:
        for name, value in self._asdict().items():
            if value is not None and name not in (*allowed, "encoding"):
                flag = name.replace("_", "-")
                raise ValueError(f"--{flag} is for tables and this is {kind}; leave it out")


class Origin(NamedTuple):
    """A file, and the items that came from it."""

    path: str
    length: int
    unit: str  # "row" if items are rows, and otherwise what an item of a named sequence is
    rows: Array | None = None  # the data row of each item, if grouping changed their order


@dataclass(frozen=True, eq=False)
class Dataset(Joined):
    """Sequences laid end to end. Functions that take `x` take this in place of x and `lengths`.

    Attributes
    ----------
    values : ndarray
        Numbers of shape (n,) or (n, d), NaN where missing; or symbols, empty where missing.
    lengths : ndarray
    names : tuple of str
        Of the sequences.
    columns : tuple of str
        Of the values; empty for FASTA.
    positions : ndarray or None
        The text of the column `position_name`, for each item.
    intervals : ndarray or None
        (n, 2): the coordinates at which each item starts and stops.
    labels : ndarray or None
        For each item, an index into `label_names`, or -1. This is the form of ``revealed=``.
    notes : tuple of str
        What was read and assumed.
    """

    values: Array
    lengths: Ints
    names: tuple[str, ...]
    columns: tuple[str, ...] = ()
    positions: Array | None = None
    position_name: str | None = None
    intervals: Array | None = None
    labels: Array | None = None
    label_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    origins: tuple[Origin, ...] = ()
    letter_counts: dict[str, int] = field(default_factory=dict)  # of FASTA

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return "\n".join(self.notes) or f"Dataset({len(self)} items)"

    @property
    def offsets(self) -> Ints:
        return np.cumsum(self.lengths) - self.lengths

    def fit_options(self) -> dict[str, Any]:
        return alphabet_of(self.letter_counts, None) if self.letter_counts else {}

    def locate(self, index: int) -> str:
        """Say where item `index` of `values` came from, counting from 1."""
        ends = np.cumsum([origin.length for origin in self.origins])
        path, length, unit, rows = self.origins[file := int(ends.searchsorted(index, "right"))]
        if unit == "row":
            own = index - (ends[file] - length)
            return f"{path}: data row {(own if rows is None else rows[own]) + 1}"
        record = int(np.cumsum(self.lengths).searchsorted(index, "right"))
        return f"{path}: record {self.names[record]}, {unit} {index - self.offsets[record] + 1}"
