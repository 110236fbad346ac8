"""How soon later data stop mattering to a posterior."""

from bisect import bisect_left
from dataclasses import dataclass
from math import exp, inf, tanh
from typing import Any

import numpy as np

from hmmseg._backend.fallback.source import scores_of
from hmmseg._backend.protocol import log
from hmmseg._checks import as_count, as_non_negative
from hmmseg._types import Floats
from hmmseg.emissions import Gaussian
from hmmseg.evidence import Evidence, observe
from hmmseg.inference import log_likelihoods
from hmmseg.infinite.assumptions import check_assumptions
from hmmseg.infinite.margins import entries_of
from hmmseg.infinite.probes import box_around, box_probabilities, probes_of
from hmmseg.model import Model, sum_product_of
from hmmseg.sampling import sample
from hmmseg.streams.chunks import open_block
from hmmseg.streams.futures import SETTLED, Futures

_N_ENDS = 64
_SIMULATED = 1 << 20  # observations times states


@dataclass(frozen=True, eq=False)
class Forgetting:
    """Bounds on how far, in total variation, data more than `lag` ahead can move a posterior.

    Attributes
    ----------
    rate : float
        The factor by which the model's bound falls with each observation; 1 if none is known.
    is_sure : bool
        Whether that bound holds for all data, as when no move is forbidden, or only on average.
    measured_rate : float
        The typical factor on the data.
    data_bounds : ndarray
        By lag, the largest bound at 64 evenly spread places in the data, whatever might follow.
    """

    rate: float
    is_sure: bool
    measured_rate: float
    data_bounds: Floats
    _diameter: float
    _block: int

    def bound(self, lag: int) -> float:
        """Return the bound from the model alone."""
        lag = as_count(lag, "lag")
        if self.is_sure:
            return tanh(self._diameter * self.rate**lag / 4)
        return float(self.rate ** (lag - lag % self._block))

    def lag_for(self, tolerance: float, measured: bool = False) -> int | None:
        """Return the least lag at which the model's bound, or the measured one, is met."""
        tolerance = as_non_negative(tolerance, "tolerance")
        if measured:
            enough = np.flatnonzero(self.data_bounds <= tolerance)
            return int(enough[0]) if len(enough) else None
        lag = bisect_left(range(2**53), True, key=lambda lag: self.bound(lag) <= tolerance)
        return lag if lag < 2**53 else None

    def __repr__(self) -> str:
        kind = "sure" if self.is_sure else "on average"
        return f"Forgetting(rate {self.rate:.6g}, {kind}; measured {self.measured_rate:.3g})"


def forgetting(model: Model, x: Any = None) -> Forgetting:
    """Bound and measure forgetting, on one sequence `x` or else on simulated data."""
    log_moves = entries_of(model)[:-1]
    if x is None and not model.emissions.can_sample:
        raise ValueError(f"{model.emissions.family} emissions cannot be simulated; give x")
    if x is None:
        x = sample(model, np.array([_SIMULATED // model.n_states]), np.random.default_rng(0))[0]
    evidence = observe(model, x, None)
    if evidence.sequences.is_list or not evidence.length:
        raise ValueError("x is empty or is several sequences; give one")
    log_likelihoods(evidence, allow_impossible=False)
    measured = _measure(evidence)
    if log_moves.min() > -np.inf:
        diameter = _diameter(log_moves)
        return Forgetting(tanh(diameter / 4), True, *measured, diameter, 1)
    rate, block = _rate_on_average(model, np.exp(log_moves))
    return Forgetting(rate, False, *measured, inf, block)


def _diameter(logs: Floats) -> float:
    """The largest log of a cross ratio of a positive matrix."""
    return max(float(np.ptp(logs - row, axis=1).max()) for row in logs)


def _rate_on_average(model: Model, moves: Floats) -> tuple[float, int]:
    """Return a rate, and the size of the blocks that it comes from.

    A run of observations that only a primitive cluster emits, with bounded likelihood ratios,
    contracts by a known factor. Each block ends with such a run with a probability that is bounded
    below, whatever the state before it.
    """
    cluster, probes = check_assumptions(model).a1.witness, probes_of(model.emissions, 64)
    has_sets = model.emissions.is_discrete or isinstance(model.emissions, Gaussian)
    if cluster is None or probes is None or not has_sets:
        return 1, 1
    members, emissions = list(cluster), model.emissions
    is_member = np.isin(np.arange(len(moves)), members)
    fitting = np.flatnonzero(((probes.scores > -np.inf) == is_member).all(axis=1))
    if not len(fitting):
        return 1, 1
    spreads = np.ptp(probes.scores[fitting][:, members], axis=1)
    if isinstance(emissions, Gaussian):
        centre = np.ravel(probes.values[fitting[spreads.argmin()]])
        half = box_around(emissions, centre, 1)
        chances, spread = (
            box_probabilities(emissions, centre - half, centre + half),
            spreads.min() + 1,
        )
    else:
        is_used = spreads <= spreads.min() + 2
        chances, spread = (
            np.exp(probes.scores[fitting[is_used]]).sum(axis=0),
            spreads[is_used].max(),
        )

    within, best = moves[np.ix_(members, members)], (1.0, 1)
    power, run = within, chances * (moves @ chances)  # the chance of a run, by its first state
    for n_moves in range(1, (len(members) - 1) ** 2 + 2):
        if power.all():
            contraction = tanh((_diameter(log(power)) + 2 * (n_moves - 1) * spread) / 4)
            for lead in range(1, 4 * len(moves) + 64):
                run, block = moves @ run, n_moves + lead
                best = min(
                    best,
                    (exp(np.log1p(-min(run.min(), 1 - 1e-16) * (1 - contraction)) / block), block),
                )
            break
        power, run = power @ within / power.max(), chances * (moves @ run)
    return best


def _measure(evidence: Evidence) -> tuple[float, Floats]:
    model, recursion = evidence.model, sum_product_of(evidence.model)
    longest = min(max(evidence.length // 2, 1), _SIMULATED // (16 * model.n_states))
    ends, width = np.unique(np.linspace(longest, evidence.length, _N_ENDS).astype(int)), 32
    while True:
        width, curves, enter, at = min(4 * width, longest), [], log(model.start), 0
        for end in ends.tolist():
            for start in range(at, end - width, longest):
                block = open_block(evidence.source(start, min(start + longest, end - width)), enter)
                enter = recursion.forward(block).next_enter
            at, futures = end - width, Futures(enter)
            futures.add(recursion, np.array(scores_of(evidence.source(at, end)), order="C"))
            curves.append(np.maximum.accumulate(futures.outlook(recursion, False).distance)[::-1])
        if width == longest or np.max(curves, axis=0)[-1] <= SETTLED:
            break
    # Each curve is followed until it is lost in rounding.
    table = np.maximum(curves, SETTLED)
    lags = np.minimum((table > SETTLED).sum(axis=1), width - 1)
    drops = np.log(table[np.arange(len(table)), lags] / table[:, 0])
    return exp(drops.sum() / lags.sum()) if lags.any() else 0, np.max(curves, axis=0)
