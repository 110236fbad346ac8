"""Looking past the end of the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hmmseg._backend.driver import sweep
from hmmseg._backend.fallback.source import scores_of
from hmmseg._backend.protocol import Block, Outcome, log, log_sum
from hmmseg._backend.tasks import FORWARD
from hmmseg._checks import as_count
from hmmseg._types import Floats
from hmmseg.emissions import Emissions
from hmmseg.evidence import Evidence, check_values
from hmmseg.model import sum_product_of
from hmmseg.sequences import Sequences, as_array

_MOST_STEPS = 1 << 24


@dataclass(frozen=True, eq=False)
class Forecast:
    """What follows a sequence, given all of it. Row h is for h + 1 steps past its end.

    Attributes
    ----------
    states : ndarray, shape (steps, K)
        The probability of each state.
    """

    states: Floats
    emissions: Emissions

    @property
    def mean(self) -> Floats:
        """That of the observation, with shape (steps,) or (steps, d)."""
        return self.states @ self._moments()[0]

    @property
    def variance(self) -> Floats:
        """That of each column of the observation."""
        means, variances = self._moments()
        spreads = variances + (means - self.mean[:, None]) ** 2
        return np.asarray(np.einsum("hk,hk...->h...", self.states, spreads))

    def log_density(self, values: Any) -> Floats:
        """Return (steps, m): the log probability, or log density, of each of m observations."""
        sequences = Sequences([self.emissions.conform(as_array(values, "x"), "x")], None, False)
        check_values(self.emissions, sequences)
        table = np.empty((len(self.states), sequences.length))
        for start, window in sequences.windows(self.states.shape[1]):
            scores = scores_of(self.emissions.source(window))
            for row, law in zip(table, self.states, strict=True):
                row[start : start + len(scores)] = log_sum(scores + log(law))
        return table

    def _moments(self) -> tuple[Floats, Floats]:
        if (moments := self.emissions.moments()) is None:
            raise ValueError(f"{self.emissions.family} observations have no mean; use log_density")
        return moments


def forecast(evidence: Evidence, steps: int) -> list[Forecast]:
    """Return one for each sequence."""
    steps = as_count(steps, "steps", 1, _MOST_STEPS)
    model, sizes = evidence.model, evidence.sequences.lengths()
    recursion = sum_product_of(model)

    def visit(block: Block) -> tuple[Outcome, Floats]:
        table = np.empty((block.stop - block.start, model.n_states))
        return recursion.forward(block, table), table[block.stops - 1]

    last_filters = (row for rows in sweep(recursion, evidence, FORWARD, visit) for row in rows)
    forecasts = []
    for size in sizes:
        states = np.empty((steps, model.n_states))
        states[0] = model._chain.propagate(next(last_filters), size - 1) if size else model.start
        for step in range(1, steps):
            states[step] = model._chain.propagate(states[step - 1], size - 1 + step)
        forecasts.append(Forecast(states, model.emissions))
    return forecasts
