"""Fit a model, and write it as JSON.

examples:
  hmmseg fit quakes.csv --columns count --family poisson --states 1:4 --output quakes.json
  hmmseg fit proteins.csv --columns residues --text letters --labels structure -o model.json
  hmmseg fit trace.txt --init guess.json --fixed transitions --method va
"""

import argparse

import hmmseg as hs
from hmmseg.cli.data import add_data_arguments, find_files, located_errors, read_data
from hmmseg.cli.messages import say
from hmmseg.cli.models import add_model_arguments, fitted, given_model, model_inputs
from hmmseg.cli.outputs import add_plot_argument, as_output, check_outputs, save_picture
from hmmseg.model_file import as_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output", "-o", type=as_output, metavar="FILE", help="default: standard output"
    )
    add_plot_argument(parser, "the emissions over a histogram, and the history")
    add_model_arguments(parser, can_load=False)
    add_data_arguments(parser)


def run(options: argparse.Namespace) -> None:
    check_outputs(options, find_files(options) + model_inputs(options), output=())
    init = given_model(options)
    data = read_data(options, init)
    with located_errors(data):
        result = fitted(data, options, init)
    if options.output is None:
        print(as_text(result.model), end="")
    else:
        result.model.save(options.output)
        say(f"wrote the model to {options.output}")
    names = result.model.about.states
    save_picture(
        options.plot,
        (11, 3.8),
        lambda ax: hs.plot.emissions(result.model, data, ax, state_names=names),
        lambda ax: hs.plot.history(result, ax),
    )
