"""The public entry to training."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.protocol import MAX_STATES
from hmmseg._checks import as_count, as_generator
from hmmseg._types import Ints, Seed
from hmmseg.decoding.decoders import Decoder
from hmmseg.evidence import observe
from hmmseg.hmm import HMM
from hmmseg.revealed import read_pins
from hmmseg.sequences import Joined
from hmmseg.training.constraints import Constraints
from hmmseg.training.data import Elsewhere, is_family, read_without_model
from hmmseg.training.method import Method
from hmmseg.training.outliers import as_positions, example, past_outliers, without
from hmmseg.training.progress import reporter
from hmmseg.training.result import FitResult
from hmmseg.training.table import CorrectionTable
from hmmseg.training.trainer import Trainer


def fit(
    x: Any,
    n_states: int | None = None,
    *,
    family: Any = None,
    lengths: ArrayLike | None = None,
    revealed: Any = None,
    init: HMM | None = None,
    method: str = "em",
    decoder: Decoder | str | tuple[Decoder | str, Decoder | str] | None = None,
    independent: bool = False,
    stabilise: bool = True,
    table: CorrectionTable | None = None,
    fixed: Iterable[str] | None = None,
    tied: Iterable[str] | None = None,
    stationary: bool = False,
    pseudocount: float | Mapping[str, ArrayLike] = 0,
    stickiness: float = 0,
    priors: Mapping[str, tuple[ArrayLike, ArrayLike]] | None = None,
    outliers: ArrayLike | None = None,
    max_iter: int = 1000,
    tol: float | None = None,
    n_starts: int | None = None,
    rng: Seed = 0,
    progress: bool | Callable[[int, float], object] | None = None,
    **options: Any,
) -> FitResult:
    """Estimate a model, by default by maximum likelihood with a free start law.

    Without `init`, varied starts are raced and the best is returned, with its states in a
    canonical order. With `init`, that model is improved, and its states keep their order.

    Parameters
    ----------
    x, lengths
        The data, as for the methods of `HMM`.
    n_states : int
        Required without `init`.
    family : str, class or list, optional
        Such as "poisson". By default categorical for text, and otherwise gaussian. A list gives
        the family of each column.
    revealed : optional
        Labels, for all positions or some, as for the methods of `HMM`.
    init : HMM, optional
    method : {"em", "vt", "va", "sva", "va2"}
        EM; Viterbi training; the same adjusted; adjusted always by simulation; and adjusted by
        inverting the limit, which implies `independent`.
    decoder : optional
        What all methods but EM segment with; by default Viterbi. A pair is for the chain and for
        the emissions, and "tandem" is ``("viterbi", "pmap")``.
    independent : bool
        Ignore the order of the observations, and fit them as a mixture.
    stabilise : bool
        Keep adjusted methods from drifting. False gives the bare iteration.
    table : CorrectionTable, optional
        Where "va" finds and keeps its corrections.
    fixed : iterable of str
        Parts of `init` to keep, such as "start", "emissions", "variances" or "transitions[0, 1]".
    tied : iterable of str
        Parts to keep equal: "variances" in all states, "transitions[diagonal]", or
        "means[0] = means[2]".
    stationary : bool
        Make the start the stationary law of the transitions.
    pseudocount : float or dict
        Added to the count behind each probability that is not 0, or to those of named parameters.
    stickiness : float
        Added to the count of each state's moves to itself.
    priors : dict, optional
        For Gaussian parameters and rates, each of which is estimated as a total over a weight: what
        to add to those two.
    outliers : array_like of int, optional
        Positions to take as missing, counted through all sequences. By default, and without `init`,
        they are those of any few far values that would otherwise take up a state.
    max_iter : int
    tol : float, optional
        Stop when an iteration changes the log-likelihood by less: by default 1e-6, or 0.01 for
        adjusted methods. With 0, run all `max_iter`.
    n_starts : int, optional
        By default, starts are added until they agree, and the best are then varied.
    rng : int or Generator
        The seed of the starts and of simulations.
    progress : bool or function, optional
        By default, a fit of over two seconds shows a bar on a terminal, if tqdm is installed. A
        function is called with the number of steps so far and the latest log-likelihood.
    **options
        ``covariance="full"`` for gaussian and gaussian-mixture; ``n_components=`` for the latter;
        ``symbols=`` and ``missing=``, or ``n_symbols=``, for categorical.

    Examples
    --------
    >>> import hmmseg as hs
    >>> result = hs.fit([1, 0, 2, 1, 9, 12, 8, 11, 0, 1], n_states=2, family="poisson")
    >>> result.model.emissions.rates.round(1), result.converged
    (array([ 0.8, 10. ]), True)
    """
    how = Method.read(method, decoder, independent, stabilise, table, tol)
    max_iter, rng = as_count(max_iter, "max_iter"), as_generator(rng)
    n_starts = None if n_starts is None else as_count(n_starts, "n_starts", 1, 100_000)
    if init is not None:
        _check_init(init, n_states, family, options | ({"n_starts": n_starts} if n_starts else {}))
        evidence = observe(init, x, lengths, revealed)
        emissions, sequences, pins = init.emissions, evidence.sequences, evidence.pins
    elif fixed is not None and (fixed := fixed if isinstance(fixed, str) else list(fixed)):
        raise ValueError("fixed keeps parts of a model to start from; give init")
    elif n_states is None:
        raise ValueError("give n_states, or a model to start from as init")
    elif np.ndim(n_states):
        raise ValueError("n_states holds several numbers; give one, or use choose_states")
    else:
        n_states = as_count(n_states, "n_states", 1, MAX_STATES)
        emissions, sequences = read_without_model(x, lengths, family, n_states, options)
        pins = read_pins(revealed, None, sequences, n_states)

    elsewhere = x if isinstance(x, Elsewhere) else None

    def train(left_out: Ints) -> FitResult:
        data = without(sequences, left_out)
        trainer = Trainer(
            emissions, data, pins, how, max_iter, rng, on_step, elsewhere, constraints
        )
        if init is None:
            result = trainer.from_starts(n_starts, stationary)
        else:
            result = trainer.from_model(init, stationary)
        if not len(left_out):
            return result
        shown = example(sequences, int(left_out[0]))
        note = f"outliers taken as missing: {len(left_out)}, of which {shown}"
        return replace(result, outliers=tuple(left_out.tolist()), notes=(*result.notes, note))

    constraints = Constraints(emissions, emissions.n_states or 1)
    constraints.fix(fixed)
    constraints.tie(tied)
    constraints.smooth(pseudocount, stickiness)
    constraints.add_priors(priors or {})
    with reporter(progress) as on_step:
        result = train(as_positions(outliers, sequences.length))
        if outliers is None and init is None and elsewhere is None:
            result = past_outliers(result, train, sequences, pins)
    if init is not None and any(init.about):
        return replace(result, model=result.model.replace(about=init.about))
    if isinstance(x, Joined):
        return replace(result, model=x.described(result.model, revealed))
    return result


def _check_init(init: HMM, n_states: Any, family: Any, options: dict[str, Any]) -> None:
    if not isinstance(init, HMM):
        raise ValueError(f"init is {init!r:.60}; give an HMM")
    if n_states not in (None, init.n_states):
        raise ValueError(f"n_states is {n_states} but init has {init.n_states}; leave n_states out")
    if family is not None and not is_family(family, init.emissions):
        raise ValueError(f"family is {family!r} but init is {init.emissions.family}; leave it out")
    if options:
        raise TypeError(f"fit takes no argument {min(options)!r} with init; leave it out")
