"""The training loop: assign, re-estimate, and adjust."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmmseg._types import Array
from hmmseg.counting import Statistics, expected_statistics
from hmmseg.emissions import Emissions
from hmmseg.emissions.base import as_rows
from hmmseg.errors import ImpossibleObservationError
from hmmseg.evidence import Evidence
from hmmseg.hmm import HMM
from hmmseg.inference import log_likelihoods
from hmmseg.parameters import Rules, Values
from hmmseg.revealed import Pins
from hmmseg.sequences import Sequences
from hmmseg.training.adjustment import Adjustment
from hmmseg.training.assignment import Segmentation
from hmmseg.training.data import Elsewhere
from hmmseg.training.estimation import Estimator

_EMPTY_STATE = 0.01  # expected observations
_FEW_VISITS, _NARROW = 6, 0.01  # of a spike: its observations, and its variance over the others'
_MOST_HALVINGS = 8
_STEADY_STEPS = 6


class Problem(NamedTuple):
    """Without a segmentation, the method is EM."""

    sequences: Sequences
    estimator: Estimator
    tol: float
    pins: tuple[Pins, ...] = ()
    segmentation: Segmentation | None = None
    adjustment: Adjustment | None = None
    accelerates: bool = False  # whether every third step of EM is an extrapolation
    elsewhere: Elsewhere | None = None  # if `sequences` are only an excerpt


class _Point(NamedTuple):
    model: HMM
    log_likelihood: float
    objective: float  # with the pseudocounts
    statistics: Statistics | None


class Run:
    """One model being improved. `history` holds its log-likelihood after 0, 1, 2, ... steps."""

    def __init__(self, model: HMM, problem: Problem) -> None:
        self.model, self.problem = model, problem
        self.history: list[float] = []
        self.objectives: list[float] = []
        self.has_settled = False
        self.drifted_at: int | None = None
        self._visits = np.full(model.n_states, np.inf)
        self._statistics: Statistics | None = None
        self._best: _Point | None = None
        self._gain = 1.0
        self._trail, self._longest_reach = [model], 4.0

    def advance(
        self, n_steps: int, on_step: Callable[[float], None], is_final: bool = True
    ) -> "Run":
        """Take up to `n_steps`, stopping once one changes the objective by less than `tol`."""
        if not self.history:
            self._move_to(self._assess(self.model, n_steps > 0))
        for steps_left in reversed(range(n_steps)):
            if self.has_settled:
                break
            goes_on = steps_left > 0 or not is_final
            leap = self._leap(goes_on) if len(self._trail) == 3 else None
            self._move_to(leap or self._next(goes_on))
            change = abs(self.objectives[-1] - self.objectives[-2])
            self.has_settled = change < self.problem.tol and not leap
            if self.problem.accelerates:
                self._trail.append(self.model)
            on_step(self.history[-1])
        return self

    @property
    def collapsed(self) -> Array:
        emissions, rules = self.model.emissions, self.problem.estimator.rules
        is_small = (self._visits < _FEW_VISITS) & ~self.empty
        return np.asarray(emissions.collapsed(rules) | _spikes(emissions, is_small, rules))

    @property
    def empty(self) -> Array:
        return self._visits < _EMPTY_STATE

    @property
    def merit(self) -> tuple[bool, float]:
        """Larger is better. The likelihood of a collapsed state says nothing, so it never wins."""
        return not self.collapsed.any(), self.objectives[-1]

    def _evidence(self, model: HMM) -> Evidence:
        return Evidence(model, self.problem.sequences, self.problem.pins)

    def _expect(self, model: HMM) -> Statistics:
        elsewhere = self.problem.elsewhere
        return elsewhere.expect(model) if elsewhere else expected_statistics(self._evidence(model))

    def _assess(self, model: HMM, goes_on: bool) -> _Point:
        elsewhere, statistics = self.problem.elsewhere, None
        if goes_on and self.problem.segmentation is None:
            statistics = self._expect(model)
            total = statistics.log_likelihood
        elif elsewhere:
            total = elsewhere.score(model)
        else:
            total = float(log_likelihoods(self._evidence(model), allow_impossible=False).sum())
        return _Point(model, total, self.problem.estimator.objective(model, total), statistics)

    def _move_to(self, point: _Point) -> None:
        self.model, self._statistics = point.model, point.statistics
        self.history.append(point.log_likelihood)
        self.objectives.append(point.objective)
        is_guarded = self.problem.adjustment and self.problem.adjustment.stabilises
        if is_guarded and (not self._best or point.objective > self._best.objective):
            self._best = point

    def _next(self, goes_on: bool) -> _Point:
        problem, model = self.problem, self.model
        if problem.segmentation is None:
            statistics = self._statistics or self._expect(model)
        else:
            statistics = problem.segmentation.statistics(self._evidence(model))
        self._visits = statistics.visits
        if problem.adjustment is None:
            proposals = [problem.estimator.values(model, statistics)]
        else:
            proposals = problem.adjustment.proposals(model, statistics, problem.estimator)
        point = self._take(proposals, goes_on)
        best = self._best
        if best and (point is None or point.objective < best.objective - self._slack()):
            return self._turn_to_em(best.model, goes_on)
        return point or _Point(model, self.history[-1], self.objectives[-1], self._statistics)

    def _leap(self, goes_on: bool) -> _Point | None:
        """How fast the gains shrink tells how far the maximum still is."""
        trail, self._trail = self._trail, [self.model]
        early, late = np.diff(self.objectives[-3:])
        if not (early > 0 and late > 0.1 * early):
            return None
        reach = 1 / max(1 - np.sqrt(late / early), 1 / self._longest_reach)
        model = self.problem.estimator.onward(trail, reach)
        point = self._try(model, goes_on) if model and not self.collapsed.any() else None
        if point is None or point.objective < self.objectives[-1]:
            self._longest_reach = max(reach / 3, 2)
            return None
        self._trail, self._longest_reach = [], max(self._longest_reach, min(3 * reach, 1e4))
        return point

    def _try(self, model: HMM, goes_on: bool) -> _Point | None:
        try:
            return self._assess(model, goes_on)
        except ImpossibleObservationError:  # a path that the model forbids may leave zeros
            return None

    def _take(self, proposals: list[Values], goes_on: bool) -> _Point | None:
        """Take the most likely proposal, or as much of it as does no harm."""
        share, least = self._damping(), self.objectives[-1] - self._slack()
        for _ in range(_MOST_HALVINGS):
            models = (self.problem.estimator.build(self.model, own, share) for own in proposals)
            points = [point for model in models if (point := self._try(model, goes_on))]
            if points and (best := max(points, key=lambda p: p.objective)).objective >= least:
                return best
            share /= 2
        return None

    def _slack(self) -> float:
        """How far the objective may fall. An adjusted fit is not quite the most likely one."""
        problem = self.problem
        if problem.adjustment and problem.adjustment.stabilises:
            return problem.estimator.count_free(self.model) * (10 + 1e-5 * problem.sequences.length)
        if problem.segmentation is None and self.model.emissions.is_iterative:
            return 1e-12 * abs(self.objectives[-1])
        return np.inf

    def _damping(self) -> float:
        """Methods without an objective may go round in circles, which shorter steps close."""
        segmentation, adjustment = self.problem.segmentation, self.problem.adjustment
        has_objective = segmentation is None or (
            segmentation.is_viterbi and not self.model.emissions.is_iterative
        )
        if not adjustment.stabilises if adjustment else has_objective:
            return 1
        rises = [b > a for a, b in pairwise(self.objectives[-_STEADY_STEPS - 1 :])]
        if rises[-2:] == [False, True]:
            self._gain /= 2
        elif len(rises) == _STEADY_STEPS and len(set(rises)) == 1:
            self._gain = min(1.25 * self._gain, 1)
        return self._gain

    def _turn_to_em(self, best: HMM, goes_on: bool) -> _Point:
        self.problem = self.problem._replace(segmentation=None, adjustment=None)
        self.drifted_at, self._best = len(self.history), None
        estimator, statistics = self.problem.estimator, self._expect(best)
        self._visits = statistics.visits
        return self._assess(estimator.build(best, estimator.values(best, statistics)), goes_on)


def _spikes(emissions: Emissions, is_small: Array, rules: Rules) -> Array:
    """Mark the states that owe their likelihood to a few values that happen to lie close."""
    spreads = {
        k: v for k, v in emissions.parameters().items() if v.kind in ("positive", "covariance")
    }
    is_free = spreads and all(rules.is_free(k, v.values.shape).all() for k, v in spreads.items())
    if is_small.all() or not is_small.any() or emissions.is_discrete or not is_free:
        return np.zeros_like(is_small)
    if (moments := emissions.moments()) is None:
        return np.zeros_like(is_small)
    variances = as_rows(moments[1])
    return np.asarray(
        is_small & (variances < _NARROW * variances[~is_small].min(axis=0)).any(axis=1)
    )
