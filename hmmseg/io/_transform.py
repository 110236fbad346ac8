"""Taking logs and differences of values, whole or as they arrive."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hmmseg._types import Array
from hmmseg.io._dataset import Chunks, Dataset


def transformed(data: Dataset, transform: str) -> Dataset:
    values = _apply(data.values, transform, data.locate)
    note = f"took the {transform} of each value"
    if transform != "log":
        values[data.offsets[data.lengths > 0]] = np.nan
        note += "; the first of each sequence, and any after a gap, is missing"
    return replace(data, values=values, transform=transform, notes=(*data.notes, note))


def transformed_chunks(chunks: Chunks, transform: str) -> Chunks:
    """The chunks are those of one sequence."""
    last: list[Array] = []  # the row before the chunk
    count = 0

    def locate(index: int) -> str:
        return f"standard input: observation {count - len(last) + index + 1}"

    for _, chunk in chunks:
        if len(chunk):
            rows = np.array([*last, *chunk])
            yield None, _apply(rows, transform, locate)[len(last) :]
            last, count = [rows[-1]], count + len(chunk)


def _apply(values: Array, transform: str, locate: Callable[[int], str]) -> Array:
    if values.dtype.kind in "SU":
        raise ValueError(
            f"--transform {transform} needs numbers, and these are symbols; leave it out"
        )
    values = values.astype(np.float64)
    if transform != "difference":
        if (is_faulty := values <= 0).any():
            at = np.unravel_index(is_faulty.argmax(), values.shape)
            raise ValueError(
                f"{locate(int(at[0]))} is {values[at]:g}, which has no log; correct it, or "
                "write NA if it is missing"
            )
        values = np.log(values)
    return values if transform == "log" else np.diff(values, axis=0, prepend=np.nan)
