"""The log densities and the sufficient statistics of a source."""

import numpy as np

from hmmseg._backend.fallback import normal
from hmmseg._backend.protocol import GAUSSIAN, LINEAR, SCORES, TABLE, Source
from hmmseg._types import Array, Floats


def scores_of(source: Source) -> Floats:
    """Return the (n, K) log densities."""
    scores = _unpinned_scores(source)
    return scores if source.pins is None else scores + source.pins.values[source.pins.rows]


def _unpinned_scores(source: Source) -> Floats:
    kind, data, parameters = source[:3]
    if kind == SCORES:
        return data
    assert parameters is not None
    if kind == TABLE:
        return parameters[:, : parameters.shape[1] // 2].take(_rows_of(source), axis=0)
    if kind == LINEAR:
        return _linear_scores(data, parameters)
    if kind == GAUSSIAN:
        return normal.scores(data.reshape(len(data), -1), parameters).T
    return normal.mixed_scores(_component_scores(data, parameters)).T


def statistics_of(source: Source, weights: Floats) -> Floats:
    """Return what `Counts.emissions` holds, given (n, K) weights."""
    kind, data, parameters = source[:3]
    assert parameters is not None
    if kind == TABLE:
        rows = _rows_of(source)
        return np.column_stack([np.bincount(rows, own, len(parameters)) for own in weights.T])
    if kind == LINEAR:
        return np.asarray(weights.T @ data)
    shares = weights.T
    if kind != GAUSSIAN:
        shares = normal.component_weights(_component_scores(data, parameters), shares)
    if parameters.shape[-1] == 3:
        return normal.column_moments(data, shares).reshape(parameters.shape)
    return np.reshape([normal.moments(data.T, own) for own in shares], parameters.shape)


def _component_scores(x: Floats, parameters: Floats) -> Floats:
    flat = parameters.reshape(-1, *parameters.shape[2:])
    return normal.scores(x, flat).reshape(*parameters.shape[:2], -1)


@np.errstate(over="ignore", invalid="ignore")
def _linear_scores(terms: Floats, coefficients: Floats) -> Floats:
    scores = np.zeros((len(coefficients), len(terms)))
    for term, column in zip(terms.T, coefficients.T, strict=True):
        np.add(scores, column[:, None] * term, out=scores, where=term != 0)
    return np.fmax(scores, -np.inf).T


def _rows_of(source: Source) -> Array:
    assert source.parameters is not None
    rows, last = source.data.astype(np.intp), len(source.parameters) - 1
    return np.minimum(rows.view(np.uintp), last).view(np.intp)  # a negative number wraps round
