"""Fit a model to a FASTA file or a table, or load one, and write the segments.

examples:
  hmmseg segment genome.fa.gz --states 2 --output gc.bed
  hmmseg segment quakes.csv --columns count --position year --family poisson --states 3
  hmmseg segment cgh.csv --columns ratio --by Chromosome --model cgh.json --decoder pmap
"""

import argparse
import os

import numpy as np

import hmmseg as hs
from hmmseg._files import check_writable
from hmmseg.cli.data import add_data_arguments, alphabet_of, find_file, located_errors, read_data
from hmmseg.cli.messages import say
from hmmseg.decoding.decode import NAMES, as_decoder
from hmmseg.io import Dataset, check_output, write_segments
from hmmseg.training.data import FITTED_FAMILIES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    group = parser.add_argument_group("model")
    source = group.add_mutually_exclusive_group(required=True)
    source.add_argument("--states", type=int, metavar="K", help="fit a model with K states")
    source.add_argument("--model", metavar="FILE", help="use a saved model")
    group.add_argument(
        "--family",
        type=str.lower,
        choices=FITTED_FAMILIES,
        help="what to fit (default: categorical for FASTA, gaussian for tables)",
    )
    group.add_argument("--seed", type=int, default=0, help="of the fit's starts (default: 0)")
    group.add_argument("--save-model", metavar="FILE", help="write the model as JSON")
    group = parser.add_argument_group("segments")
    group.add_argument(
        "--decoder",
        default="viterbi",
        metavar="NAME",
        help=f"{', '.join(NAMES)} (default: viterbi)",
    )
    group.add_argument("--min-length", type=int, metavar="N", help="the least length of a segment")
    group.add_argument(
        "--output",
        "-o",
        metavar="FILE",
        help=".tsv, .csv or .bed (default: TSV to standard output)",
    )


def run(options: argparse.Namespace) -> None:
    find_file(options)
    _check_options(options)
    model = None if options.model is None else hs.load(options.model)
    data = read_data(options)
    with located_errors(options.file, data):
        model = _fit(data, options) if model is None else _adapted(model, data, options)
        segments = model.segment(
            data.values, options.decoder, lengths=data.lengths, min_length=options.min_length
        )
    if options.save_model is not None:
        model.save(options.save_model)
    offsets = (np.cumsum(data.lengths) - data.lengths)[segments.sequence]
    write_segments(
        options.output,
        data,
        sequence=segments.sequence,
        start=segments.start - offsets,
        stop=segments.stop - offsets,
        state=segments.state,
        confidence=segments.confidence,
    )
    if options.output is not None:
        say(f"wrote {len(segments)} segment{'s' * (len(segments) != 1)} to {options.output}")


def _check_options(options: argparse.Namespace) -> None:
    """Refuse now what would otherwise fail after the work is done."""
    if options.model is not None and options.family is not None:
        raise ValueError("--family is for fitting, and --model has its own; leave it out")
    if options.states is not None and options.states < 1:
        raise ValueError(f"--states is {options.states}; give 1 or more")
    if options.seed < 0:
        raise ValueError(f"--seed is {options.seed}; give 0 or more")
    as_decoder(options.decoder)
    check_output(options.output)
    taken = [path for path in (options.file, options.model) if path is not None]
    for flag, path in (("--output", options.output), ("--save-model", options.save_model)):
        if path is not None:
            check_writable(path)
            if any(_is_same_file(path, other) for other in taken):
                raise ValueError(
                    f"{flag} {path} would overwrite a file in use; choose another name"
                )
            taken.append(path)


def _is_same_file(first: str, second: str) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def _fit(data: Dataset, options: argparse.Namespace) -> hs.HMM:
    family = options.family or ("gaussian" if data.columns else "categorical")
    if not data.columns and family != "categorical":
        raise ValueError(f"--family {family} needs numbers, and this is FASTA; leave it out")
    if len(data.columns) > 1 and not FITTED_FAMILIES[family].takes_rows:
        raise ValueError(f"--family {family} takes one column; name only one in --columns")
    alphabet = {} if data.columns else alphabet_of(data, None)
    result = hs.fit(
        data.values,
        options.states,
        family=family,
        lengths=data.lengths,
        rng=options.seed,
        **alphabet,
    )
    say(f"fitted {result.summary()}")
    say(f"emissions: {result.model.emissions!r}")
    return result.model


def _adapted(model: hs.HMM, data: Dataset, options: argparse.Namespace) -> hs.HMM:
    emissions = model.emissions
    if data.columns:
        if len(data.columns) != (wanted := emissions.n_columns or 1):
            raise ValueError(
                f"{options.model} is a model of {wanted} columns; name as many in --columns"
            )
        return model
    if not isinstance(emissions, hs.Categorical) or emissions.symbols is None:
        raise ValueError(f'{options.model} cannot read FASTA; give it categorical "symbols"')
    return model.replace(emissions=emissions.replace(**alphabet_of(data, emissions)))
