"""Putting a method, constraints and starts together, and reporting on the outcome."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hmmseg._types import Ints
from hmmseg.decoding.decode import decode
from hmmseg.emissions.base import Emissions, startable
from hmmseg.evidence import Evidence
from hmmseg.hmm import HMM
from hmmseg.inference import log_likelihoods
from hmmseg.markov import stationary_law, unreachable_pair
from hmmseg.model import require_unchanging
from hmmseg.resolution import Resolution
from hmmseg.revealed import Pins
from hmmseg.sequences import Sequences
from hmmseg.training.adjustment import Adjustment
from hmmseg.training.constraints import Constraints
from hmmseg.training.data import Elsewhere, count_observed
from hmmseg.training.estimation import Estimator
from hmmseg.training.limits import Limits
from hmmseg.training.loop import Problem, Run
from hmmseg.training.method import Method
from hmmseg.training.mixtures import is_independent
from hmmseg.training.outliers import example
from hmmseg.training.race import Race
from hmmseg.training.result import FitResult

_MOST_LOOKS = 100
_MOST_DENSE_STATES, _MOST_STATIONARY = 4096, 1024
_FIRST_PASS_TOL = 1e-3  # of the EM that finds where another method starts


class Trainer:
    def __init__(
        self,
        emissions: Emissions,
        sequences: Sequences,
        pins: tuple[Pins, ...],
        method: Method,
        max_iter: int,
        rng: np.random.Generator,
        on_step: Callable[[float], None],
        elsewhere: Elsewhere | None,
        constraints: Constraints,
    ) -> None:
        self._emissions, self._sequences, self._pins = emissions, sequences, pins
        self._method, self._max_iter, self._rng, self._on_step = method, max_iter, rng, on_step
        self._n_states = emissions.n_states or 1
        self._elsewhere = elsewhere
        self._n_observed = (
            elsewhere.count(emissions) if elsewhere else count_observed(emissions, sequences)
        )
        self._adjustment: Adjustment | None = None
        self._constraints = constraints

    def from_starts(self, n_starts: int | None, stationary: bool) -> FitResult:
        self._require_observations(self._n_states)
        self._require_at_most(_MOST_DENSE_STATES, "a fit without init")
        problem, template = self._problem(stationary), startable(self._emissions)
        if self._method.segmentation is not None:
            problem = problem._replace(tol=_FIRST_PASS_TOL)
        race = Race(template, problem, self._max_iter, self._rng, self._on_step)
        run = race.winner(n_starts)
        if self._method.segmentation is not None:
            run = self._run(run.model, problem)
        result = self._result(
            run, problem.estimator.count_free(_unconstrained(template, run.model))
        )
        result = replace(result, starts=race.endings())
        if self._pins or self._constraints.names_states:
            return result
        return _reordered(result, startable(run.model.emissions).state_order())

    def from_model(self, init: HMM, stationary: bool) -> FitResult:
        self._require_observations(1)
        problem, chain = self._problem(stationary), init._chain
        rules = problem.estimator.rules
        if self._method.is_adjusted or self._method.is_independent or stationary:
            require_unchanging(init, "this kind of fit needs")
        elif chain.index is not None and "transitions" not in rules.fixed:
            raise ValueError(
                'transitions that change with time cannot be fitted; give fixed="transitions"'
            )
        if chain.index is not None:
            counts = {k: v for k, v in rules.pseudocounts.items() if k != "transitions"}
            problem = problem._replace(estimator=Estimator(replace(rules, pseudocounts=counts)))
        self._constraints.check_ties(init)
        if self._method.is_independent:
            return self._as_mixture(init, problem)
        if stationary:
            _require_irreducible(init, "stationary=True")
        model = problem.estimator.conformed(init)
        return self._result(self._run(model, problem), problem.estimator.count_free(model))

    def _as_mixture(self, init: HMM, problem: Problem) -> FitResult:
        """Weights are fitted only if `init` is a mixture. Otherwise its chain is left as it is."""
        estimator = problem.estimator
        if is_independent(init):
            weights = init.transitions[0]
        else:
            _require_irreducible(init, "independent training")
            weights = stationary_law(init._chain.pattern, init._chain.values[0])
        keeps_chain = not is_independent(init) or bool(
            {"start", "transitions"} & estimator.rules.fixed
        )
        if keeps_chain:
            estimator = estimator._replace(rules=estimator.rules.holding("start"))
        model = estimator.conformed(
            HMM(np.tile(weights, (len(weights), 1)), init.emissions, weights)
        )
        run = self._run(model, problem._replace(estimator=estimator))
        result = self._result(run, estimator.count_free(model))
        if not keeps_chain:
            return result
        model = init.replace(emissions=result.model.emissions)
        total = log_likelihoods(Evidence(model, self._sequences, self._pins)).sum()
        return replace(result, model=model, log_likelihood=float(total))

    def _require_observations(self, least: int) -> None:
        if self._n_observed < least:
            raise ValueError(
                f"x has {self._n_observed} observations that are not missing; give {least} or more"
            )

    def _require_at_most(self, most: int, purpose: str) -> None:
        if self._n_states > most:
            raise ValueError(f"n_states is {self._n_states}; for {purpose} give at most {most}")

    def _problem(self, stationary: bool) -> Problem:
        rules, method = self._constraints.rules(Resolution(self._sequences)), self._method
        if stationary and ("start" in rules.fixed or "start" in rules.groups):
            raise ValueError("a stationary start can be neither fixed nor tied; drop one of them")
        if stationary:
            self._require_at_most(_MOST_STATIONARY, "stationary=True")
        if method.is_independent:
            self._require_at_most(_MOST_DENSE_STATES, "independent training")
        extra = rules.pseudocounts.get("transitions")
        is_uneven = extra is not None and not np.array_equal(
            extra, rules.pseudocounts.get("start", 0)
        )
        if method.is_independent and (is_uneven or "transitions" in rules.groups):
            raise ValueError(
                "independent training has weights, and no transitions to fix, tie or smooth in "
                'part; call the weights "start"'
            )
        estimator = Estimator(rules)
        if method.is_independent or stationary:
            bound = "transitions" if method.is_independent else "start"
            counts = {name: v for name, v in rules.pseudocounts.items() if name != bound}
            estimator = Estimator(
                replace(rules, pseudocounts=counts),
                "mixture" if method.is_independent else "stationary",
            )
        return Problem(
            self._sequences, estimator, method.tol, self._pins, elsewhere=self._elsewhere
        )

    def _run(self, model: HMM, problem: Problem) -> Run:
        method = self._method
        if method.is_adjusted:
            assert method.segmentation is not None
            limits = Limits(
                Evidence(model, self._sequences, self._pins),
                self._n_observed == self._sequences.length,
                method.segmentation,
                problem.estimator.rules,
                method.table,
                int(self._rng.integers(2**63)),
                method.name == "sva",
            )
            self._adjustment = Adjustment(
                self._sequences, limits, method.name == "va2", method.stabilises
            )
        problem = problem._replace(
            tol=method.tol, segmentation=method.segmentation, adjustment=self._adjustment
        )
        return Run(model, problem).advance(self._max_iter, self._on_step)

    def _whereabouts(self, model: HMM, state: int) -> str:
        path = decode(Evidence(model, self._sequences, self._pins), "viterbi", None, None)
        at = np.flatnonzero(path == state)
        for position in at[:_MOST_LOOKS].tolist():
            if not model.emissions.is_missing(self._sequences.window(position, position + 1)):
                shown = example(self._sequences, position)
                return f"a degenerate state holds {len(at)} of the observations: {shown}"
        return "a degenerate state holds no observation outright"

    def _result(self, run: Run, n_free: int) -> FitResult:
        degenerate, empty = (np.flatnonzero(mask).tolist() for mask in (run.collapsed, run.empty))
        notes = list(self._adjustment.limits.notes.values()) if self._adjustment else []
        if run.drifted_at is not None:
            notes.append(f"adjusted steps drifted, so EM took over at iteration {run.drifted_at}")
        if degenerate and self._elsewhere is None:
            notes.append(self._whereabouts(run.model, degenerate[0]))
        settled = "converged" if run.has_settled else "iteration limit"
        return FitResult(
            model=run.model,
            log_likelihood=run.history[-1],
            history=np.array(run.history),
            status="degenerate" if degenerate else "empty state" if empty else settled,
            degenerate_states=tuple(degenerate),
            empty_states=tuple(empty),
            n_parameters=n_free,
            n_observations=self._n_observed,
            method=self._method.name,
            notes=tuple(notes),
        )


def _unconstrained(template: Emissions, fitted: HMM) -> HMM:
    """Zeros that a fit arrived at were free, except those of outcomes that never occur."""
    values = {name: part.values for name, part in template.parameters().items()}
    for name, (kind, found, _) in fitted.emissions.parameters().items():
        if kind == "distribution" and name.endswith("probs"):
            occurs = found.any(axis=0)
            values[name] = np.broadcast_to(occurs / occurs.sum(), found.shape)
    uniform = np.full((fitted.n_states,) * 2, 1 / fitted.n_states)
    return HMM(uniform, template.with_values(values), uniform[0])


def _require_irreducible(model: HMM, purpose: str) -> None:
    if pair := unreachable_pair(model._chain.pattern, model._chain.values[0]):
        raise ValueError(
            f"{purpose} needs a stationary law, but init never leads from state {pair[0]} to "
            f"state {pair[1]}; allow that move"
        )


def _reordered(result: FitResult, order: Ints) -> FitResult:
    model, places = result.model, np.argsort(order).tolist()
    transitions = model.transitions[np.ix_(order, order)]
    return replace(
        result,
        model=HMM(transitions, model.emissions.reordered(order), model.start[order]),
        degenerate_states=tuple(sorted(places[state] for state in result.degenerate_states)),
        empty_states=tuple(sorted(places[state] for state in result.empty_states)),
    )
