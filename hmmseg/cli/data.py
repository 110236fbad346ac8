"""The options that say how to read a file, and the file's data as a model sees them."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import hmmseg as hs
from hmmseg.cli.messages import say
from hmmseg.io import Dataset, read

_UNKNOWN_BASES = "NRYSWKMBDHVX"  # the IUPAC codes for more than one base, and masking
_UNKNOWN_RESIDUES = "X"
_GAPS = "*-.?"
_LEAST_BASES = 0.9  # the share of letters, N aside, that makes a file DNA or RNA
_CHUNK = 1 << 20


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", help="FASTA or a delimited table; either may be gzipped")
    group = parser.add_argument_group("reading")
    group.add_argument(
        "--columns",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="the value columns (default: the only numeric one)",
    )
    group.add_argument("--by", metavar="NAME", help="the column that names each row's sequence")
    group.add_argument("--position", metavar="NAME", help="a column to copy to the output")
    group.add_argument("--sep", help="one character, tab or space (default: detected)")
    group.add_argument("--decimal", metavar="MARK", help=". or , (default: detected)")
    group.add_argument("--skip-rows", type=int, metavar="N", help="lines above the header")
    group.add_argument("--encoding", help="such as cp1252 or utf-16 (default: utf-8)")


def find_file(options: argparse.Namespace) -> None:
    """Take back the file's name if it came straight after those of --columns."""
    if options.file is None and len(options.columns or ()) > 1:
        options.file = options.columns.pop()
    if options.file is None:
        raise ValueError("no file is named; give a FASTA file or a table")


def read_data(options: argparse.Namespace) -> Dataset:
    names = ("columns", "by", "position", "sep", "decimal", "skip_rows", "encoding")
    data = read(options.file, **{name: getattr(options, name) for name in names})
    for note in data.notes:
        say(note)
    return data


def alphabet_of(data: Dataset, given: hs.Categorical | None) -> dict[str, Any]:
    """Return the symbols of FASTA data, or those `given`, and the letters that mean "unknown"."""
    codes = data.values.view(np.uint8)
    tally = sum(
        np.bincount(codes[at : at + _CHUNK], minlength=256) for at in range(0, len(codes), _CHUNK)
    )
    counts = {chr(code): int(n) for code, n in enumerate(np.asarray(tally)) if n}
    if given is None:
        n_known = sum(n for letter, n in counts.items() if letter not in "NX" + _GAPS)
        is_nucleic = sum(counts.get(base, 0) for base in "ACGTU") >= _LEAST_BASES * n_known
    else:
        is_nucleic = set("".join(given.symbols or ()).upper()) <= set("ACGTUN")
    unknown = (_UNKNOWN_BASES if is_nucleic else _UNKNOWN_RESIDUES) + _GAPS
    symbols: Any = "".join(letter for letter in counts if letter not in unknown)
    missing = list(unknown)
    if given is not None:
        symbols, own = given.symbols, list(given.missing or ())
        missing = own + [c for c in unknown if c not in {s.upper() for s in [*symbols, *own]}]
    elif not symbols:
        raise ValueError("every letter stands for an unknown one; there is nothing to fit")
    elif is_nucleic:
        symbols = "".join(sorted({*symbols, *("ACGU" if "U" in symbols else "ACGT")}))
    if seen := [f"{counts[letter]} {letter}" for letter in missing if letter in counts]:
        say(f"took as missing: {', '.join(seen)}")
    is_letters = all(len(word) == 1 for word in missing)
    return {"symbols": symbols, "missing": "".join(missing) if is_letters else missing}


@contextmanager
def located_errors(path: str, data: Dataset) -> Iterator[None]:
    """Name a faulty observation by its place in the file."""
    try:
        yield
    except hs.ObservationError as error:
        raise ValueError(f"{path}: {data.locate(error.position)} {error.problem}") from None
