"""Observations that between them show how a family's states differ."""

from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from hmmseg._backend.fallback.source import scores_of
from hmmseg._types import Array, Floats
from hmmseg.emissions import Categorical, Emissions, Gaussian

_SAMPLED = 4096
_MOST_SCORES = 1 << 20


class Probes(NamedTuple):
    values: Array
    scores: Floats  # (m, K)
    is_alphabet: bool  # whether these are all the observations that there are


def probes_of(emissions: Emissions, per_state: int = _SAMPLED) -> Probes | None:
    """Return the whole alphabet, or else a fixed sample from each state."""
    n_states = emissions.n_states or 1
    if isinstance(emissions, Categorical):
        values = np.flatnonzero(emissions.probs.any(axis=0))
    elif emissions.can_sample:
        most = _MOST_SCORES // (n_states * max(n_states, emissions.n_columns or 1))
        states = np.repeat(np.arange(n_states, dtype=np.int32), max(min(per_state, most), 1))
        values = np.unique(emissions.sample(states, np.random.default_rng(0)), axis=0)
    else:
        return None
    return Probes(values, score(emissions, values), isinstance(emissions, Categorical))


def distinct_rows(table: Array) -> Array:
    """Return the place of the first row of each kind, in the order of their bytes."""
    rows = np.ascontiguousarray(table + table.dtype.type(0)).reshape(len(table), -1)  # no -0.0
    return np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True)[1]


def score(emissions: Emissions, values: Array) -> Floats:
    return scores_of(emissions.source(emissions.conform(values, "x")))


def is_line(emissions: Emissions) -> bool:
    return isinstance(emissions, Gaussian) and (emissions.n_columns or 1) == 1


def winning_intervals(emissions: Emissions, state: int, leads: Floats) -> list[tuple[float, float]]:
    """Find where, on the line, a state's score plus its lead beats that of each other state."""
    assert isinstance(emissions, Gaussian)
    if (leads == -np.inf).any():
        return []
    centre, unit = emissions.means.flat[state], np.sqrt(emissions.variances.flat[state])
    means, variances = (
        (emissions.means.ravel() - centre) / unit,
        emissions.variances.ravel() / emissions.variances.flat[state],
    )
    # Twice the advantage over each rival, as a quadratic in the state's own standard units.
    rivals = np.column_stack(
        [
            1 / variances - 1,
            -2 * means / variances,
            means**2 / variances + np.log(variances) + 2 * leads,
        ]
    )[(leads < np.inf) & (np.arange(len(leads)) != state)]
    a, b, c = rivals.T
    with np.errstate(divide="ignore", invalid="ignore"):
        q = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2
        crossings = np.append(q / a, c / q)
    roots = np.unique(crossings[np.isfinite(crossings)]).tolist()
    intervals: list[tuple[float, float]] = []
    for low, high in pairwise([-np.inf, *roots, np.inf]):
        if (rivals @ inside(low, high) ** np.array([2, 1, 0]) > 0).all():
            intervals.append((float(centre + unit * low), float(centre + unit * high)))
    return intervals


def inside(low: float, high: float) -> float:
    if np.isinf(low) or np.isinf(high):
        return (
            0.0 if low == -high else high - 1 - abs(high) if np.isinf(low) else low + 1 + abs(low)
        )
    return (low + high) / 2


def box_around(emissions: Gaussian, centre: Floats, allowance: float) -> Floats:
    """Return the half widths of a box in which no difference of two scores moves by `allowance`."""
    precisions = np.linalg.inv(emissions.covariances)
    slopes = np.einsum(
        "kij,kj->ki", precisions, emissions.means.reshape(len(precisions), -1) - centre
    )
    units, size = np.sqrt(emissions.variances.reshape(slopes.shape).min(axis=0)), 10.0
    for a, b in combinations(range(len(slopes)), 2):
        linear = np.abs(slopes[a] - slopes[b]) @ units
        square = units @ np.abs(precisions[a] - precisions[b]) @ units / 2
        if divisor := linear + np.sqrt(linear**2 + 4 * square * allowance):
            size = min(size, 2 * allowance / divisor)
    return np.asarray(size * units)


def box_probabilities(emissions: Gaussian, low: Floats, high: Floats) -> Floats:
    """Return the probability of a box in each state."""
    from scipy import special, stats

    means = emissions.means.reshape(emissions.n_states, -1)
    if "covariances" in emissions.arguments() and means.shape[1] > 1:
        units = np.sqrt(emissions.variances)
        laws = (
            stats.multivariate_normal(cov=matrix / np.outer(unit, unit), allow_singular=True)
            for matrix, unit in zip(emissions.covariances, units, strict=True)
        )
        corners = zip(laws, (low - means) / units, (high - means) / units, strict=True)
        return np.maximum([law.cdf(upper, lower_limit=lower) for law, lower, upper in corners], 0)
    ends = (np.array([low, high])[:, None] - means) / np.sqrt(
        emissions.variances.reshape(means.shape)
    )
    ends = np.where(ends[0] > 0, -ends[::-1], ends)  # the lower tail keeps its digits
    return np.asarray((special.ndtr(ends[1]) - special.ndtr(ends[0])).prod(axis=1))
