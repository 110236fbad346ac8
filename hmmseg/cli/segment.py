"""Fit a model or load one, and write the segments.

examples:
  hmmseg segment genome.fa.gz --states 2 --output gc.bed
  hmmseg segment quakes.csv --position year --family poisson --states 2:4 --plot quakes.png
  hmmseg segment prices.csv --position date --transform log-return --family student-t --states 2
  hmmseg segment cgh.csv --columns ratio --by Chromosome --model cgh.json --decoder kblock:3
"""

import argparse

import numpy as np

import hmmseg as hs
from hmmseg._probabilities import label_sums
from hmmseg.cli.data import add_data_arguments, find_files, located_errors, read_data
from hmmseg.cli.decoders import add_decoder_arguments, chosen_decoder
from hmmseg.cli.messages import say
from hmmseg.cli.models import (
    add_model_arguments,
    given_model,
    known_states,
    model_for,
    model_inputs,
)
from hmmseg.cli.outputs import add_output_argument, add_plot_argument, check_outputs, save_picture
from hmmseg.io._text import counted
from hmmseg.io._write import SEGMENT_ENDINGS, TABLE_ENDINGS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("segments")
    add_output_argument(group, SEGMENT_ENDINGS)
    group.add_argument("--per-position", metavar="FILE", help="also write each state and posterior")
    group.add_argument("--save-model", metavar="FILE", help="write the model as JSON")
    add_plot_argument(group, "the data and the segments")
    add_decoder_arguments(group, "viterbi")
    group.add_argument("--min-length", type=int, metavar="N", help="the least length of a segment")
    add_model_arguments(parser)
    add_data_arguments(parser)


def run(options: argparse.Namespace) -> None:
    inputs, decoder = find_files(options) + model_inputs(options), chosen_decoder(options)
    check_outputs(
        options, inputs, output=SEGMENT_ENDINGS, per_position=TABLE_ENDINGS, save_model=()
    )
    if options.min_length is not None and options.min_length < 1:
        raise ValueError(f"--min-length is {options.min_length}; give 1 or more")
    given = given_model(options)
    data = read_data(options, given)
    if (options.output or "").lower().endswith(".bed"):
        data.require_intervals("BED")
    with located_errors(data):
        model = model_for(data, options, given)
        if options.save_model is not None:
            model.save(options.save_model)
        (known, names), groups = known_states(data, model), getattr(decoder, "labels", None)
        segments = model.segment(data, decoder, revealed=known, min_length=options.min_length)
    names = names if groups is None else None
    if options.per_position is not None:
        states = np.repeat(segments.state, segments.stop - segments.start)
        posterior = label_sums(model.posterior(data, revealed=known), groups)
        hs.write_positions(options.per_position, data, states, posterior, names)
    save_picture(
        options.plot,
        (10, 4),
        lambda ax: hs.plot.segments(
            model,
            data,
            decoder,
            ax,
            min_length=options.min_length,
            revealed=known,
            state_names=names,
        ),
    )
    hs.write_segments(options.output, data, segments, names)
    if options.output is not None:
        say(f"wrote {counted(len(segments), 'segment')} to {options.output}")
