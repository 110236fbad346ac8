"""Real numbers and vectors."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.fallback.source import scores_of, statistics_of
from hmmseg._backend.protocol import GAUSSIAN, SCORES, Source
from hmmseg._checks import as_parameters, read_only, require
from hmmseg._probabilities import EMPTY_WEIGHT
from hmmseg._types import Array, Floats, Ints, States
from hmmseg.emissions import covariance
from hmmseg.emissions.base import Fault, Rules, Startable, as_floats, first_fault
from hmmseg.emissions.resolution import Resolution
from hmmseg.sequences import Sequences

_MOST_COLUMNS = 1 << 16


class Gaussian(Startable):
    """Each state emits a normal number, or a normal vector of d columns.

    Parameters
    ----------
    means : array_like, shape (K,) or (K, d)
    variances : array_like, shape (), (K,) or (K, d), optional
        Variances, not standard deviations, of columns that are independent in each state.
    covariances : array_like, shape (K, d, d), optional
        Give these or `variances`. Both are attributes either way.

    Examples
    --------
    >>> Gaussian([0, 3], 0.25)
    Gaussian(means=[0, 3], variances=[0.25, 0.25])
    """

    family = "gaussian"
    options = ("covariance",)
    means: Floats
    variances: Floats
    _is_full: bool

    def __init__(
        self,
        means: ArrayLike,
        variances: ArrayLike | None = None,
        *,
        covariances: ArrayLike | None = None,
    ) -> None:
        centres = as_parameters(means, "means", "K,", "K, d")
        if centres[0].size > _MOST_COLUMNS:
            raise ValueError(f"means has {centres[0].size} columns; use at most {_MOST_COLUMNS}")
        if variances is not None and covariances is None:
            spreads = as_parameters(variances, "variances", "", "K,", "K, d")
            _require_shape(spreads, "variances", centres.shape[: spreads.ndim], centres)
            require(spreads > 0, spreads, "variances", "a variance must be positive")
            if spreads.shape != centres.shape:
                spreads = read_only(np.broadcast_to(spreads.T, centres.T.shape).T.copy())
        elif covariances is not None and variances is None:
            matrices = as_parameters(covariances, "covariances", "K, d, d")
            n_columns = centres[0].size
            _require_shape(matrices, "covariances", (len(centres), n_columns, n_columns), centres)
            vars(self)["covariances"] = covariance.check_covariances(matrices)
            spreads = read_only(covariance.variances_of(matrices).reshape(centres.shape))
        else:
            raise ValueError("give exactly one of variances and covariances")
        vars(self).update(means=centres, variances=spreads, _is_full=variances is None)

    def arguments(self) -> dict[str, Any]:
        if self._is_full:
            return {"means": self.means, "covariances": self.covariances}
        return {"means": self.means, "variances": self.variances}

    @cached_property
    def covariances(self) -> Floats:
        return read_only(self._rows(self.variances)[:, None, :] * np.eye(self.n_columns or 1))

    @property
    def n_states(self) -> int:
        return len(self.means)

    @property
    def n_columns(self) -> int | None:
        return self.means.shape[1] if self.means.ndim == 2 else None

    def source(self, x: Array) -> Source:
        if not self._is_full:
            return Source(GAUSSIAN, self._rows(as_floats(x)), self._coefficients)
        rows, means = self._rows(as_floats(x)), self._rows(self.means)
        return Source(
            SCORES, covariance.log_densities(rows, means, self.covariances, self._whitened)
        )

    def direct_source(self, x: Array) -> Source | None:
        return self.source(x) if x.dtype == np.float64 and not self._is_full else None

    def find_fault(self, x: Array) -> Fault | None:
        fault = first_fault((scores_of(self.source(x)) == -np.inf).all(axis=1), x, "")
        if fault is None:
            return None
        if np.isinf(x[fault.position]).any():
            mend = "; give a finite number, or NaN if it is missing"
        else:
            mend = ", too far from every mean to score; correct it, or make it NaN (missing)"
        return fault._replace(problem=fault.problem + mend)

    def step_bytes(self, n_states: int) -> int:
        column_bytes = super().step_bytes(n_states)
        return 4 * column_bytes + 16 * n_states if self._is_full else column_bytes

    def sample(self, states: States, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((len(states), *self.means.shape[1:]))
        if not self._is_full:
            noise *= np.sqrt(self.variances)[states]
        for state, factor in enumerate(
            np.linalg.cholesky(self.covariances) if self._is_full else ()
        ):
            rows = self._rows(noise)
            rows[states == state] = rows[states == state] @ factor.T
        noise += self.means[states]
        return noise

    def moments(self) -> tuple[Floats, Floats]:
        return self.means, self.variances

    @classmethod
    def template(cls, x: Sequences, n_states: int, **options: Any) -> Self:
        kind = options.pop("covariance", "diagonal")
        if kind not in ("diagonal", "full"):
            raise ValueError(f"covariance is {kind!r}; choose 'diagonal' or 'full'")
        unit = cls(np.zeros((n_states, *x.window(0, 1).shape[1:2])), 1)
        if kind == "diagonal":
            return unit
        # Missing entries will be filled in from these emissions, so they must be near the data.
        excerpt = x.excerpt(4096)
        values = as_floats(unit.conform(excerpt.window(0, excerpt.length), "x"))
        values = np.where(np.abs(values) < 1e150, values, np.nan)
        statistics = unit.statistics(values, np.ones((len(values), n_states)))
        near = unit.estimate(statistics, Rules(frozenset(), Resolution(x)))
        return cls(near.means, covariances=near.covariances)

    def features(self, x: Array, rng: np.random.Generator) -> Floats:
        return self._rows(as_floats(x))

    def statistics(self, x: Array, weights: Floats) -> Floats:
        if not self._is_full:
            return statistics_of(self.source(x), weights)
        rows = self._rows(as_floats(x))
        return covariance.moments(rows, weights, self._rows(self.means), self.covariances)

    def merge(self, first: Floats, second: Floats) -> Floats:
        weights = first[..., 0] + second[..., 0]
        shares = second[..., 0] / np.where(weights > 0, weights, 1)
        shifts = second[..., 1] - first[..., 1]
        merged = first + second
        # Move from the heavier mean, since the other may be far off and carry no weight.
        rest = first[..., 0] / np.where(weights > 0, weights, 1)
        merged[..., 1] = np.where(
            shares < 0.5, first[..., 1] + shifts * shares, second[..., 1] - shifts * rest
        )
        merged[..., 2:] += self._products(shifts * np.sqrt(first[..., 0] * shares))
        return merged

    def estimate(self, statistics: Floats, rules: Rules) -> Self:
        weights, centres = statistics[..., 0], statistics[..., 1]
        is_used, old_means = weights > EMPTY_WEIGHT, self._rows(self.means)
        means = old_means if "means" in rules.fixed else np.where(is_used, centres, old_means)
        changed = {"means": means.reshape(self.means.shape)}
        if rules.fixed.isdisjoint(("variances", "covariances")):
            spreads = statistics[..., 2:] / np.maximum(weights, EMPTY_WEIGHT)[..., None]
            spreads += self._products(np.where(is_used, centres - means, 0))
            found = covariance.variances_of(spreads) if self._is_full else spreads[..., 0]
            least = _least_variances(means, np.where(is_used, found, np.inf), rules)
            if self._is_full:
                spreads = covariance.regularised(spreads, least)
                changed["covariances"] = np.where(is_used[..., None], spreads, self.covariances)
            else:
                spreads = np.maximum(spreads[..., 0], least)
                variances = np.where(is_used, spreads, self._rows(self.variances))
                changed["variances"] = variances.reshape(self.means.shape)
        return self.replace(**changed)

    def collapsed(self, rules: Rules) -> Array:
        if not rules.fixed.isdisjoint(("variances", "covariances")):
            return super().collapsed(rules)
        least = _least_variances(self._rows(self.means), self._rows(self.variances), rules)
        is_narrow = (self._rows(self.variances) <= 2 * least).any(axis=1)
        if self._is_full:
            eigenvalues = covariance.least_eigenvalues(self.covariances)
            is_narrow |= eigenvalues <= 2 * covariance.LEAST_EIGENVALUE
        return np.asarray(is_narrow)

    def free_parameters(self) -> dict[str, int]:
        counts = {"means": self.means.size, "variances": self.means.size}
        if self._is_full:
            counts["covariances"] = counts.pop("variances") * ((self.n_columns or 1) + 1) // 2
        return counts

    def state_order(self) -> Ints:
        return np.lexsort(np.hstack([self._rows(self.means), self._rows(self.variances)]).T[::-1])

    @staticmethod
    def _rows(values: Floats) -> Floats:
        return values if values.ndim == 2 else values[:, None]

    def _products(self, deviations: Floats) -> Floats:
        """Multiply (K, d) deviations in pairs if the covariance is full, and else square them."""
        return deviations[..., None] * (
            deviations[:, None] if self._is_full else deviations[..., None]
        )

    @cached_property
    def _coefficients(self) -> Floats:
        variances = self._rows(self.variances)
        coefficients = np.empty((*variances.shape, 3))
        coefficients[..., 0] = self._rows(self.means)
        coefficients[..., 1] = np.sqrt(0.5) / np.sqrt(variances)
        coefficients[..., 2] = -0.5 * (np.log(variances) + np.log(2 * np.pi))
        return coefficients

    @cached_property
    def _whitened(self) -> tuple[Floats, Floats]:
        return covariance.whitening(self.covariances)


def _least_variances(means: Floats, variances: Floats, rules: Rules) -> Floats:
    """A state any narrower has all but a millionth of its weight on one value, or is rounding."""
    gaps = rules.resolution.upper_bound
    if not (variances > 1e-5 * gaps**2).all():  # only then is a pass over the data worth its time
        gaps = rules.resolution.least
    deviations = np.maximum(1e-3 * gaps, 8 * np.spacing(np.abs(means)))
    return np.asarray(np.maximum(deviations**2, 1e-290))


def _require_shape(values: Floats, name: str, shape: tuple[int, ...], means: Floats) -> None:
    if values.shape != shape:
        raise ValueError(
            f"{name} has shape {values.shape} but means has shape {means.shape}; give shape {shape}"
        )
