"""Varied starting models.

Each comes from clustering the data: either single observations, which finds states that are far
apart, or averages over windows, which finds states that differ little but last long. Later
ones vary a fitted model, by giving up one of its states and splitting another.
"""

from functools import cached_property

import numpy as np

from hmmseg._backend.fallback.source import scores_of
from hmmseg._backend.pattern import ranges
from hmmseg._backend.protocol import finite
from hmmseg._probabilities import toward_uniform
from hmmseg._types import Array, Floats
from hmmseg.emissions.base import Startable
from hmmseg.evidence import Evidence
from hmmseg.hmm import HMM
from hmmseg.inference import posterior
from hmmseg.revealed import Pins
from hmmseg.sequences import Sequences
from hmmseg.training.estimation import Estimator

_LEAST_POINTS = 2048  # clustered for each start
_MOST_WEIGHTS = 1 << 24  # points times states
_MOST_POSITIONS = 1 << 18  # that features are made for
_LLOYD_STEPS = 4
_STICKINESS = 4  # stays that a sticky variation gains for each move
_FIRST_ESTIMATES = 4  # for a family that only steps toward its maximum


class Starts:
    """With labels, clusters are matched to them, so that states keep their numbers.

    Attributes
    ----------
    is_determined : bool
        Whether one start will do.
    """

    def __init__(
        self,
        template: Startable,
        sequences: Sequences,
        pins: tuple[Pins, ...],
        estimator: Estimator,
        rng: np.random.Generator,
    ) -> None:
        self._template, self._estimator, self._rng = template, estimator, rng
        self._n_states, self._n_drawn = template.n_states or 1, 0
        excerpt = sequences.excerpt(max(_MOST_POSITIONS, 256 * self._n_states))
        self._excerpt = excerpt
        self._x = excerpt.window(0, excerpt.length)
        self._levels = standardised(template.features(self._x, rng))
        self._labelled, self._labels = self._x[:0], np.zeros(0, np.intp)
        n_known = self._read_labels(sequences, pins[0]) if pins else 0
        is_assigned = self._n_states == 1 or n_known == sequences.length
        self.is_determined = is_assigned and template.varied(rng) == template

    def draw(self, count: int) -> list[HMM]:
        # The windows of odd starts cover the range of widths evenly, on a log scale.
        places = (np.arange(count) + self._rng.uniform(-1, 1, count)) / count
        first, self._n_drawn = self._n_drawn, self._n_drawn + count
        return [self._start(first + i, place) for i, place in enumerate(places)]

    def in_stages(self, count: int) -> list[HMM]:
        """Suppose that each sequence goes through the states in order, at an uneven pace."""
        n_states, models = self._n_states, []
        for i in range(count):
            positions, pace = self._positions(), 2 ** (-i / count)
            stages = (self._progress**pace * n_states).astype(np.intp)
            labels = stages[positions]
            following = np.maximum(stages[np.minimum(positions + 1, len(stages) - 1)], labels)
            weights = toward_uniform(np.eye(n_states)[labels], 1e-3)
            model = self._model(
                self._x[positions], weights, _label_moves(labels, following, n_states)
            )
            if not len(self._labels) and "start" not in self._estimator.rules.fixed:
                model = self._estimator.conformed(
                    model.replace(start=toward_uniform(np.eye(n_states)[0], 0.1))
                )
            models.append(model)
        return models

    @cached_property
    def _progress(self) -> Floats:
        """The share of its sequence that lies before each position."""
        sizes = self._excerpt.lengths()
        owners, steps = ranges(np.zeros_like(sizes), sizes)
        return np.asarray(steps / sizes[owners])

    def vary(self, models: list[HMM], count: int) -> list[HMM]:
        """Most variations are on the first model."""
        tables = [posterior(Evidence(loosened(model), self._excerpt), None) for model in models]
        return [
            self._variation(tables[0 if i % 3 < 2 else i // 3 % len(tables)], i)
            for i in range(count)
        ]

    def _variation(self, table: Floats, i: int) -> HMM:
        n_states, length, rng = self._n_states, len(table), self._rng
        positions = self._positions()
        shares, following = table[positions], table[np.minimum(positions + 1, length - 1)]
        # A state is cheap to give up if it is small, or much confused with another.
        sizes = shares.sum(axis=0) + 1e-9
        overlaps = (shares.T @ shares + 1e-9) / np.outer(sizes, np.sqrt(sizes))
        np.fill_diagonal(overlaps, 0)
        odds = (overlaps / overlaps.max()).ravel() ** (1 if i % 2 else 3)
        spare, heir = divmod(int(rng.choice(n_states**2, p=odds / odds.sum())), n_states)
        for rows in (shares, following):
            rows[:, heir] += rows[:, spare]
            rows[:, spare] = 0
        odds = np.sqrt(shares.sum(axis=0))
        split = heir if i % 8 == 7 else int(rng.choice(n_states, p=odds / odds.sum()))
        keys = self._keys(3 if i % 8 == 6 else i % 4)
        cut = keys[rng.choice(positions, 3, p=shares[:, split] / shares[:, split].sum())]
        # A split by value is gentle, and its chain sticky. Otherwise the halves would follow the
        # noise and switch at every step, from which EM seldom recovers.
        blur = 0.3 if i % 8 in (0, 2, 4) else 0.02
        for rows, at in ((shares, positions), (following, np.minimum(positions + 1, length - 1))):
            rows[:, spare] = rows[:, split] * np.where(keys[at] > np.median(cut), 1 - blur, blur)
            rows[:, split] -= rows[:, spare]
        moves = shares.T @ following + 0.1 / n_states
        if i % 2 == 0:
            moves += np.diag(_STICKINESS * moves.sum(axis=1))
        weights = toward_uniform(shares, 1e-3)
        return self._model(self._x[positions], weights, moves / moves.sum(axis=1, keepdims=True))

    def _keys(self, kind: int) -> Floats:
        """Return what to split a state by: its values, their averages, or the time."""
        length, rng = len(self._x), self._rng
        if kind == 3:
            return (
                self._progress
                if len(self._excerpt.stops) > 1 and rng.random() < 0.5
                else np.arange(length, dtype=float)
            )
        features = self._with_spreads if rng.random() < 0.25 else self._levels
        keys = features @ rng.standard_normal(features.shape[1])
        width = int(2 * (length / 8) ** rng.uniform(0, 0.7)) + 1 if kind == 1 else 1
        return _window_means(keys[:, None], width).ravel()[np.arange(length) // width]

    def _positions(self) -> Array:
        per_state = min(max(_MOST_WEIGHTS // self._n_states**2, 2), 64)
        length, n_points = len(self._x), max(_LEAST_POINTS, per_state * self._n_states)
        return self._rng.integers(length, size=n_points) if length > n_points else np.arange(length)

    def _read_labels(self, sequences: Sequences, pins: Pins) -> int:
        """Keep some labelled observations of each state, and return how many there are in all."""
        is_single = ((pins.scores == 0).sum(axis=1) == 1)[pins.rows]
        positions, labels = (
            pins.positions[is_single],
            pins.scores.argmax(axis=1)[pins.rows[is_single]],
        )
        sizes = np.bincount(labels, minlength=1)
        is_kept = self._rng.random(len(labels)) * sizes[labels] < _LEAST_POINTS
        at, self._labels = positions[is_kept], labels[is_kept]
        parts = [w[at[(at >= a) & (at < a + len(w))] - a] for a, w in sequences.windows()]
        self._labelled = np.concatenate(parts)
        return len(labels)

    @cached_property
    def _with_spreads(self) -> Floats:
        """States may differ in spread alone, as the calm and the wild days of a price do."""
        return np.hstack([self._levels, standardised(np.abs(self._levels))])

    def _start(self, i: int, place: float) -> HMM:
        n_states, length, rng = self._n_states, len(self._x), self._rng
        widest = max(length / (3 * n_states), 2)
        width = int(2 * (widest / 2) ** max(place, 0)) if i % 2 else 1
        points = _window_means(self._with_spreads if i % 4 == 3 else self._levels, width)
        positions = self._positions()
        windows = positions // width
        centres = _cluster(points[windows], n_states, is_careful=i % 8 < 5, rng=rng)
        labels = _nearest(points[windows], centres)
        following = _nearest(points[np.minimum(windows + 1, len(points) - 1)], centres)

        blur = 1e-3 if i == 0 else 10 ** rng.uniform(-3, -0.3)
        x, weights = self._x[positions], toward_uniform(np.eye(n_states)[labels], blur)
        # Single observations that are often mislabelled hide how long states last.
        slowness = 10 if i % 4 == 2 else width
        transitions = _label_moves(labels, following, n_states) / slowness
        transitions += np.eye(n_states) * (1 - 1 / slowness)
        if i % 12 == 8:  # states that alternate
            transitions = toward_uniform(np.eye(n_states)[_cycle(n_states, rng)], 0.5)
        return self._model(x, weights, transitions)

    def _model(self, x: Array, weights: Floats, transitions: Floats) -> HMM:
        n_states, emissions = self._n_states, self._estimate(x, weights)
        if len(self._labels):
            order = self._matched(emissions)
            known = np.eye(n_states)[self._labels] * (0.2 * len(x) / len(self._labels))
            weights = np.vstack([weights[:, order], known])
            emissions = self._estimate(np.concatenate([x, self._labelled]), weights)
            transitions = transitions[np.ix_(order, order)]
        model = HMM(transitions, emissions.varied(self._rng), np.full(n_states, 1 / n_states))
        return self._estimator.conformed(model)

    def _estimate(self, x: Array, weights: Floats) -> Startable:
        emissions, rules = self._template, self._estimator.rules
        for _ in range(_FIRST_ESTIMATES if emissions.is_iterative else 1):
            values = emissions.estimate(emissions.statistics(x, weights), rules)
            emissions = emissions.with_values(values).loosened()
        return emissions

    def _matched(self, emissions: Startable) -> Array:
        """Return the cluster that each state should be."""
        from scipy.optimize import linear_sum_assignment

        scores = scores_of(emissions.source(self._labelled))
        regrets = np.minimum(finite(scores.max(axis=1))[:, None] - scores, 10)
        return linear_sum_assignment(np.eye(self._n_states)[self._labels].T @ regrets)[1]


def loosened(model: HMM) -> HMM:
    """Allow for what other data hold, and those that the model was fitted to did not."""
    return HMM(toward_uniform(model.transitions), model.emissions.loosened(), model.start)


def _cycle(n_states: int, rng: np.random.Generator) -> Array:
    order = rng.permutation(n_states)
    return np.roll(order, -1)[np.argsort(order)]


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
