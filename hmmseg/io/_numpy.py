"""Mapping NumPy files into memory."""

import numpy as np

from hmmseg.io._dataset import Dataset, Options, Origin
from hmmseg.io._layout import find_columns
from hmmseg.io._text import counted


def read_numpy(path: str, stem: str, options: Options) -> Dataset:
    options.refuse("a NumPy file", "columns", "text")
    try:
        values = np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"not a whole NumPy file of numbers ({error}); use np.save") from None
    if values.ndim not in (1, 2) or not values.size or values.dtype.kind not in "biufSU":
        raise ValueError(
            f"holds {values.dtype} of shape {values.shape}; save numbers of shape (n,) or (n, d)"
        )
    table = np.asarray(values).reshape(len(values), -1)
    header = [f"column{i + 1}" for i in range(table.shape[1])]
    chosen = find_columns(header, options.columns or []) or list(range(len(header)))
    if chosen != list(range(len(header))):
        table = table[:, chosen[0] : chosen[0] + 1] if len(chosen) == 1 else table[:, chosen]
    return Dataset(
        table[:, 0] if len(chosen) == 1 else table,
        np.array([len(table)]),
        (stem,),
        tuple(header[column] for column in chosen),
        notes=(f"mapped {counted(len(table), 'row')} of {counted(len(chosen), 'column')}",),
        origins=(Origin(path, len(table), "row"),),
    )
