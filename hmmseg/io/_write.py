"""Writing segments as TSV, CSV or BED."""

import csv
import os
import re
import sys
from typing import Any, TextIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hmmseg._files import check_writable, replace_whole
from hmmseg.io._dataset import Dataset

_ENDINGS = (".tsv", ".csv", ".bed")
_BLOCK = 1 << 16  # segments turned into Python objects at a time
_BREAKS = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029]")
_FORMULA = re.compile(r" *(?![-+][0-9.,]+([eE][-+]?[0-9]+)?$)[-+=@]")
_BED_HEADER = re.compile("#|!|track|browser|chrom$|$", re.IGNORECASE)


def check_output(path: str | os.PathLike[str] | None) -> None:
    """Raise ValueError if `write_segments` cannot write to `path`."""
    if path is None:
        return
    name = os.fspath(path)
    if not name.lower().endswith(_ENDINGS):
        raise ValueError(f"cannot write {name!r}: end its name with .tsv, .csv or .bed")
    check_writable(name)


def write_segments(
    path: str | os.PathLike[str] | None,
    dataset: Dataset,
    *,
    sequence: ArrayLike,
    start: ArrayLike,
    stop: ArrayLike,
    state: ArrayLike,
    confidence: ArrayLike,
) -> None:
    """Write one row per segment to a .tsv, .csv or .bed file, or as TSV to standard output.

    `sequence` indexes `dataset.names`. `start` and `stop` count from 0 within that sequence,
    `stop` excluded. A file is written whole or not at all.
    """
    check_output(path)
    arrays = [np.asarray(array) for array in (sequence, start, stop, state, confidence)]
    if any(array.ndim != 1 or array.shape != arrays[0].shape for array in arrays):
        raise ValueError("sequence, start, stop, state and confidence must be 1-D and equally long")
    if path is None:
        _write_table(sys.stdout, dataset, arrays, "\t")
        return
    ending = os.fspath(path).lower()[-4:]
    with replace_whole(path) as file:
        if ending == ".bed":
            _write_bed(file, dataset, arrays)
        else:
            _write_table(file, dataset, arrays, "," if ending == ".csv" else "\t")


def _write_table(file: TextIO, dataset: Dataset, arrays: list[NDArray[Any]], sep: str) -> None:
    header = ["sequence", "start", "stop", "state", "confidence"]
    if dataset.positions is not None:
        header += [_cell(f"{dataset.position_name}_{end}") for end in ("first", "last")]
    names = np.array([_cell(name) for name in dataset.names], object)
    offsets = np.cumsum(dataset.lengths) - dataset.lengths
    writer = csv.writer(file, delimiter=sep, lineterminator="\n")
    writer.writerow(header)
    for at in range(0, len(arrays[0]), _BLOCK):
        sequence, start, stop, state, confidence = (array[at : at + _BLOCK] for array in arrays)
        columns = [
            names[sequence].tolist(),
            start.tolist(),
            stop.tolist(),
            [_cell(str(label)) for label in state.tolist()],
            [f"{value:.6g}" for value in confidence.tolist()],
        ]
        if dataset.positions is not None:
            for item in (start, stop - 1):
                texts = dataset.positions[offsets[sequence] + item.astype(np.int64)]
                columns.append([_cell(str(text)) for text in texts])
        writer.writerows(zip(*columns, strict=True))


def _write_bed(file: TextIO, dataset: Dataset, arrays: list[NDArray[Any]]) -> None:
    words = map(_word, dataset.names)
    # BED readers pass over a line that starts like a header, as one for "track1" would.
    names = ["_" + word if _BED_HEADER.match(word) else word for word in words]
    for at in range(0, len(arrays[0]), _BLOCK):
        block = (array[at : at + _BLOCK].tolist() for array in arrays)
        file.writelines(
            f"{names[sequence]}\t{start}\t{stop}\t{_word(str(state))}\t{round(1000 * confidence)}\n"
            for sequence, start, stop, state, confidence in zip(*block, strict=True)
        )


def _cell(text: str) -> str:
    """Return text that stays on its line and that a spreadsheet does not evaluate."""
    text = _BREAKS.sub(" ", text)
    return "'" + text if _FORMULA.match(text) else text


def _word(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f]", "_", text)
