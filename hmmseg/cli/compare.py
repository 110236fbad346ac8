"""Compare decoders, against labels if there are any.

With --labels and no --model, sequences 1, 3, 5, ... are for fitting and the others for comparing.
One sequence is cut in half.

examples:
  hmmseg compare genome.fa --states 2 --plot decoders.png
  hmmseg compare sleep.csv --columns pulse --by night --labels stage
  hmmseg compare trace.txt --model trace.json --decoder viterbi --decoder kblock:3
"""

import argparse
from dataclasses import replace
from typing import Any

import numpy as np

import hmmseg as hs
from hmmseg.cli.data import add_data_arguments, find_files, located_errors, read_data
from hmmseg.cli.decoders import add_decoder_arguments, named_decoders
from hmmseg.cli.messages import say
from hmmseg.cli.models import (
    add_model_arguments,
    fitted,
    given_model,
    known_states,
    model_for,
    model_inputs,
)
from hmmseg.cli.outputs import add_output_argument, add_plot_argument, check_outputs, save_picture
from hmmseg.decoding.compare import DEFAULT_DECODERS
from hmmseg.io._write import TABLE_ENDINGS, write_table

_COUNTED = [["categorical"], ["bernoulli"], ["multinomial"]]
_MOST_DRAWN = 1500  # positions, if the states change too often to show more


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("comparison")
    add_output_argument(group, TABLE_ENDINGS)
    add_plot_argument(group, "the paths")
    add_decoder_arguments(group, ", ".join(DEFAULT_DECODERS), can_repeat=True)
    add_model_arguments(parser)
    add_data_arguments(parser)


def run(options: argparse.Namespace) -> None:
    check_outputs(options, find_files(options) + model_inputs(options), output=TABLE_ENDINGS)
    decoders, given = named_decoders(options, DEFAULT_DECODERS), given_model(options)
    data = read_data(options, given)
    first, axis = 0, "position"
    if data.labels is None or options.model is not None:
        with located_errors(data):
            model = model_for(data, options, given)
            truth, names = known_states(data, model)
            found = hs.compare(model, data, decoders, truth=truth, loss=options.loss)
    else:
        if np.count_nonzero(data.lengths) == 1:
            first = len(data) // 2
        else:
            axis = "position in the held-out sequences"
        model, data = _fitted_on_half(data, options, given)
        truth, names = known_states(data, model)
        found = hs.compare(model, data, decoders, truth=truth, loss=options.loss)
    rows = found.values()
    table: dict[str, list[object]] = {
        "decoder": list(found),
        "expected_error": [row.risks.error_rate for row in rows],
        "log_path": [row.risks.log_path if row.admissible else None for row in rows],
        "segments": [row.n_segments for row in rows],
        "possible": [row.admissible for row in rows],
    }
    if truth is not None:
        table["correct"] = [int(np.count_nonzero(row.path == truth)) for row in rows]
        table["accuracy"] = [row.accuracy for row in rows]
    is_busy = max(row.n_segments for row in rows) > _MOST_DRAWN / 4
    window = (0, min(_MOST_DRAWN, len(data)) if is_busy else len(data))
    save_picture(
        options.plot,
        (10, 1.4 + 0.4 * len(found)),
        lambda ax: hs.plot.decoders(
            found, ax, truth=truth, window=window, first=first, state_names=names
        ).set_xlabel(axis),
    )
    write_table(options.output, [table])


def _fitted_on_half(
    data: hs.Dataset, options: argparse.Namespace, init: hs.HMM | None
) -> tuple[hs.HMM, hs.Dataset]:
    """Return the model, and the half that it has not seen."""
    assert data.labels is not None
    if len(data) < 2:
        raise ValueError("one observation cannot be split in two; give more, or --model")
    lengths = data.lengths[data.lengths > 0]
    if len(lengths) == 1:
        lengths = np.array([len(data) // 2, len(data) - len(data) // 2])
    is_held = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    halves, items = [], [np.flatnonzero(~is_held), np.flatnonzero(is_held)]
    for first, at in enumerate(items):
        own: dict[str, Any] = {"values": data.values[at], "labels": data.labels[at]}
        halves.append(replace(data, lengths=lengths[first::2], **own))
    say(f"fitting to {len(halves[0])} observations, and comparing on the other {len(halves[1])}")
    extra: dict[str, Any] = {}
    if data.values.dtype.kind in "SU" and init is None:
        whole = hs.fit(data.values, 1, max_iter=0).model.emissions.arguments()
        extra = {name: whole[name] for name in ("symbols", "missing") if name in whole}
    if options.pseudocount is None and (extra or options.family in _COUNTED):
        options.pseudocount = {"probs": 1}
        say("assumed --pseudocount probs=1, as the other half may hold what this one lacks")
    with located_errors(data, items[0]):
        model = fitted(halves[0], options, init, **extra).model
    with located_errors(data, items[1]):
        model.decode(halves[1])
    return model, halves[1]
