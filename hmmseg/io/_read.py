"""Choosing the reader for a file."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec

from hmmseg.io._dataset import Dataset

_FASTA_ENDINGS = (".fa", ".fasta", ".fna", ".faa", ".fas", ".ffn")


def read(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    by: str | None = None,
    position: str | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Read a FASTA file, known by its ending, or a delimited table. Either may be gzipped.

    Args:
        path: The file.
        columns: The value columns. By default, the only numeric one.
        by: The column that names each row's sequence.
        position: A column that labels the rows, kept as text.
        sep: The separator: one character, "tab" or "space". Detected by default.
        decimal: The decimal mark, "." or ",". Detected by default.
        skip_rows: The number of lines above the header. Detected by default.
        encoding: The text encoding, UTF-8 by default. The only option that FASTA takes.

    Raises:
        ValueError: The content or an option is wrong, or the file is ambiguous.
        OSError: The file cannot be opened.
    """
    path = os.fspath(path)
    label = path if path.isprintable() else repr(path)
    name = os.path.basename(path)
    stem, ending = os.path.splitext(re.sub(r"(?i)\.b?gz$", "", name))
    if isinstance(columns, str):
        columns = [columns]
    try:
        if ending.lower() in _FASTA_ENDINGS:
            flags = ("--columns", "--by", "--position", "--sep", "--decimal", "--skip-rows")
            options = (columns, by, position, sep, decimal, skip_rows)
            for flag, option in zip(flags, options, strict=True):
                if option is not None:
                    raise ValueError(f"{flag} is for tables and this is FASTA; leave it out")
            _require("dnaio")
            from hmmseg.io._fasta import read_fasta

            dataset = read_fasta(path, encoding)
        else:
            _require("duckdb")
            from hmmseg.io._table import read_table

            dataset = read_table(
                path, stem, columns, by, position, sep, decimal, skip_rows, encoding
            )
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from None
    return replace(dataset, notes=tuple(f"{label}: {note}" for note in dataset.notes))


def _require(package: str) -> None:
    if find_spec(package) is None:
        raise ImportError(f'reading this file needs {package}: pip install "hmmseg[cli]"')
