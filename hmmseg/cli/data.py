"""The options that say how to read files."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import hmmseg as hs
from hmmseg._types import Array
from hmmseg.cli.messages import say
from hmmseg.io._read import CHOICES

_READING = ("columns", "by", "position", "labels", "text", "bin_size", "dates")
_SPELLING = ("sep", "decimal", "skip_rows", "encoding", "no_header")


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="FASTA, a table, a list of numbers or bedGraph, which may be gzipped; Parquet; .npy; "
        "- for standard input",
    )
    group = parser.add_argument_group("reading")
    add = group.add_argument
    add(
        "--columns",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="the value columns, or all (default: the only numeric one)",
    )
    add("--by", metavar="NAME", help="the column that names each row's sequence")
    add("--position", metavar="NAME", help="a column of positions or dates to keep in the output")
    add("--labels", metavar="NAME", help="a column of known states")
    add_transform_argument(group)
    add("--text", choices=CHOICES["text"], help="a cell is one symbol, or a whole sequence")
    add("--bin-size", type=int, metavar="N", help="the length of each row, in coordinates")
    add("--dates", type=str.lower, choices=CHOICES["dates"], help="day first, or month first")
    add("--sep", help="one character, tab or space (default: detected)")
    add("--decimal", metavar="MARK", help=". or , (default: detected)")
    add("--skip-rows", type=int, metavar="N", help="lines above the header (default: detected)")
    add("--no-header", action="store_true", help="take the first row as data")
    add("--encoding", help="such as cp1252 or utf-16 (default: utf-8)")


def add_transform_argument(group: Any) -> None:
    group.add_argument(
        "--transform",
        type=str.lower,
        choices=(*CHOICES["transform"], "none"),
        help="what to do to the values first (default: as for a given model's data)",
    )


def chosen_transform(options: argparse.Namespace, model: hs.HMM | None) -> str | None:
    transform = options.transform or (model.about.transform if model else None)
    if transform not in (None, "none", *CHOICES["transform"]):
        raise ValueError(
            f"the model's transform {transform!r:.60} is unknown; apply it beforehand, and give "
            "--transform none"
        )
    return None if transform == "none" else transform


def find_files(options: argparse.Namespace, are_required: bool = True) -> list[str]:
    """Take back the names of files that came straight after those of --columns."""
    columns, files = options.columns or [], list(options.files)
    while not options.files and len(columns) > 1 and (os.path.exists(columns[-1]) or not files):
        files.insert(0, columns.pop())
    if are_required and not files:
        raise ValueError("no file is named; give one or more")
    options.files = files
    return files


def read_data(options: argparse.Namespace, model: hs.HMM | None) -> hs.Dataset:
    chosen = {name: getattr(options, name) for name in (*_READING, *_SPELLING)}
    if model and getattr(model.emissions, "symbols", None) and not chosen["text"]:
        chosen["text"] = "words"
    data = hs.read(options.files, transform=chosen_transform(options, model), **chosen)
    for note in data.notes:
        say(note)
    return data


@contextmanager
def located_errors(data: hs.Dataset, items: Array | None = None) -> Iterator[None]:
    """Name a faulty observation by its place in the file, given the `items` that were used."""
    try:
        yield
    except hs.ObservationError as error:
        index = error.position if items is None else int(items[error.position])
        raise ValueError(f"{data.locate(index)} {error.problem}") from None
