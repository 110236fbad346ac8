"""The log densities and the sufficient statistics of a source."""

import numpy as np

from hmmseg._backend.protocol import GAUSSIAN, SCORES, Source
from hmmseg._types import Array, Floats

_LEAST_WEIGHT = 2.0**-900  # a smaller weight has lost digits in its products with the data


def scores_of(source: Source) -> Floats:
    """Return the (n, K) log densities."""
    scores = _unpinned_scores(source)
    return scores if source.pins is None else scores + source.pins.values[source.pins.rows]


def _unpinned_scores(source: Source) -> Floats:
    if source.kind == SCORES:
        return source.data
    assert source.parameters is not None
    if source.kind != GAUSSIAN:
        return source.parameters[:, : source.parameters.shape[1] // 2].take(
            _rows_of(source), axis=0
        )
    scores = np.zeros((len(source.parameters), len(source.data)))
    for column, parameters in zip(
        source.data.reshape(len(source.data), -1).T,
        source.parameters.transpose(1, 2, 0),
        strict=True,
    ):
        mean, slope, peak = parameters
        with np.errstate(over="ignore"):
            widest = mean[slope == slope.min()]
            if np.ptp(widest):  # far enough out they would score alike, so that is refused
                reach = 2.0**46 * (np.ptp(mean) + 1 / slope.min())
                column = np.where(np.abs(column - widest[0]) > reach, np.inf, column)
            z = (column - mean[:, None]) * slope[:, None]
            np.add(scores, peak[:, None] - z * z, out=scores, where=~np.isnan(column))
    return scores.T


def statistics_of(source: Source, weights: Floats) -> Floats:
    """Return what `Counts.emissions` holds, given (n, K) weights."""
    assert source.parameters is not None
    if source.kind != GAUSSIAN:
        rows, n_rows = _rows_of(source), len(source.parameters)
        return np.column_stack([np.bincount(rows, column, n_rows) for column in weights.T])
    moments = np.zeros(source.parameters.shape)
    for c, column in enumerate(source.data.T):
        values, shares = column, weights.T
        if not (present := ~np.isnan(column)).all():
            values, shares = column[present], shares[:, present]
        total = np.einsum("kn->k", shares)
        used = total >= _LEAST_WEIGHT
        shares = shares[used]
        mean = shares @ values / total[used]
        deviations = values - mean[:, None]
        squares = np.einsum("kn,kn->k", shares * deviations, deviations)
        moments[used, c] = np.column_stack([total[used], mean, squares])
    return moments


def _rows_of(source: Source) -> Array:
    assert source.parameters is not None
    rows, last = source.data.astype(np.intp), len(source.parameters) - 1
    return np.minimum(rows.view(np.uintp), last).view(np.intp)  # a negative number wraps round
