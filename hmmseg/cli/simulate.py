"""Draw observations, and the states behind them, from a model.

examples:
  hmmseg simulate --model quakes.json --length 100
  hmmseg simulate --model gc.json --length 1000000 --sequences 5 --output reads.fa
"""

import argparse

import numpy as np

import hmmseg as hs
from hmmseg._files import draft_of, replace_whole
from hmmseg._types import Array
from hmmseg.cli.models import as_seed
from hmmseg.cli.outputs import add_output_argument, check_outputs
from hmmseg.emissions.base import as_rows
from hmmseg.io._read import FASTA_ENDINGS
from hmmseg.io._write import TABLE_ENDINGS, Columns, blocks_of, write_table

_MOST_NUMBERS = 10**9
_LINE = 70  # letters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="FILE", help="a saved model")
    add("--length", "-n", type=int, required=True, metavar="N", help="of each sequence")
    add("--sequences", type=int, default=1, metavar="M", help="default: 1")
    add("--seed", type=as_seed, default=0, help="default: 0")
    add_output_argument(parser, TABLE_ENDINGS, "; or, without the states, .fa or .npy")


def run(options: argparse.Namespace) -> None:
    check_outputs(options, [options.model], output=(*TABLE_ENDINGS, *FASTA_ENDINGS, ".npy"))
    model, length, count = hs.load(options.model), options.length, options.sequences
    if min(length, count) < 1 or length * count * (model.emissions.n_columns or 1) > _MOST_NUMBERS:
        raise ValueError(
            f"--length is {length} and --sequences {count}; give 1 or more of each, and at most "
            f"{_MOST_NUMBERS} numbers in all"
        )
    symbols, name = getattr(model.emissions, "symbols", None), (options.output or "").lower()
    if name.endswith(FASTA_ENDINGS) and not (isinstance(symbols, str) and symbols.isalpha()):
        raise ValueError(f"FASTA needs a model of letters, and {options.model} is none; use .csv")
    if name.endswith(".npy") and count > 1:
        raise ValueError("a .npy file holds one sequence; leave --sequences out, or use .csv")
    x, states = model.sample(rng=options.seed, lengths=[length] * count)
    if name.endswith(".npy"):
        with draft_of(options.output) as draft, open(draft, "wb") as file:
            np.save(file, x)
        return
    values: Array = x if symbols is None else np.array(list(symbols))[x]
    if name.endswith(FASTA_ENDINGS):
        _write_fasta(options.output, values.reshape(count, length))
        return

    def columns(at: slice) -> Columns:
        own = {"sequence": np.arange(at.start, at.stop) // length} if count > 1 else {}
        for i, column in enumerate(as_rows(values[at]).T):
            own["value" if x.ndim == 1 else f"value{i + 1}"] = column
        return {key: column.tolist() for key, column in (own | {"state": states[at]}).items()}

    write_table(options.output, map(columns, blocks_of(len(x))), digits=None)


def _write_fasta(path: str, records: Array) -> None:
    with replace_whole(path) as file:
        for number, letters in enumerate(records):
            text = letters.tobytes().decode("utf-32")
            file.write(f">simulated{number}\n")
            file.writelines(text[at : at + _LINE] + "\n" for at in range(0, len(text), _LINE))
