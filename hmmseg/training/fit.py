"""The public entry to training."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.protocol import MAX_STATES
from hmmseg._checks import as_count, as_generator, as_non_negative
from hmmseg._types import Ints, Seed
from hmmseg.emissions.base import Emissions, Rules
from hmmseg.emissions.resolution import Resolution
from hmmseg.evidence import observe
from hmmseg.hmm import HMM
from hmmseg.revealed import Pins
from hmmseg.training.assignment import Assignment, Expectation
from hmmseg.training.data import count_observed, read_without_model
from hmmseg.training.loop import Problem, Run
from hmmseg.training.race import race, startable
from hmmseg.training.result import FitResult

_METHODS: dict[str, Assignment] = {"em": Expectation()}


def fit(
    x: Any,
    n_states: int | None = None,
    *,
    family: str | None = None,
    lengths: ArrayLike | None = None,
    revealed: Any = None,
    init: HMM | None = None,
    method: str = "em",
    fixed: Iterable[str] | None = None,
    max_iter: int = 1000,
    tol: float = 1e-6,
    n_starts: int = 24,
    rng: Seed = 0,
    **options: Any,
) -> FitResult:
    """Estimate a model by maximum likelihood.

    Without `init`, varied starts are raced and the best is returned, with its states in a
    canonical order. With `init`, that model is improved, and its states keep their order.

    Parameters
    ----------
    x, lengths, revealed
        The data, as for the methods of `HMM`.
    n_states : int
        Required without `init`.
    family : {"gaussian", "poisson", "categorical"}, optional
        By default categorical for text, and otherwise gaussian.
    init : HMM, optional
    method : {"em"}
    fixed : iterable of str
        Parts of `init` to keep: "start", "transitions", "emissions", or one of the family's
        parameters, such as "variances".
    max_iter : int
    tol : float
        Stop when an iteration changes the log-likelihood by less. With 0, run all `max_iter`.
    n_starts : int
    rng : int or Generator
        The seed of the starts.
    **options
        ``covariance="full"`` for gaussian; ``symbols=`` and ``missing=`` for categorical.

    Examples
    --------
    >>> import hmmseg as hs
    >>> result = hs.fit([1, 0, 2, 1, 9, 12, 8, 11, 0, 1], n_states=2, family="poisson")
    >>> result.model.emissions.rates.round(1), result.converged
    (array([ 0.8, 10. ]), True)
    """
    if method not in _METHODS:
        raise ValueError(f"method is {method!r}; choose from {', '.join(_METHODS)}")
    max_iter, tol = as_count(max_iter, "max_iter"), as_non_negative(tol, "tol")
    n_starts, rng = as_count(n_starts, "n_starts", 1, 100_000), as_generator(rng)
    names = frozenset([fixed] if isinstance(fixed, str) else () if fixed is None else fixed)
    pins: tuple[Pins, ...] = ()
    if init is not None:
        _check_init(init, n_states, family, options)
        evidence = observe(init, x, lengths, revealed)
        emissions, sequences, pins = init.emissions, evidence.sequences, evidence.pins
        if init._chain.index is not None and "transitions" not in names:
            raise ValueError(
                'transitions that change with time cannot be fitted; give fixed="transitions"'
            )
    elif names or revealed is not None:
        raise ValueError("fixed and revealed refer to a model, but init is not given; give init")
    elif n_states is None:
        raise ValueError("give n_states, or a model to start from as init")
    else:
        n_states = as_count(n_states, "n_states", 1, MAX_STATES)
        emissions, sequences = read_without_model(x, lengths, family, n_states, options)

    n_observed, least = count_observed(emissions, sequences), n_states if init is None else 1
    if n_observed < (least or 1):
        raise ValueError(
            f"x has {n_observed} observations that are not missing; give {least} or more"
        )
    rules = Rules(_expand(names, emissions), Resolution(sequences))
    problem = Problem(sequences, _METHODS[method], rules, tol, pins)
    if init is not None:
        return _result(Run(init, problem).advance(max_iter), None, n_observed)
    run = race(startable(emissions), problem, n_starts, max_iter, rng)
    run.n_moves = run.model.n_states**2
    return _result(run, startable(run.model.emissions).state_order(), n_observed)


def _check_init(init: HMM, n_states: Any, family: str | None, options: dict[str, Any]) -> None:
    if not isinstance(init, HMM):
        raise ValueError(f"init is {init!r:.60}; give an HMM")
    if n_states not in (None, init.n_states):
        raise ValueError(f"n_states is {n_states} but init has {init.n_states}; leave n_states out")
    if family is not None and str(family).lower() != init.emissions.family:
        raise ValueError(f"family is {family!r} but init is {init.emissions.family}; leave it out")
    if options:
        raise TypeError(f"fit takes no argument {min(options)!r} with init; leave it out")


def _expand(names: frozenset[str], emissions: Emissions) -> frozenset[str]:
    """Return the names of all that stays fixed, as `free_parameters` spells them."""
    own = list(emissions.free_parameters())
    spreads = {"variances", "covariances"}
    meanings = {name: [name] for name in ("start", "transitions", *own)} | {"emissions": own}
    meanings |= {name: [kept] for kept in spreads.intersection(own) for name in sorted(spreads)}
    if unknown := names - meanings.keys():
        raise ValueError(
            f"fixed holds {min(map(repr, unknown))}; choose from {', '.join(meanings)}"
        )
    return frozenset(part for name in names for part in meanings[name])


def _result(run: Run, order: Ints | None, n_observed: int) -> FitResult:
    model, n_states = run.model, run.model.n_states
    masks = [mask if order is None else mask[order] for mask in (run.collapsed, run.empty)]
    degenerate, empty = (np.flatnonzero(mask).tolist() for mask in masks)
    if order is not None:
        model = HMM(
            model.transitions[np.ix_(order, order)],
            model.emissions.reordered(order),
            model.start[order],
        )
    counts = {"start": n_states - 1, "transitions": run.n_moves - n_states}
    counts |= model.emissions.free_parameters()
    settled = "converged" if run.has_settled else "iteration limit"
    return FitResult(
        model=model,
        log_likelihood=run.history[-1],
        history=np.array(run.history),
        status="degenerate" if degenerate else "empty state" if empty else settled,
        degenerate_states=tuple(degenerate),
        empty_states=tuple(empty),
        n_parameters=sum(n for name, n in counts.items() if name not in run.problem.rules.fixed),
        n_observations=n_observed,
    )
