"""Choosing the reader for each file, and joining what they return."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hmmseg._checks import as_count
from hmmseg._extras import require_package
from hmmseg.io._dataset import Dataset, Options
from hmmseg.io._layout import name_key
from hmmseg.io._text import STDIN, listed, standard_input
from hmmseg.io._transform import transformed

FASTA_ENDINGS = (".fa", ".fasta", ".fna", ".faa", ".fas", ".ffn")
CHOICES = {
    "transform": ("log", "difference", "log-return"),
    "text": ("words", "letters"),
    "dates": ("dmy", "mdy"),
}
_TABLE_KINDS = dict.fromkeys((".bedgraph", ".bdg", ".bg"), "bedGraph")
_TABLE_KINDS |= dict.fromkeys((".parquet", ".pq"), "Parquet")
_FOREIGN_ENDINGS = (".xlsx", ".xls", ".ods", ".npz", ".zip", ".bz2", ".xz", ".bw", ".bigwig")

Path = str | os.PathLike[str]


def read(
    path: Path | Sequence[Path],
    *,
    columns: str | Sequence[str] | None = None,
    by: str | None = None,
    position: str | None = None,
    labels: str | None = None,
    transform: str | None = None,
    text: str | None = None,
    bin_size: int | None = None,
    dates: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
    no_header: bool = False,
) -> Dataset:
    """Read one file or several: FASTA, a table, Parquet, bedGraph, NumPy or a list of numbers.

    The path "-" is standard input. Messages call the options as the command line does.

    Parameters
    ----------
    columns : str or list of str, optional
        The value columns, or "all" that hold numbers. By default, the only one that does.
    by, position, labels : str, optional
        The columns that name each row's sequence, its position or date, and its known state.
    transform : {"log", "difference", "log-return"}, optional
    text : {"words", "letters"}, optional
        Take each cell as one symbol, even if it is a number; or as the letters of a whole sequence.
    bin_size : int, optional
        The length in coordinates of each row.
    dates : {"dmy", "mdy"}, optional
        Whether the day or the month comes first.
    sep, decimal, skip_rows : optional
        The separator (a character, "tab" or "space"), the decimal mark and the number of lines
        above the header. Each is detected by default.
    encoding : str, optional
        UTF-8 by default.
    no_header : bool
        Take the first row as data, even if it looks like names.

    Raises
    ------
    ValueError
        If the content or an option is wrong, or the file is ambiguous.
    """
    paths = [os.fspath(own) for own in ([path] if isinstance(path, str | os.PathLike) else path)]
    if not paths:
        raise ValueError("no file is named; give one or more")
    for (flag, choices), value in zip(CHOICES.items(), (transform, text, dates), strict=True):
        if value not in (None, *choices):
            raise ValueError(f"--{flag} is {value!r}; choose from {', '.join(choices)}")
    names = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    if not all(isinstance(name, str | None) for name in [*(names or ()), by, position, labels]):
        raise ValueError("columns go by their names, such as 'column1'; give strings")
    options = Options(
        names,
        by,
        position,
        labels,
        text,
        dates,
        sep,
        decimal,
        skip_rows,
        encoding,
        no_header or None,
    )
    parts = [_read_file(own, options) for own in paths]
    data = _numbered(parts[0] if len(parts) == 1 else _joined(parts))
    if bin_size is not None:
        data = _binned(data, as_count(bin_size, "--bin-size", 1, 2**31))
    return data if transform is None else transformed(data, transform)


def _split_name(path: str) -> tuple[str, str]:
    stem, ending = os.path.splitext(re.sub(r"(?i)\.b?gz$", "", os.path.basename(path)))
    return "stdin" if path == STDIN else stem, ending.lower()


def _read_file(path: str, options: Options) -> Dataset:
    label, (stem, ending) = path if path.isprintable() else repr(path), _split_name(path)
    if path == STDIN:
        is_fasta = standard_input().peek(1).lstrip(b"\xef\xbb\xbf \r\n").startswith(b">")
        label, ending = "standard input", ".fa" if is_fasta else ""
    try:
        if ending in _FOREIGN_ENDINGS:
            raise ValueError(
                f"{ending} files are not read; save it as CSV, Parquet, bedGraph or .npy"
            )
        if ending == ".npy":
            from hmmseg.io._numpy import read_numpy

            data = read_numpy(path, stem, options)
        elif ending in FASTA_ENDINGS:
            require_package("dnaio", "reading this file")
            from hmmseg.io._fasta import read_fasta

            data = read_fasta(path, options)
        else:
            require_package("duckdb", "reading this file")
            from hmmseg.io._table import read_table

            data = read_table(path, stem, _TABLE_KINDS.get(ending, "text"), options)
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from None
    return replace(data, notes=tuple(f"{label}: {note}" for note in data.notes))


def _joined(parts: list[Dataset]) -> Dataset:
    def form(part: Dataset) -> tuple[Any, ...]:
        return (
            list(map(name_key, part.columns)),
            part.values.dtype.kind in "SU",
            part.positions is None and part.intervals is None,
        )

    first = parts[0]
    for part in parts:
        if form(part) != form(first):
            one, other = (
                f"{own.origins[0].path} holds {listed(own.columns) or 'FASTA'}"
                for own in (part, first)
            )
            raise ValueError(f"{one} but {other}; give files alike, or name the --columns")

    def column(name: str) -> Any:
        arrays = [getattr(part, name) for part in parts]
        return None if any(array is None for array in arrays) else np.concatenate(arrays)

    # If files share a name, every name gets its file's in front.
    uses = Counter(name for part in parts for name in set(part.names))
    is_shared = max(uses.values()) > 1
    stems = [_split_name(part.origins[0].path)[0] for part in parts]
    if len(set(stems)) < len(stems):
        stems = [part.origins[0].path for part in parts]
    names = (
        f"{stem}:{name}" if is_shared and name != stem else name
        for stem, part in zip(stems, parts, strict=True)
        for name in part.names
    )
    return replace(
        first,
        names=tuple(names),
        notes=sum((part.notes for part in parts), ())
        + ("files share sequence names, so each gets its file's in front",) * is_shared,
        origins=sum((part.origins for part in parts), ()),
        letter_counts=dict(sum((Counter(part.letter_counts) for part in parts), Counter())),
        **{
            name: column(name) for name in ("values", "lengths", "positions", "intervals", "labels")
        },
    )


def _numbered(data: Dataset) -> Dataset:
    """Turn labels from text into numbers, in the order of their values or else of the alphabet."""
    if data.labels is None:
        return data
    words, codes = np.unique(data.labels, return_inverse=True)
    spellings, remark = words.tolist(), ""
    if are_numbers := all(re.fullmatch(r"([-+]?\d+(\.\d*)?)?", word) for word in spellings):
        spellings = [word and f"{float(word):.15g}" for word in spellings]
        if "-1" in spellings and "0" in spellings:
            remark = "; -1 is a state like the others, so leave a cell empty if it is unknown"
    if not (names := sorted(set(spellings) - {""}, key=float if are_numbers else None)):
        raise ValueError("the --labels column is empty; choose another")
    numbers = {name: number for number, name in enumerate(names)}
    labels = np.array([numbers.get(word, -1) for word in spellings], np.int32)[codes]
    note = f"{np.count_nonzero(labels >= 0)} labels, numbered from 0 in the order {listed(names)}"
    return replace(
        data, labels=labels, label_names=tuple(names), notes=(*data.notes, note + remark)
    )


def _binned(data: Dataset, size: int) -> Dataset:
    if data.intervals is not None and data.positions is None:
        raise ValueError("--bin-size is for files without intervals of their own; leave it out")
    data.require_intervals("--bin-size")
    if data.intervals is not None:
        starts = data.intervals[:, 0]
    else:
        starts = (np.arange(len(data)) - np.repeat(data.offsets, data.lengths)) * size
    return replace(data, intervals=np.column_stack([starts, starts + size]))
