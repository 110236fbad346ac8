"""Report a model's assumptions, its barriers, and the error that each decoder will have.

With data, also say how densely barriers occur in them.

examples:
  hmmseg analyze --model gc.json --plot errors.png
  hmmseg analyze quakes.csv --columns count --family poisson --states 3
"""

import argparse
from collections.abc import Callable, Iterator

import numpy as np

import hmmseg as hs
from hmmseg.cli.data import add_data_arguments, find_files, located_errors, read_data
from hmmseg.cli.decoders import add_decoder_arguments, named_decoders
from hmmseg.cli.messages import printable
from hmmseg.cli.models import add_model_arguments, given_model, model_for, model_inputs
from hmmseg.cli.outputs import add_plot_argument, check_outputs, save_picture
from hmmseg.infinite.long_run import MOST_POSITIONS

_DECODERS = ("viterbi", "hybrid", "pvd", "pmap")
_SCANNED = 1 << 27  # observations times the cube of the states
_MOST_SHOWN = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("analysis")
    group.add_argument(
        "--length",
        "-n",
        type=int,
        default=10**6,
        metavar="N",
        help="positions to simulate (default: a million)",
    )
    add_plot_argument(group, "the chance of an error by observation, and the hybrids' trade-off")
    add_decoder_arguments(group, ", ".join(_DECODERS), can_repeat=True)
    add_model_arguments(parser)
    add_data_arguments(parser)


def run(options: argparse.Namespace) -> None:
    files = find_files(options, are_required=options.model is None)
    check_outputs(options, files + model_inputs(options))
    if not 64 <= options.length <= MOST_POSITIONS:
        raise ValueError(f"--length is {options.length}; give from 64 to {MOST_POSITIONS}")
    decoders, given = named_decoders(options, _DECODERS), given_model(options, "seed")
    data = read_data(options, given) if files else None
    if data is None:
        assert given is not None
        model = given
    else:
        with located_errors(data):
            model = model_for(data, options, given)
            model.decode(data)

    def errors() -> Iterator[str]:
        for name, decoder in decoders.items():
            risks = hs.asymptotic_risks(
                model, decoder, options.length, options.seed or 0, loss=options.loss
            )
            remarks = ", with impossible moves" * bool(risks.forbidden_rate.value)
            remarks += ", biased as it does not forget" * (not risks.has_forgotten)
            yield f"{name:16} {risks.error_rate}{remarks}"

    _section("Model", lambda: iter(str(model).splitlines()))
    _section("Assumptions", lambda: iter(repr(hs.check_assumptions(model)).splitlines()))
    _section("Barriers", lambda: _barriers(model, data))
    _section("Expected error rate in the long run", errors)
    save_picture(
        options.plot,
        (12, 4),
        lambda ax: hs.plot.misclassification(hs.misclassification(model, n=options.length), ax),
        lambda ax: hs.plot.trade_off(hs.trade_off(model), ax),
    )


def _section(title: str, lines: Callable[[], Iterator[str]]) -> None:
    """What does not apply to a model is said so, and does not stop the rest."""
    print(title, flush=True)
    try:
        for line in lines():
            print(f"  {printable(line)}", flush=True)
    except ValueError as error:
        print(f"  not available: {printable(str(error))}")


def _barriers(model: hs.HMM, data: hs.Dataset | None) -> Iterator[str]:
    if data is not None:
        ends = np.minimum(np.cumsum(data.lengths), max(_SCANNED // (model.n_states + 4) ** 3, 100))
        found = hs.find_barriers(model, data.values[: ends[-1]], lengths=np.diff(ends, prepend=0))
        which = "" if ends[-1] == len(data) else "first "
        yield f"barriers fix the states of {len(found)} of the {which}{ends[-1]} observations"
    if (built := hs.build_barriers(model)) is None:
        yield "the search found no barrier that the model can emit"
        return
    symbols = getattr(model.emissions, "symbols", None)
    word = [symbols[k] if symbols else np.round(k, 4).tolist() for k in built.word[:_MOST_SHOWN]]
    yield (
        f"a barrier of {len(built.word)} observations fixes state {built.barrier.state} at its "
        f"position {built.barrier.offset}: {' '.join(map(str, word))}"
        + " ..."
        * (len(built.word) > _MOST_SHOWN)
    )
