"""Real numbers and vectors."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.fallback.source import scores_of, statistics_of
from hmmseg._backend.protocol import GAUSSIAN, MIXTURE, SCORES, Source
from hmmseg._checks import as_parameters, read_only, require
from hmmseg._probabilities import EMPTY_WEIGHT
from hmmseg._types import Array, Floats, States
from hmmseg.emissions import covariance
from hmmseg.emissions.base import Fault, Startable, as_floats, as_rows, first_fault
from hmmseg.parameters import FIXED, Kind, Rules, Values
from hmmseg.resolution import Resolution
from hmmseg.sequences import Sequences

_MOST_COLUMNS = 1 << 16
_MOST_IN_KERNEL = 64  # correlated columns; with more, a matrix product is as quick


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
    kinds: ClassVar[dict[str, Kind]] = {
        "means": "location",
        "variances": "positive",
        "covariances": "covariance",
    }
    takes_rows = True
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
        return read_only(as_rows(self.variances)[:, None, :] * np.eye(self.n_columns or 1))

    @property
    def n_states(self) -> int:
        return len(self.means)

    @property
    def n_columns(self) -> int | None:
        return self.means.shape[1] if self.means.ndim == 2 else None

    def source(self, x: Array) -> Source:
        rows = as_rows(as_floats(x))
        if not self._is_full:
            return Source(GAUSSIAN, rows, self._coefficients)
        if self.suits_mixture_kernel(rows):
            return Source(MIXTURE, rows, self._coefficients[:, None])
        return Source(SCORES, covariance.log_densities(rows, self.covariances, self._coefficients))

    def suits_mixture_kernel(self, rows: Floats) -> bool:
        """Tell whether nothing is missing, or so far out that states might score alike."""
        if self._is_full and rows.shape[1] > _MOST_IN_KERNEL:
            return False
        return bool(-self._reach < rows.min(initial=0) and rows.max(initial=0) < self._reach)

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
            rows = as_rows(noise)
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
        near = unit.with_values(unit.estimate(statistics, Rules(Resolution(x))))
        return cls(near.means, covariances=near.covariances)

    def statistics(self, x: Array, weights: Floats) -> Floats:
        if not self._is_full:
            return statistics_of(self.source(x), weights)
        rows = as_rows(as_floats(x))
        return covariance.moments(rows, weights, as_rows(self.means), self.covariances)

    def summed_statistics(self, source: Source, sums: Floats) -> Floats:
        return sums.reshape(self._coefficients.shape)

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

    @property
    def can_score_statistics(self) -> bool:
        return not self._is_full

    def score_statistics(self, statistics: Floats) -> float:
        is_seen = statistics[..., 0] > 0
        weights, centres, squares = statistics[is_seen].T
        means, scales, peaks = self._coefficients[is_seen].T
        shifts, spreads = (centres - means) * scales, np.sqrt(squares) * scales
        return float(weights @ (peaks - shifts**2) - spreads @ spreads)

    def estimate(self, statistics: Floats, rules: Rules) -> Values:
        weights, centres = statistics[..., 0], statistics[..., 1]
        means = self._best_means(weights, centres, rules)
        shifts = np.where(weights > EMPTY_WEIGHT, centres - means, 0)
        squares = statistics[..., 2:] + weights[..., None] * self._products(shifts)
        if (prior := rules.priors.get("means")) is not None:  # it counts as one more observation
            totals, counts = prior.reshape(2, *means.shape)
            squares += self._products(
                (totals - counts * means) / np.sqrt(np.maximum(counts, 1e-300))
            )

        def floored(spreads: Floats) -> Floats:
            found = covariance.variances_of(spreads) if self._is_full else spreads
            least = rules.resolution.least_variances(means, found)
            return (covariance.regularised if self._is_full else np.maximum)(spreads, least)

        values = {"means": means.reshape(self.means.shape)}
        if self._is_full:
            values["covariances"] = rules.pooled(
                "covariances", self.covariances, squares, weights[..., None], floored
            )
        else:
            values["variances"] = rules.pooled(
                "variances", as_rows(self.variances), squares[..., 0], weights, floored
            ).reshape(self.means.shape)
        return values

    def collapsed(self, rules: Rules) -> Array:
        variances = as_rows(self.variances)
        if self._is_full:
            is_free = covariance.variances_of(rules.is_free("covariances", self.covariances.shape))
        else:
            is_free = rules.is_free("variances", variances.shape)
        if not is_free.any():
            return super().collapsed(rules)
        is_narrow = variances <= 2 * rules.resolution.least_variances(
            as_rows(self.means), variances
        )
        if is_narrow.any():
            is_narrow &= ~rules.resolution.is_idle
        if self._is_full:
            eigenvalues = covariance.least_eigenvalues(self.covariances)
            is_narrow |= eigenvalues[:, None] <= 2 * covariance.LEAST_EIGENVALUE
        return np.asarray(np.logical_and(is_narrow, is_free).any(axis=1))

    def _best_means(self, weights: Floats, centres: Floats, rules: Rules) -> Floats:
        """Return the most likely means, given the current spreads."""
        old, groups = as_rows(self.means), rules.groups.get("means")
        if "means" in rules.fixed:
            return old
        if "means" in rules.priors:
            return rules.pooled("means", old, centres * weights, weights)
        if groups is None:
            return np.where(weights > EMPTY_WEIGHT, centres, old)
        if not self._is_full:
            trust = weights * (self.variances.max() / as_rows(self.variances))
            return rules.pooled("means", old, centres * trust, trust)
        from scipy.linalg import block_diag

        # With correlated columns, this is generalised least squares.
        precision = block_diag(*np.linalg.inv(self.covariances) * weights[..., None])
        members = (groups[:, None] == np.unique(groups[groups != FIXED])).astype(float)
        start = rules.pooled("means", old, old, np.ones(old.shape)).ravel()
        matrix, pull = members.T @ precision @ members, precision @ (centres.ravel() - start)
        scales = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
        steps = np.linalg.lstsq(matrix * scales * scales[:, None], pull @ members * scales)[0]
        return np.asarray(start + members @ (steps * scales)).reshape(old.shape)

    def _products(self, deviations: Floats) -> Floats:
        """Multiply (K, d) deviations in pairs if the covariance is full, and else square them."""
        return deviations[..., None] * (
            deviations[:, None] if self._is_full else deviations[..., None]
        )

    @cached_property
    def _coefficients(self) -> Floats:
        if self._is_full:
            return covariance.whitening(as_rows(self.means), self.covariances)
        variances = as_rows(self.variances)
        coefficients = np.empty((*variances.shape, 3))
        coefficients[..., 0] = as_rows(self.means)
        coefficients[..., 1] = np.sqrt(0.5) / np.sqrt(variances)
        coefficients[..., 2] = -0.5 * (np.log(variances) + np.log(2 * np.pi))
        return coefficients

    @cached_property
    def _reach(self) -> float:
        steepest = float(np.abs(self._coefficients[..., 1:-1]).max()) * (self.n_columns or 1)
        return min(1e12 / steepest, 1e150) - float(np.abs(self.means).max())


def _require_shape(values: Floats, name: str, shape: tuple[int, ...], means: Floats) -> None:
    if values.shape != shape:
        raise ValueError(
            f"{name} has shape {values.shape} but means has shape {means.shape}; give shape {shape}"
        )
