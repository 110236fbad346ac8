"""The training loop: assign, then re-estimate."""

from typing import NamedTuple

import numpy as np

from hmmseg._probabilities import EMPTY_WEIGHT, frequencies
from hmmseg._types import Array
from hmmseg.chains import with_values
from hmmseg.emissions.base import Rules
from hmmseg.evidence import Evidence
from hmmseg.hmm import HMM
from hmmseg.revealed import Pins
from hmmseg.sequences import Sequences
from hmmseg.training.assignment import Assignment, Statistics

_EMPTY_STATE = 0.01  # expected observations


class Problem(NamedTuple):
    sequences: Sequences
    assignment: Assignment
    rules: Rules
    tol: float
    pins: tuple[Pins, ...] = ()


class Run:
    """One model being improved. `history` holds its objective after 0, 1, 2, ... steps."""

    def __init__(self, model: HMM, problem: Problem) -> None:
        self.model, self.problem = model, problem
        self.history: list[float] = []
        self.n_moves = int(np.count_nonzero(model._chain.least_values))  # a zero stays zero
        self.has_settled = False
        self.empty: Array = np.zeros(model.n_states, bool)

    def advance(self, n_steps: int) -> "Run":
        """Take up to `n_steps`, stopping once one changes the objective by less than `tol`."""
        sequences, assignment, rules, tol, pins = self.problem
        del self.history[-1:]
        for steps_left in range(n_steps, -1, -1):
            evidence = Evidence(self.model, sequences, pins)
            statistics = assignment.statistics(evidence) if steps_left else None
            self.history.append(
                statistics.objective if statistics else assignment.objective(evidence)
            )
            self.has_settled = (
                len(self.history) > 1 and abs(self.history[-1] - self.history[-2]) < tol
            )
            if statistics is None or self.has_settled:
                break
            if (chain := self.model._chain).index is None:
                arrivals = np.bincount(chain.pattern.targets, statistics.moves, len(self.empty))
                self.empty = statistics.starts + arrivals < _EMPTY_STATE
            self.model = reestimate(self.model, statistics, rules)
        return self

    @property
    def collapsed(self) -> Array:
        return self.model.emissions.collapsed(self.problem.rules)

    @property
    def merit(self) -> tuple[bool, float]:
        """Larger is better. The likelihood of a collapsed state says nothing, so it never wins."""
        return not self.collapsed.any(), self.history[-1]


def reestimate(model: HMM, statistics: Statistics, rules: Rules) -> HMM:
    transitions, start = model.transitions, model.start
    if "transitions" not in rules.fixed:
        chain, sources = model._chain, model._chain.pattern.sources
        totals = np.add.reduceat(statistics.moves, chain.pattern.first[:-1])[sources]
        shares = statistics.moves / np.maximum(totals, EMPTY_WEIGHT)
        transitions = with_values(
            transitions, chain, np.where(totals > EMPTY_WEIGHT, shares, chain.values[0])
        )
    if "start" not in rules.fixed:
        start = frequencies(statistics.starts, start)
    return HMM(transitions, model.emissions.estimate(statistics.emissions, rules), start)
