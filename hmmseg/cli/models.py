"""The options that load a model or fit one."""

import argparse
import os
import re
from typing import Any

import numpy as np

import hmmseg as hs
from hmmseg._types import Array
from hmmseg.cli.decoders import decoder_name
from hmmseg.cli.messages import say
from hmmseg.io._letters import alphabet_of
from hmmseg.io._text import listed, shown
from hmmseg.training.data import FITTED_FAMILIES, as_family
from hmmseg.training.method import METHODS
from hmmseg.training.selection import CRITERIA

# The options that `fit` takes as they are, by its names for them.
_PASSED = {
    **{name: name for name in ("method", "independent", "fixed", "tied", "stationary")},
    **{name: name for name in ("stickiness", "max_iter", "tol", "covariance", "pseudocount")},
    **{"starts": "n_starts", "seed": "rng", "components": "n_components"},
    "train_decoder": "decoder",
}
_FITTING = (*_PASSED, "family", "criterion", "corrections", "states", "init")


def add_model_arguments(parser: argparse.ArgumentParser, can_load: bool = True) -> None:
    add = parser.add_argument_group("model").add_argument
    if can_load:
        add("--model", metavar="FILE", help="use a saved model, and fit nothing")
    add("--states", type=_sizes, metavar="K", help="fit K states; 2:5 chooses among 2 to 5")
    add(
        "--family",
        type=_families,
        help=f"{', '.join(FITTED_FAMILIES)}; with commas, one for each column "
        "(default: gaussian for numbers)",
    )
    add("--tied", action="append", metavar="PART", help="keep equal, such as variances")
    add("--seed", type=as_seed, help="of the fit's starts (default: 0)")
    add = parser.add_argument_group("more on fitting").add_argument
    add("--criterion", choices=CRITERIA, help="for choosing the number of states (default: bic)")
    add("--covariance", choices=("diagonal", "full"), help="of Gaussian columns")
    add("--components", type=int, metavar="M", help="in each state's mixture (default: 2)")
    add("--init", metavar="FILE", help="a saved model to improve")
    add("--fixed", action="append", metavar="PART", help="keep as in --init, such as transitions")
    add("--stationary", action="store_const", const=True, help="start from the stationary law")
    add("--pseudocount", type=_pseudocount, metavar="N", help="added to every count; or probs=N")
    add("--stickiness", type=float, metavar="N", help="added to the counts of staying put")
    add("--method", type=str.lower, choices=METHODS, help="of training (default: em)")
    add(
        "--train-decoder",
        type=lambda name: name if name == "tandem" else decoder_name(name),
        metavar="NAME",
        help="for methods but em; also tandem",
    )
    add("--independent", action="store_const", const=True, help="fit as a mixture")
    add("--corrections", metavar="FILE", help="a table for --method va, to read and add to")
    add("--starts", type=int, metavar="N", help="how many to try (default: until they agree)")
    add("--max-iter", type=int, metavar="N", help="default: 1000")
    add("--tol", type=float, help="the change in log-likelihood at which to stop")


def given_model(options: argparse.Namespace, *also: str) -> hs.HMM | None:
    """Return the model of --model or --init, having checked that the options go together.

    `also` names options of fitting for which the command has another use.
    """
    if (path := getattr(options, "model", None)) is not None:
        if name := next(
            (n for n in _FITTING if n not in also and getattr(options, n, None) is not None), None
        ):
            raise ValueError(
                f"--{name.replace('_', '-')} is for fitting, and --model is given; drop one"
            )
        return hs.load(path)
    if options.init is None and options.states is None and options.labels is None:
        raise ValueError(f"give --states, {'--model, ' * ('model' in options)}--init or --labels")
    return None if options.init is None else hs.load(options.init)


def model_inputs(options: argparse.Namespace) -> list[str]:
    paths = (getattr(options, name, None) for name in ("model", "init", "corrections"))
    return [path for path in paths if path is not None]


def model_for(data: hs.Dataset, options: argparse.Namespace, given: hs.HMM | None) -> hs.HMM:
    if given is not None and getattr(options, "model", None) is not None:
        return adapted(given, data, options.model)
    return fitted(data, options, given).model


def fitted(
    data: hs.Dataset, options: argparse.Namespace, init: hs.HMM | None, **extra: Any
) -> hs.FitResult:
    given = {ours: getattr(options, flag) for flag, ours in _PASSED.items()}
    arguments: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    arguments |= extra
    sizes = options.states or [len(data.label_names) if init is None else init.n_states]
    known = data.labels
    if len(sizes) > 1 and (init is not None or known is not None):
        raise ValueError("--init and --labels settle the states; give --states one number")
    if options.starts is not None and init is not None:
        raise ValueError("--init is the only start; leave --starts out")
    if options.corrections is not None and options.method != "va":
        raise ValueError("--corrections is for --method va; give that, or leave it out")
    if options.fixed and init is None:
        raise ValueError("--fixed keeps parts of a model to start from; give --init")
    if init is not None:
        init = adapted(init, data, options.init)
        known, names = known_states(data, init)
        arguments["init"] = init.replace(about=init.about._replace(states=names))
    else:
        _require_states(data, sizes[0])
        _report_missing(data, data.fit_options())
    if options.family or init is None:
        arguments["family"] = _family_for(data, options.family)
    if options.corrections is not None:
        is_there = os.path.exists(options.corrections)
        arguments["table"] = (
            hs.CorrectionTable.load(options.corrections) if is_there else hs.CorrectionTable()
        )
    if len(sizes) == 1:
        result = hs.fit(data, sizes[0], revealed=known, **arguments)
    else:
        choice = hs.choose_states(data, sizes, options.criterion or "bic", **arguments)
        result = choice.best
        say(*repr(choice).splitlines())
    if options.corrections is not None:
        arguments["table"].save(options.corrections)
    say(f"fitted {result.summary()}", *str(result.model).splitlines()[1:])
    return result


