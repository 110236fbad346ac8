"""Mixtures of normal distributions."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.config import current_backend
from hmmseg._backend.fallback import normal
from hmmseg._backend.fallback.source import scores_of
from hmmseg._backend.protocol import MAX_COLUMNS, MIXTURE, SCORES, Source, log
from hmmseg._checks import as_count, as_parameters, as_probabilities
from hmmseg._probabilities import cumulative_rows, toward_uniform
from hmmseg._types import Array, Floats, Ints, States
from hmmseg.emissions.base import Fault, Startable, as_floats, as_rows
from hmmseg.emissions.gaussian import Gaussian
from hmmseg.parameters import Parameter, Rules, Values
from hmmseg.sequences import Sequences


class GaussianMixture(Startable):
    """Each state emits from one of its M normal components.

    Parameters
    ----------
    weights : array_like, shape (K, M)
    means : array_like, shape (K, M) or (K, M, d)
    variances : array_like, shape (), (K, M) or (K, M, d), optional
    covariances : array_like, shape (K, M, d, d), optional
        Give these or `variances`. Both are attributes either way.
    """

    family = "gaussian-mixture"
    options = ("n_components", "covariance")
    takes_rows = True
    weights: Floats
    means: Floats
    variances: Floats
    _components: Gaussian

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        variances: ArrayLike | None = None,
        *,
        covariances: ArrayLike | None = None,
    ) -> None:
        shares = as_probabilities(weights, "weights", "K, M")

        def flat(values: ArrayLike | None, name: str, *shapes: str) -> Any:
            array = None if values is None else as_parameters(values, name, *shapes)
            if array is None or not array.ndim:
                return array
            if array.shape[:2] != shares.shape:
                raise ValueError(
                    f"{name} has shape {array.shape} but weights has shape {shares.shape}; "
                    "give one for each component of each state"
                )
            return array.reshape(shares.size, *array.shape[2:])

        given = (
            flat(means, "means", "K, M", "K, M, d"),
            flat(variances, "variances", "", "K, M", "K, M, d"),
        )
        matrices = flat(covariances, "covariances", "K, M, d, d")
        try:
            components = Gaussian(*given, covariances=matrices)
        except ValueError as error:
            raise ValueError(f"with the components of all states in one row, {error}") from None
        vars(self).update(weights=shares, _components=components)
        vars(self).update(self._by_state(means=components.means, variances=components.variances))

    def arguments(self) -> dict[str, Any]:
        return {"weights": self.weights} | self._by_state(**self._components.arguments())

    @property
    def covariances(self) -> Floats:
        return self._by_state(matrices=self._components.covariances)["matrices"]

    @property
    def n_states(self) -> int:
        return len(self.weights)

    @property
    def n_columns(self) -> int | None:
        return self._components.n_columns

    def source(self, x: Array) -> Source:
        rows = as_rows(as_floats(x))
        if self.means[0].size <= MAX_COLUMNS and self._components.suits_mixture_kernel(rows):
            return Source(MIXTURE, rows, self._coefficients)
        return Source(SCORES, np.ascontiguousarray(normal.mixed_scores(self._joint(x)).T))

    def find_fault(self, x: Array) -> Fault | None:
        return self._components.find_fault(x)

    def step_bytes(self, n_states: int) -> int:
        return self._components.step_bytes(self.weights.size) + 32 * self.weights.size

    def sample(self, states: States, rng: np.random.Generator) -> Array:
        cumulative = cumulative_rows(self.weights)
        chosen = current_backend().draw(cumulative, states, rng.random(len(states)))
        return self._components.sample(states * self.weights.shape[1] + chosen, rng)

    def moments(self) -> tuple[Floats, Floats]:
        means = np.einsum("km,km...->k...", self.weights, self.means)
        spreads = self.variances + (self.means - means[:, None]) ** 2
        return means, np.einsum("km,km...->k...", self.weights, spreads)

    def parameters(self) -> dict[str, Parameter]:
        own = self.arguments()
        return {"weights": Parameter("distribution", self.weights)} | {
            name: Parameter(part.kind, own[name])
            for name, part in self._components.parameters().items()
        }

    @classmethod
    def template(cls, x: Sequences, n_states: int, **options: Any) -> Self:
        size = as_count(options.pop("n_components", 2), "n_components", 1, 1024)
        shared = Gaussian.template(x, n_states * size, **options).arguments()
        arrays = {name: a.reshape(n_states, size, *a.shape[1:]) for name, a in shared.items()}
        return cls(np.full((n_states, size), 1 / size), **arrays)

    def statistics(self, x: Array, weights: Floats) -> tuple[Floats, Floats]:
        shares = normal.component_weights(self._joint(x), weights.T * ~self.is_missing(x))
        counts = shares.sum(axis=1).reshape(self.weights.shape)
        return counts, self._components.statistics(x, shares.T)

    def summed_statistics(self, source: Source, sums: Floats) -> tuple[Floats, Floats]:
        return sums[:, :, 0, 0], self._components.summed_statistics(source, sums)

    def merge(self, first: Any, second: Any) -> tuple[Floats, Floats]:
        return first[0] + second[0], self._components.merge(first[1], second[1])

    def estimate(self, statistics: Any, rules: Rules) -> Values:
        weights = rules.shares("weights", self.parameters()["weights"], statistics[0])
        return {"weights": weights} | self._by_state(
            **self._components.estimate(statistics[1], rules)
        )

    def collapsed(self, rules: Rules) -> Array:
        return np.asarray(self._components.collapsed(rules).reshape(self.weights.shape).any(axis=1))

    def loosened(self) -> Self:
        return self.replace(weights=toward_uniform(self.weights))

    def varied(self, rng: np.random.Generator) -> Self:
        """Components that are all alike would stay so."""
        if self.weights.shape[1] == 1:
            return self
        offsets = np.sort(rng.standard_normal(self.means.shape), axis=1)
        offsets *= rng.choice([-1, 1], (self.n_states, 1, *offsets.shape[2:])) ** (
            np.arange(offsets[0, 0].size) > 0
        )
        offsets -= offsets.mean(axis=1, keepdims=True)
        return self.replace(means=self.means + offsets * np.sqrt(self.variances))

    def state_order(self) -> Ints:
        return np.lexsort(as_rows(self.moments()[0]).T[::-1])

    def _by_state(self, **arrays: Floats) -> Values:
        return {name: a.reshape(*self.weights.shape, *a.shape[1:]) for name, a in arrays.items()}

    def _joint(self, x: Array) -> Floats:
        """Return the (K, M, n) log densities of the weighted components."""
        scores = scores_of(self._components.source(x)).T.reshape(*self.weights.shape, len(x))
        return np.asarray(scores + log(self.weights)[..., None])

    @cached_property
    def _coefficients(self) -> Floats:
        weighted = self._components._coefficients.copy()
        weighted[:, 0, -1] += log(self.weights).ravel()
        return weighted.reshape(*self.weights.shape, *weighted.shape[1:])
