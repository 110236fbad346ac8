"""Normal distributions with full covariance matrices, some of whose columns may be missing."""

from collections.abc import Iterator

import numpy as np

from hmmseg._backend.fallback import normal
from hmmseg._checks import read_only, require
from hmmseg._probabilities import EMPTY_WEIGHT
from hmmseg._types import Array, Floats

LEAST_EIGENVALUE = 1e-10  # of an estimated correlation matrix
_FAR = -1e27  # a log density
_MOST_ASYMMETRY = 1e-6  # between two correlations


def check_covariances(covariances: Floats) -> Floats:
    """Return the matrices made exactly symmetric, if they are positive definite."""
    variances = variances_of(covariances)
    is_positive = (covariances > 0) | ~np.eye(variances.shape[1], dtype=bool)
    require(is_positive, covariances, "covariances", "a variance must be positive")
    mirrored = covariances.transpose(0, 2, 1)
    is_symmetric = np.abs(covariances - mirrored) <= _MOST_ASYMMETRY * _scales(variances)
    require(is_symmetric, covariances, "covariances", "make each matrix symmetric")
    symmetric = np.where(covariances == mirrored, covariances, covariances / 2 + mirrored / 2)
    for state, matrix in enumerate(symmetric):
        try:
            np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise ValueError(
                f"covariances[{state}] is not positive definite; drop columns that depend on "
                "others, or add a little to its diagonal"
            ) from None
    return read_only(symmetric)


def variances_of(covariances: Floats) -> Floats:
    return np.diagonal(covariances, axis1=1, axis2=2)


def whitening(means: Floats, covariances: Floats) -> Floats:
    """Return (K, d, d + 2): means, W and c, for the log density sum(c) - |W @ (x - mean)|^2."""
    factors = np.asarray(np.linalg.cholesky(covariances), np.float64) * np.sqrt(2)
    peaks = -np.log(np.sqrt(np.pi) * variances_of(factors))
    return np.concatenate([means[..., None], np.tril(np.linalg.inv(factors)), peaks[..., None]], 2)


def log_densities(x: Floats, covariances: Floats, whitened: Floats) -> Floats:
    scores, means = np.zeros((len(covariances), len(x))), whitened[..., 0]
    for rows, seen in _patterns(x):
        own = whitened if seen.all() else whitening(means[:, seen], covariances[:, seen][..., seen])
        scores[:, rows] = normal.scores(x[rows][:, seen], own)
        # Far enough out, states score alike though their means differ. That is refused.
        if not scores[0, rows].min() > _FAR and np.ptp(means[:, seen], axis=0).any():
            second, best = np.sort(scores[:, rows], axis=0)[-2:]
            scores[:, rows] = np.where(
                (best < _FAR) & (second >= best * (1 + 1e-14)), -np.inf, scores[:, rows]
            )
    return np.fmax(scores.T, -np.inf, order="C")


def moments(x: Floats, weights: Floats, means: Floats, covariances: Floats) -> Floats:
    """Return (K, d, 2 + d): weight, mean, and sums of products of deviations from that mean.

    A missing entry counts with its distribution given the rest of its row.
    """
    result = np.zeros((*means.shape, 2 + means.shape[1]))
    gapped = [(rows, seen) for rows, seen in _patterns(x) if not seen.all()]
    is_blank = np.asarray(np.isnan(x).all(axis=1))
    filled = np.where(is_blank[:, None], 0, x).T.copy()
    for state, (mean, matrix) in enumerate(zip(means, covariances, strict=True)):
        shares = np.where(is_blank, 0, weights[:, state])
        if shares.sum() < EMPTY_WEIGHT**2:
            continue
        products = result[state, :, 2:]
        for rows, seen in gapped:
            across = matrix[np.ix_(seen, ~seen)]
            slopes = np.linalg.solve(matrix[np.ix_(seen, seen)], across)
            expected = mean[~seen] + (x[rows][:, seen] - mean[seen]) @ slopes
            filled[np.flatnonzero(~seen)[:, None], rows] = expected.T
            unexplained = matrix[np.ix_(~seen, ~seen)] - across.T @ slopes
            products[np.ix_(~seen, ~seen)] += shares[rows].sum() * unexplained
        result[state] += normal.moments(filled, shares)
    return result


def regularised(covariances: Floats, least_variances: Floats) -> Floats:
    """Lift only what is too near to singular, by a rule that ignores each column's units."""
    variances = np.maximum(variances_of(covariances), least_variances)
    scales, diagonal = _scales(variances), np.eye(variances.shape[1], dtype=bool)
    values, vectors = np.linalg.eigh(np.where(diagonal, 1, covariances / scales))
    lifts = np.maximum(LEAST_EIGENVALUE - values, 0)
    lifted = (vectors * lifts[:, None, :]) @ vectors.transpose(0, 2, 1) * scales
    return np.asarray(np.where(diagonal, variances[:, None, :], covariances) + lifted)


def least_eigenvalues(covariances: Floats) -> Floats:
    """Return that of each correlation matrix."""
    correlations = covariances / _scales(variances_of(covariances))
    return np.asarray(np.linalg.eigvalsh(correlations)[:, 0], np.float64)


def _scales(variances: Floats) -> Floats:
    deviations = np.sqrt(variances)
    return deviations[:, :, None] * deviations[:, None, :]


def _patterns(x: Floats) -> Iterator[tuple[Array | slice, Array]]:
    """Group the rows that are not blank by the columns that they have; yield rows and columns."""
    present = ~np.isnan(x)
    if present.all():
        yield slice(None), present[0]
        return
    keys = np.packbits(present, axis=1)
    order = np.lexsort(keys.T)
    changes = np.flatnonzero((keys[order[1:]] != keys[order[:-1]]).any(axis=1))
    for rows in np.split(order, changes + 1):
        if present[rows[0]].any():
            yield rows, present[rows[0]]
