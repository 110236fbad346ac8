"""Assigning observations to states: the first half of each training step."""

from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np

from hmmseg._backend.driver import SMOOTHING, sweep
from hmmseg._backend.protocol import GAUSSIAN, SCORES, Block, Counts, Outcome
from hmmseg._types import Floats
from hmmseg.evidence import Evidence
from hmmseg.inference import log_likelihoods
from hmmseg.model import sum_product_of


class Statistics(NamedTuple):
    """All that re-estimation needs to know of an assignment."""

    objective: float
    starts: Floats
    moves: Floats  # by slot
    emissions: Floats


class Assignment(Protocol):
    def statistics(self, evidence: Evidence) -> Statistics: ...

    def objective(self, evidence: Evidence) -> float:
        """Return what `statistics` would, more cheaply."""


class Expectation:
    """Each observation goes to every state by its posterior probability, as in EM."""

    def statistics(self, evidence: Evidence) -> Statistics:
        model, family = evidence.model, evidence.model.emissions
        chain, n_states = sum_product_of(model), model.n_states

        def visit(block: Block) -> tuple[Outcome, Statistics | None]:
            kind, data, parameters, row_values = block.source[:4]
            posterior = np.empty(data.shape) if kind == SCORES else None
            summed = None
            if parameters is not None:
                summed = np.empty(
                    parameters.shape if kind == GAUSSIAN else (len(parameters), n_states)
                )
            counts = Counts(np.empty(n_states), np.empty(chain.n_slots), summed)
            outcome = chain.forward_backward(block, posterior=posterior, counts=counts)
            if outcome.impossible_at >= 0:
                return outcome, None
            if summed is None:
                assert posterior is not None
                x = evidence.sequences.window(block.start, block.stop)
                summed = family.statistics(x, posterior)
            elif row_values is not None:
                summed = family.statistics(row_values, summed[:-1])
            total = float(outcome.log_likelihoods.sum())
            return outcome, Statistics(total, counts.starts, counts.moves, summed)

        def merge(first: Statistics | None, second: Statistics | None) -> Statistics | None:
            if first is None or second is None:
                return None
            return Statistics(
                first.objective + second.objective,
                first.starts + second.starts,
                first.moves + second.moves,
                family.merge(first.emissions, second.emissions),
            )

        size = 8 * chain.n_slots + 24 * sum(family.free_parameters().values())
        total = reduce(
            merge, sweep(chain, evidence, SMOOTHING, visit, merge=merge, value_bytes=size)
        )
        assert total is not None
        return total

    def objective(self, evidence: Evidence) -> float:
        return float(log_likelihoods(evidence, allow_impossible=False).sum())
