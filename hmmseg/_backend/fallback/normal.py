"""Normal densities, their mixtures and their moments. Positions run along the last axis."""

import numpy as np

from hmmseg._backend.protocol import finite, log
from hmmseg._types import Floats

_LEAST_WEIGHT = 2.0**-900  # a smaller weight has lost digits in its products with the data


@np.errstate(over="ignore", invalid="ignore")
def scores(x: Floats, parameters: Floats) -> Floats:
    """Return (K, n) log densities. Only independent columns may be missing."""
    found = np.zeros((len(parameters), len(x)))
    if parameters.shape[-1] > 3:
        for row, own in zip(found, parameters, strict=True):
            z = own[:, 1:-1] @ (x.T - own[:, :1])
            row[:] = own[:, -1].sum() - np.einsum("dn,dn->n", z, z)
        return found
    for column, (mean, slope, peak) in zip(x.T, parameters.transpose(1, 2, 0), strict=True):
        widest = mean[slope == slope.min()]
        if np.ptp(widest):  # far enough out they would score alike, so that is refused
            reach = 2.0**46 * (np.ptp(mean) + 1 / slope.min())
            column = np.where(np.abs(column - widest[0]) > reach, np.inf, column)
        z = (column - mean[:, None]) * slope[:, None]
        np.add(found, peak[:, None] - z * z, out=found, where=~np.isnan(column))
    return found


def mixed_scores(joint: Floats) -> Floats:
    """Add up the (K, M, n) log densities of weighted components."""
    if joint.shape[1] == 1:
        return joint[:, 0]
    top = finite(joint.max(axis=1))
    return log(np.exp(joint - top[:, None]).sum(axis=1)) + top


def component_weights(joint: Floats, weights: Floats) -> Floats:
    """Share (K, n) weights out among the components, as (K * M, n)."""
    shares = np.exp(joint - finite(joint.max(axis=1, keepdims=True)))
    shares *= (weights / np.maximum(shares.sum(axis=1), 1))[:, None]
    return np.asarray(shares.reshape(-1, joint.shape[2]))


def column_moments(x: Floats, weights: Floats) -> Floats:
    """Return (K, d, 3): weight, mean, and sum of squared deviations from that mean."""
    found = np.zeros((len(weights), x.shape[1], 3))
    for c, column in enumerate(x.T):
        values, shares = column, weights
        if not (present := ~np.isnan(column)).all():
            values, shares = column[present], shares[:, present]
        total = np.einsum("kn->k", shares)
        used = total >= _LEAST_WEIGHT
        shares = shares[used]
        mean = shares @ values / total[used]
        deviations = values - mean[:, None]
        squares = np.einsum("kn,kn->k", shares * deviations, deviations)
        found[used, c] = np.column_stack([total[used], mean, squares])
    return found


def moments(columns: Floats, weights: Floats) -> Floats:
    """Return (d, 2 + d) for one state: weight, mean, and sums of products of deviations."""
    found = np.zeros((len(columns), 2 + len(columns)))
    if (total := weights.sum()) >= _LEAST_WEIGHT:
        found[:, 0], found[:, 1] = total, columns @ weights / total
        deviations = columns - found[:, 1:2]
        found[:, 2:] = (deviations * weights) @ deviations.T
    return found
