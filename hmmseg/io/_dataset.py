"""What the readers take and return."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hmmseg._types import Array, Ints
from hmmseg.about import About
from hmmseg.io._letters import alphabet_of
from hmmseg.io._text import STDIN
from hmmseg.sequences import Joined

Chunks = Iterator[tuple[str | None, Any]]  # the name of the sequence, if the chunk opens one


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
    no_header: bool | None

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
    transform: str | None = None
    notes: tuple[str, ...] = ()
    origins: tuple[Origin, ...] = ()
    letter_counts: dict[str, int] = field(default_factory=dict)  # of FASTA

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return "\n".join(self.notes) or f"Dataset({len(self)} items)"

    @property
    def offsets(self) -> Ints:
        """The index in `values` at which each sequence starts."""
        return np.cumsum(self.lengths) - self.lengths

    def fit_options(self) -> dict[str, Any]:
        return alphabet_of(self.letter_counts, None) if self.letter_counts else {}

    def values_for(self, model: Any) -> Array:
        about, symbols, values = model.about, getattr(model.emissions, "symbols", None), self.values
        if about.columns and about.transform != self.transform:
            raise ValueError(
                f"the model is of data with the transform {about.transform}, and these have "
                f"{self.transform}; read them alike, or give their values and lengths"
            )
        if symbols and values.dtype.kind not in "SU" and any(s[0].isdigit() for s in symbols):
            raise ValueError("the model's symbols look like numbers; read them with text='words'")
        wanted, own = (
            [name.casefold() for name in names or ()] for names in (about.columns, self.columns)
        )
        if wanted != own and sorted(wanted) == sorted(set(own)):
            return values[:, list(map(own.index, wanted))]
        if symbols and self.letter_counts:
            unknown = set(alphabet_of(self.letter_counts, model.emissions)["missing"])
            for letter in unknown.intersection(self.letter_counts) - set(
                model.emissions.missing or ()
            ):
                values = np.where(values == letter.encode(), b"", values)
        return values

    def described(self, model: Any, revealed: Any) -> Any:
        states = None
        if revealed is not None and revealed is self.labels:
            others = (f"other{k}" for k in range(len(self.label_names), model.n_states))
            states = (*self.label_names, *others)
        return model.replace(about=About(states, self.columns or None, self.transform))

    def require_intervals(self, purpose: str) -> None:
        """Refuse positions that are no coordinates, since row numbers would pass for them."""
        if self.positions is not None and self.intervals is None:
            at = next((i for i, text in enumerate(self.positions) if not text.isdecimal()), 0)
            raise ValueError(
                f"{self.locate(at)} has the position {self.positions[at]!r:.40}, and {purpose} "
                "needs whole numbers; correct it, or leave --position out to count rows"
            )

    def locate(self, index: int) -> str:
        """Say where item `index` of `values` came from, counting from 1."""
        ends = np.cumsum([origin.length for origin in self.origins])
        path, length, unit, rows = self.origins[file := int(ends.searchsorted(index, "right"))]
        path = "standard input" if path == STDIN else path
        if unit == "row":
            own = index - (ends[file] - length)
            return f"{path}: data row {(own if rows is None else rows[own]) + 1}"
        record = int(np.cumsum(self.lengths).searchsorted(index, "right"))
        return f"{path}: record {self.names[record]}, {unit} {index - self.offsets[record] + 1}"
