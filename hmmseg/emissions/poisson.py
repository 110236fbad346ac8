"""Counts."""

from functools import cached_property
from math import lgamma, pi
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.protocol import SCORES, Source, log
from hmmseg._checks import as_parameters, require
from hmmseg._probabilities import EMPTY_WEIGHT
from hmmseg._types import Array, Floats, Ints, States
from hmmseg.emissions.base import Fault, Rules, Startable, as_floats, first_fault
from hmmseg.emissions.tables import Table, is_count, rows_of_floats, values_then_missing
from hmmseg.sequences import Sequences

_COUNT_LIMIT = 2.0**53  # from here on, float64 skips whole numbers
_TABLE_SIZE = 1 << 16  # the most log densities in a table
_SMALL_PEAKS = np.array([k * np.log(max(k, 1)) - k - lgamma(k + 1) for k in range(32)])


class Poisson(Startable):
    """Each state emits a Poisson count.

    Parameters
    ----------
    rates : array_like, shape (K,)
        The mean count in each state.
    """

    family = "poisson"
    rates: Floats

    def __init__(self, rates: ArrayLike) -> None:
        vars(self)["rates"] = as_parameters(rates, "rates", "K,")
        require(self.rates >= 0, self.rates, "rates", "a rate cannot be negative")
        require(self.rates <= _COUNT_LIMIT, self.rates, "rates", "give at most 2**53")

    def arguments(self) -> dict[str, Any]:
        return {"rates": self.rates}

    @property
    def n_states(self) -> int:
        return len(self.rates)

    def source(self, x: Array) -> Source:
        largest = float(np.fmax.reduce(x, initial=0))
        if largest * self.n_states >= _TABLE_SIZE:
            counts, indices = np.unique(as_floats(x), return_inverse=True)
            return Source(SCORES, self._log_densities(counts)[indices])
        n_counts = 1 << int(largest).bit_length()
        if n_counts not in self._tables:
            counts = values_then_missing(n_counts)
            self._tables[n_counts] = Table(counts, self._log_densities(counts))
        rows = rows_of_floats(x, n_counts) if x.dtype.kind == "f" else x
        return self._tables[n_counts].source(rows)

    def direct_source(self, x: Array) -> Source | None:
        if x.dtype not in (np.int64, np.uint8):
            return None
        counts = np.arange(
            min(2 * self.rates.max() + 30, _TABLE_SIZE // self.n_states + 1), dtype=float
        )
        return Table(counts, self._log_densities(counts)).source(x)

    def find_fault(self, x: Array) -> Fault | None:
        counts = as_floats(x)
        is_faulty = ~is_count(counts, _COUNT_LIMIT) & ~np.isnan(counts)
        return first_fault(is_faulty, x, "; give a whole number from 0 to 2**53, or NaN if missing")

    def step_bytes(self, n_states: int) -> int:
        return 32 + 16 * n_states

    def sample(self, states: States, rng: np.random.Generator) -> Array:
        return rng.poisson(self.rates[states])

    def moments(self) -> tuple[Floats, Floats]:
        return self.rates, self.rates

    @classmethod
    def template(cls, x: Sequences, n_states: int, **options: Any) -> Self:
        return cls(np.ones(n_states), **options)

    def features(self, x: Array, rng: np.random.Generator) -> Floats:
        return np.sqrt(as_floats(x))[:, None]

    def statistics(self, x: Array, weights: Floats) -> Floats:
        known = is_count(x, _COUNT_LIMIT)
        return np.asarray(np.array([known, np.where(known, x, 0)], float) @ weights)

    def estimate(self, statistics: Floats, rules: Rules) -> Self:
        if "rates" in rules.fixed:
            return self
        weights, sums = statistics
        rates = sums / np.maximum(weights, EMPTY_WEIGHT)
        return self.replace(rates=np.where(weights > EMPTY_WEIGHT, rates, self.rates))

    def loosened(self) -> Self:
        return self.replace(rates=np.maximum(self.rates, 1e-6))

    def free_parameters(self) -> dict[str, int]:
        return {"rates": self.n_states}

    def state_order(self) -> Ints:
        return np.argsort(self.rates, kind="stable")

    @cached_property
    def _tables(self) -> dict[int, Table]:
        return {}

    def _log_densities(self, x: Floats) -> Floats:
        """Take each relative to the best rate, x itself, so that large counts cancel no digits."""
        is_valid = is_count(x, _COUNT_LIMIT)
        counts = np.where(is_valid & (x > 0), x, 1)[:, None]
        excess = self.rates - counts
        log_ratios = np.where(
            self.rates < counts / 2,
            log(self.rates) - np.log(counts),
            np.log1p(np.maximum(excess / counts, -0.5)),
        )
        scores: Floats = counts * log_ratios - excess + _log_peaks(counts)
        scores[x == 0] = -self.rates
        scores[~is_valid] = -np.inf
        scores[np.isnan(x)] = 0
        return scores


def _log_peaks(counts: Floats) -> Floats:
    """The log probability of each count when it is the rate, by Stirling's series if large."""
    z = 1 / counts**2
    series = (1 / 12 - z * (1 / 360 - z * (1 / 1260 - z / 1680))) / counts
    small = _SMALL_PEAKS[np.minimum(counts, len(_SMALL_PEAKS) - 1).astype(np.intp)]
    return np.where(counts < len(_SMALL_PEAKS), small, -0.5 * np.log(2 * pi * counts) - series)