def known_states(data: hs.Dataset, model: hs.HMM) -> tuple[Array | None, tuple[str, ...] | None]:
    """Return the state of each label, and the states' names.

    If the model has no names, labels are numbers of states or else go to those that suit them.
    """
    names, given, size = data.label_names, model.about.states, model.n_states
    if data.labels is None:
        return None, given
    if given is not None:
        if unknown := [name for name in names if name not in given]:
            raise ValueError(f"--labels has {shown(unknown[0])}; use the model's: {listed(given)}")
        return np.array([*map(given.index, names), -1])[data.labels], given
    if all(name.isdecimal() and int(name) < size for name in names):
        return np.array([*map(int, names), -1])[data.labels], None
    _require_states(data, size)
    from scipy.optimize import linear_sum_assignment

    is_known = data.labels >= 0
    pairs = data.labels[is_known].astype(np.int64) * size + model.decode(data, "pmap")[is_known]
    counts = np.bincount(pairs, minlength=len(names) * size).reshape(-1, size)
    states = linear_sum_assignment(counts, maximize=True)[1].tolist()
    named = tuple(names[states.index(k)] if k in states else f"other{k}" for k in range(size))
    say(f"the model's states have no names, so they were matched, in order, to {listed(named)}")
    return np.array([*states, -1])[data.labels], named


def _require_states(data: hs.Dataset, n_states: int) -> None:
    if len(data.label_names) > n_states:
        raise ValueError(
            f"--labels has {len(data.label_names)} values, and there are {n_states} states; "
            "give more states"
        )


def adapted(model: hs.HMM, data: hs.Dataset, path: str) -> hs.HMM:
    emissions = model.emissions
    has_symbols = isinstance(emissions, hs.Categorical) and emissions.symbols is not None
    if data.values.dtype.kind in "SU" and not has_symbols:
        kind = "words" if data.columns else "FASTA"
        raise ValueError(f'{path} cannot read {kind}; give it categorical "symbols"')
    if data.columns:
        if len(data.columns) != (wanted := emissions.n_columns or 1):
            raise ValueError(f"{path} is a model of {wanted} columns; name as many in --columns")
        usual = model.about.columns
        if usual and sorted(map(str.casefold, usual)) != sorted(map(str.casefold, data.columns)):
            say(
                f"{path} was fitted to {listed(usual)}; taking {listed(data.columns)} in that order"
            )
        return model.replace(about=model.about._replace(transform=data.transform))
    assert isinstance(emissions, hs.Categorical)
    _report_missing(data, alphabet := alphabet_of(data.letter_counts, emissions))
    return model.replace(emissions=emissions.replace(**alphabet))


def _report_missing(data: hs.Dataset, alphabet: dict[str, Any]) -> None:
    counts = data.letter_counts
    if seen := [f"{counts[c]} {c}" for c in alphabet.get("missing", ()) if c in counts]:
        say(f"took as missing: {', '.join(seen)}")


def _family_for(data: hs.Dataset, names: list[str] | None) -> str | list[str]:
    is_text, n_columns = data.values.dtype.kind in "SU", len(data.columns)
    if names is None:
        say(f"assumed --family {(name := 'categorical' if is_text else 'gaussian')}")
        return name
    if is_text and names != ["categorical"]:
        raise ValueError(f"--family {names[0]} needs numbers, and these are symbols; leave it out")
    if len(names) == 1:
        return (
            names[0]
            if n_columns <= 1 or FITTED_FAMILIES[names[0]].takes_rows
            else names * n_columns
        )
    if len(names) != n_columns:
        raise ValueError(f"--family names {len(names)} columns; name as many in --columns")
    return names


def _sizes(text: str) -> list[int]:
    ends = (
        [int(end) for end in re.split("[:-]", text)]
        if re.fullmatch(r"\d{1,5}([:-]\d{1,5})?", text)
        else [0]
    )
    if not 1 <= ends[0] <= ends[-1]:
        raise argparse.ArgumentTypeError(f"is {text}; give 1 or more, or a range such as 2:5")
    return list(range(ends[0], ends[-1] + 1))


def _families(text: str) -> list[str]:
    try:
        return [as_family(name).family for name in text.split(",")]
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def as_seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"is {text}; give a whole number, 0 or more")
    return int(text)


def _pseudocount(text: str) -> Any:
    try:
        pairs = [part.split("=") for part in text.split(",")]
        return {name: float(count) for name, count in pairs} if "=" in text else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"is {text}; give a number, or such as probs=1") from None
