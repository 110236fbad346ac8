"""Taking the bias out of hard assignment."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hmmseg._types import Floats
from hmmseg.counting import Statistics
from hmmseg.emissions.base import as_floats, as_rows
from hmmseg.errors import ImpossibleObservationError
from hmmseg.hmm import HMM
from hmmseg.markov import stationary_law, unreachable_pair
from hmmseg.parameters import Values, corrected
from hmmseg.sequences import Sequences
from hmmseg.training.estimation import Estimator, parameters_of
from hmmseg.training.limits import Limits

_PSEUDOCOUNT = 0.5  # so that what one path happens to lack is not lost for ever
_EXACT_STEPS, _SIMULATED_STEPS = 500, 4  # toward a root, with the partition frozen
_ROOT_TOLERANCE = 1e-9


class Adjustment:
    """With `freezes`, as in VA2, each step inverts the limit under the current decoder."""

    def __init__(
        self, sequences: Sequences, limits: Limits, freezes: bool, stabilises: bool
    ) -> None:
        self._sequences, self.limits, self._freezes = sequences, limits, freezes
        self.stabilises = stabilises

    def proposals(self, model: HMM, found: Statistics, estimator: Estimator) -> list[Values]:
        """Return the adjusted step and, where that makes sense, the same step recentred."""
        estimate = self._smoothed(model, estimator, 1, True).values(model, found)
        values = self._step(model, model, found, estimate, self.limits.of(model), estimator)
        if self._freezes:
            values = self._root(model, found, estimate, values, estimator) or values
        if self.stabilises and (shifted := self._recentred(model, values, estimator)):
            return [values, shifted]
        return [values]

    def _smoothed(self, model: HMM, estimator: Estimator, scale: float, is_data: bool) -> Estimator:
        """Counts that stand for `scale` times the data get as many times the pseudocount."""
        given = estimator.rules.pseudocounts if is_data else {}
        counts = {
            name: np.asarray(given.get(name, 0) + _PSEUDOCOUNT * scale)
            for name, part in parameters_of(model).items()
            if part.kind in ("distribution", "probability")
        }
        rules = replace(
            estimator.rules, pseudocounts=counts, priors=estimator.rules.priors if is_data else {}
        )
        return Estimator(rules, "mixture" if estimator.chain == "mixture" else "free")

    def _step(
        self,
        model: HMM,
        author: HMM,
        found: Statistics,
        estimate: Values,
        limit: Statistics,
        estimator: Estimator,
    ) -> Values:
        """Correct the estimate by what `limit` shows of the bias at `author`."""
        scale = float(limit.visits.sum() / found.visits.sum())
        limit = limit._replace(
            starts=limit.starts * (scale * found.starts.sum() / limit.starts.sum())
        )
        biased = self._smoothed(model, estimator, scale, False).values(model, limit)
        is_empty = (found.visits == 0) | (limit.visits < 1e-9 * limit.visits.sum())
        rules, named, values = estimator.rules_for(model), parameters_of(model), {}
        for name, part in parameters_of(author).items():
            if name == "transitions" and estimator.chain == "mixture":
                values[name] = named[name].values
                continue
            new = corrected(part, estimate[name], biased[name])
            if name not in ("start", "transitions"):
                new[is_empty] = part.values[is_empty]
            values[name] = rules.nearest(name, named[name], new)
        return values

    def _root(
        self, model: HMM, found: Statistics, estimate: Values, values: Values, estimator: Estimator
    ) -> Values | None:
        """Find parameters whose data, assigned by `model`, would give `estimate`."""
        partition = self.limits.partition(model) if self.limits.has_formula(model) else None
        first = _length(values, {name: part.values for name, part in parameters_of(model).items()})
        for _ in range(_EXACT_STEPS if partition else _SIMULATED_STEPS):
            author = estimator.build(model, values)
            try:
                limit = (
                    partition.limit(author) if partition else self.limits.simulated(author, model)
                )
            except ImpossibleObservationError:
                return None
            before, values = values, self._step(model, author, found, estimate, limit, estimator)
            if not (length := _length(values, before)) <= 2 * first:
                return None
            if length <= max(1e-4 * first, _ROOT_TOLERANCE * _length(values, estimate)):
                return values
        return None if partition else values

    def _recentred(self, model: HMM, values: Values, estimator: Estimator) -> Values | None:
        """Shift all states alike, so that the model's mean is that of the data."""
        names = [k for k, part in model.emissions.parameters().items() if part.kind == "location"]
        rules, pattern = estimator.rules, model._chain.pattern
        names = [name for name in names if rules.is_free(name, values[name].shape).all()]
        if not names or unreachable_pair(pattern, values["transitions"]):
            return None
        law = values["start"]
        if estimator.chain != "mixture":
            law = stationary_law(pattern, values["transitions"])
        own = {name: values[name] for name in model.emissions.parameters()}
        if (moments := model.emissions.with_values(own).moments()) is None:
            return None
        shift = np.nan_to_num(self._mean - law @ as_rows(moments[0]))
        return values | {
            name: values[name] + shift[model.emissions.columns_of(name)] for name in names
        }

    @cached_property
    def _mean(self) -> Floats:
        sums: Any = 0
        for _, window in self._sequences.windows():
            rows = as_rows(as_floats(window))
            sums = sums + np.array([np.nansum(rows, axis=0), (rows == rows).sum(axis=0)])
        return np.asarray(sums[0] / np.where(sums[1] > 0, sums[1], np.nan))


def _length(first: Values, second: Values) -> float:
    """Compare steps by their largest change, relative to how much the states differ."""
    return max(
        float(np.abs(first[name] - second[name]).max() / (np.ptp(first[name]) or 1))
        for name in first
        if name != "transitions"
    )
