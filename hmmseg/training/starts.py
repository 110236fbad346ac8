"""Varied starting models.

Each comes from clustering the data: either single observations, which finds states that are far
apart, or averages over windows, which finds states that differ little but last long.
"""

import numpy as np

from hmmseg._probabilities import toward_uniform
from hmmseg._types import Array, Floats
from hmmseg.emissions.base import Rules, Startable
from hmmseg.hmm import HMM

_LEAST_POINTS = 4096  # clustered for each start
_LLOYD_STEPS = 4


def starting_models(
    template: Startable, x: Array, rules: Rules, n_starts: int, rng: np.random.Generator
) -> list[HMM]:
    n_states = template.n_states or 1
    levels = standardised(template.features(x, rng))
    # States may differ in spread alone, as the calm and the wild days of a price do.
    with_spreads = np.hstack([levels, standardised(np.abs(levels))])
    widest = max(len(x) / (3 * n_states), 2)
    models = []
    for i in range(n_starts):
        # The windows of odd starts cover the range of widths evenly, on a log scale.
        width = int(2 * (widest / 2) ** ((i + rng.uniform(-1, 1)) / n_starts)) if i % 2 else 1
        points = _window_means(with_spreads if i % 4 == 3 else levels, width)
        positions = np.arange(len(x))
        if len(x) > (n_points := max(_LEAST_POINTS, 16 * n_states)):
            positions = rng.choice(len(x), n_points, replace=False)
        windows = positions // width
        centres = _cluster(points[windows], n_states, is_careful=i % 8 < 5, rng=rng)
        labels = _nearest(points[windows], centres)
        following = _nearest(points[np.minimum(windows + 1, len(points) - 1)], centres)

        blur = 1e-3 if i == 0 else 10 ** rng.uniform(-3, -0.3)
        weights = toward_uniform(np.eye(n_states)[labels], blur)
        emissions = template.estimate(template.statistics(x[positions], weights), rules).loosened()
        # Single observations that are often mislabelled hide how long states last.
        slowness = 10 if i % 4 == 2 else width
        transitions = _label_moves(labels, following, n_states) / slowness
        transitions += np.eye(n_states) * (1 - 1 / slowness)
        models.append(HMM(transitions, emissions, np.full(n_states, 1 / n_states)))
    return models


def standardised(features: Floats) -> Floats:
    """Give each column mean 0 and variance 1, with 0 where it is missing."""
    present = ~np.isnan(features)
    counts = np.maximum(present.sum(axis=0), 1)
    centred = np.where(present, features - np.nansum(features, axis=0) / counts, 0)
    spreads = np.sqrt((centred**2).sum(axis=0) / counts)
    return np.asarray(centred / np.where(spreads > 0, spreads, 1))


def _window_means(features: Floats, width: int) -> Floats:
    if width == 1:
        return features
    edges = np.arange(0, len(features), width)
    return np.add.reduceat(features, edges) / np.diff(edges, append=len(features))[:, None]


def _cluster(points: Floats, n_centres: int, is_careful: bool, rng: np.random.Generator) -> Floats:
    """Return k-means centres from greedy k-means++ seeds, or else just random points."""
    centres = points[rng.integers(len(points), size=n_centres)]
    if not is_careful:
        return centres
    nearest = _distances(points, centres[:1])[:, 0]
    for k in range(1, n_centres):
        odds = nearest + 1e-12
        candidates = points[rng.choice(len(points), 4, p=odds / odds.sum())]
        trials = np.minimum(_distances(points, candidates), nearest[:, None])
        best = trials.sum(axis=0).argmin()
        centres[k], nearest = candidates[best], trials[:, best]
    for _ in range(_LLOYD_STEPS):
        members = np.eye(n_centres)[_nearest(points, centres)]
        sizes = members.sum(axis=0)[:, None]
        centres = np.where(sizes > 0, members.T @ points / np.maximum(sizes, 1), centres)
    return centres


def _distances(points: Floats, centres: Floats) -> Floats:
    squares = (points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1)
    return np.asarray(np.maximum(squares, 0))


def _nearest(points: Floats, centres: Floats) -> Array:
    return np.asarray(((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1))


def _label_moves(labels: Array, following: Array, n_states: int) -> Floats:
    counts = np.bincount(labels * n_states + following, minlength=n_states**2) + 1 / n_states
    rows = counts.reshape(n_states, n_states)
    return toward_uniform(rows / rows.sum(axis=1, keepdims=True), 0.05)
