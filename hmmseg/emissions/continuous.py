"""Single real numbers that are not normal: amounts, angles and those with heavy tails."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.protocol import log
from hmmseg._types import Array, Floats
from hmmseg.emissions.base import as_floats, as_rows, numbers_in
from hmmseg.emissions.counts import log_peaks
from hmmseg.emissions.family import Family, Pool, newton_step
from hmmseg.parameters import Kind, Rules, Values, wrapped
from hmmseg.sequences import Sequences

_SHARPEST = 1e10  # a shape or a concentration; the sums that set a larger one have too few digits
_SHARPEST_LINEAR = 300  # past this, the terms of a log density cancel too many digits
_NEWTON_STEPS = 5


class Gamma(Family):
    """Each state emits a positive amount or, with some probability, exactly 0.

    Parameters
    ----------
    means : array_like, shape (K,)
        Of the positive amounts.
    shapes : array_like, shape (K,) or ()
        ``(mean / standard deviation)**2`` of the positive amounts.
    zero_probs : array_like, shape (K,) or ()
    """

    kinds: ClassVar[dict[str, Kind]] = {
        "means": "positive",
        "shapes": "positive",
        "zero_probs": "probability",
    }
    most: ClassVar[dict[str, float]] = {"shapes": _SHARPEST}
    domain = "a finite number, 0 or more"
    means: Floats
    shapes: Floats
    zero_probs: Floats

    def __init__(self, means: ArrayLike, shapes: ArrayLike, zero_probs: ArrayLike = 0) -> None:
        super().__init__(means, shapes, zero_probs)

    def accepts(self, x: Floats) -> Array:
        return (x >= 0) & (x < np.inf)

    def log_density(self, x: Floats, means: Floats, shapes: Floats, zero_probs: Floats) -> Floats:
        peaks = log_peaks(shapes) + np.log(shapes) + np.log1p(-zero_probs)
        logs = np.log(x)
        scores = shapes * (logs - (np.log(means) - 1) - x / means) + peaks - logs
        return np.where(x == 0, log(zero_probs), scores) if 0 in x else scores

    def draw(
        self, rng: np.random.Generator, means: Floats, shapes: Floats, zero_probs: Floats
    ) -> Array:
        amounts = np.maximum(rng.gamma(shapes, means / shapes), np.finfo(float).tiny)
        return np.where(rng.random(len(means)) < zero_probs, 0, amounts)

    def terms(self, x: Floats, **parameters: Floats) -> Sequence[Array]:
        return [x == 0, x > 0, x, np.log(x + (x == 0) if 0 in x else x)]

    def coefficients(self) -> Sequence[Floats | float] | None:
        if self.shapes.max() > _SHARPEST_LINEAR or self.means.min() < 1e-100:
            return None
        peaks = self.log_density(self.means, **self.arguments())
        constants = peaks + self.shapes - (self.shapes - 1) * np.log(self.means)
        return [0, log(self.zero_probs), constants, -self.shapes / self.means, self.shapes - 1]

    def update(self, pool: Pool, weights: Floats, sums: Floats) -> Values:
        zeros, positives, amounts, logs = sums
        trust = self.shapes / self.shapes.min()
        means = pool("means", amounts * trust, positives * trust)
        gaps = amounts / means - logs + positives * (np.log(means) - 1)
        return {
            "means": means,
            "shapes": pool("shapes", gaps, positives, _shape_of),
            "zero_probs": pool("zero_probs", zeros, zeros + positives),
        }

    def moments(self) -> tuple[Floats, Floats]:
        means = (1 - self.zero_probs) * self.means
        return means, means * self.means * (1 / self.shapes + self.zero_probs)

    @classmethod
    def template(cls, x: Sequences, n_states: int, **options: Any) -> Self:
        has_zeros = any(w.dtype.kind in "biuf" and 0 in w for _, w in x.windows())
        amounts = numbers_in(x)
        typical = np.median(amounts[amounts > 0]) if (amounts > 0).any() else 1
        return cls(np.full(n_states, typical), 1, 0.5 * has_zeros)

    def features(self, x: Array, rng: np.random.Generator) -> Floats:
        return np.cbrt(as_floats(x))[:, None]

    def loosened(self) -> Self:
        least = 1e-6 * self.zero_probs.any()
        return self.replace(zero_probs=np.clip(self.zero_probs, least, 1 - 1e-6))

    def collapsed(self, rules: Rules) -> Array:
        return rules.is_free("shapes", self.shapes.shape) & (self.shapes > _SHARPEST / 2)


def _shape_of(gaps: Floats) -> Floats:
    """Solve log(shape) - digamma(shape) = gap."""
    from scipy.special import digamma, zeta

    gaps = np.maximum(gaps, 0.25 / _SHARPEST)
    shapes = first = (3 - gaps + np.sqrt((gaps - 3) ** 2 + 24 * gaps)) / (12 * gaps)
    for _ in range(_NEWTON_STEPS):
        excess = np.log(shapes) - digamma(shapes) - gaps
        shapes = 1 / (1 / shapes + excess / (shapes - shapes**2 * zeta(2, shapes)))
    return np.where(first > 1e4, first, shapes)


class VonMises(Family):
    """Each state emits an angle, in radians.

    Parameters
    ----------
    means : array_like, shape (K,)
    concentrations : array_like, shape (K,) or ()
        0 is uniform on the circle. A large one is about 1 / variance.
    """

    family = "von-mises"
    kinds: ClassVar[dict[str, Kind]] = {"means": "angle", "concentrations": "positive"}
    most: ClassVar[dict[str, float]] = {"concentrations": _SHARPEST}
    domain = "an angle in radians, from -2 pi to 2 pi"
    means: Floats
    concentrations: Floats

    def __init__(self, means: ArrayLike, concentrations: ArrayLike) -> None:
        super().__init__(means, concentrations)

    def accepts(self, x: Floats) -> Array:
        return np.abs(x) <= 6.3  # allows for a rounded 2 pi

    def log_density(self, x: Floats, means: Floats, concentrations: Floats) -> Floats:
        from scipy.special import i0e

        half_sines = np.sin(x / 2) * np.cos(means / 2) - np.cos(x / 2) * np.sin(means / 2)
        peaks = -np.log(2 * np.pi * i0e(concentrations))
        return np.asarray(peaks - 2 * concentrations * half_sines**2)

    def draw(self, rng: np.random.Generator, means: Floats, concentrations: Floats) -> Array:
        return rng.vonmises(means, concentrations)

    def terms(self, x: Floats, **parameters: Floats) -> Sequence[Floats]:
        # One tangent takes a fraction of the time of a sine and a cosine.
        slopes = np.tan(x / 2)
        scales = 2 / (1 + slopes * slopes)
        return [scales - 1, scales * slopes]

    def coefficients(self) -> Sequence[Floats | float] | None:
        if (sharpness := self.concentrations).max() > _SHARPEST_LINEAR:
            return None
        constants = self.log_density(self.means, **self.arguments()) - sharpness
        return [constants, sharpness * np.cos(self.means), sharpness * np.sin(self.means)]

    def update(self, pool: Pool, weights: Floats, sums: Floats) -> Values:
        cosines, sines = sums * np.maximum(self.concentrations, 1e-100)
        means = pool.rules.direction("means", self.means, cosines, sines, weights)
        along = sums[0] * np.cos(means) + sums[1] * np.sin(means)
        return {
            "means": means,
            "concentrations": pool("concentrations", along, weights, _concentration_of),
        }

    def with_values(self, values: Values) -> Self:
        return super().with_values(values | {"means": wrapped(values["means"])})

    def features(self, x: Array, rng: np.random.Generator) -> Floats:
        return np.column_stack([np.cos(as_floats(x)), np.sin(as_floats(x))])

    def collapsed(self, rules: Rules) -> Array:
        is_free = rules.is_free("concentrations", self.means.shape)
        return is_free & (self.concentrations > _SHARPEST / 2)

    def _is_valid(self, name: str, values: Floats) -> Array:
        return np.asarray(super()._is_valid(name, values) | (values == 0))


def _concentration_of(lengths: Floats) -> Floats:
    """Solve I1(concentration) / I0(concentration) = length."""
    from scipy.special import i0e, i1e

    lengths = np.clip(lengths, 1e-12, 1 - 0.25 / _SHARPEST)
    found = lengths * (2 - lengths**2) / (1 - lengths**2)
    for _ in range(_NEWTON_STEPS):
        ratios = i1e(found) / i0e(found)
        found = found - (ratios - lengths) / (1 - ratios**2 - ratios / found)
    return np.where(lengths > 1 - 1e-5, 0.5 / (1 - lengths) + 0.25, found)


class StudentT(Family):
    """Each state emits ``location + scale * t``, where t has Student's distribution.

    Parameters
    ----------
    locations : array_like, shape (K,)
    scales, dofs : array_like, shape (K,) or ()
        `dofs` are the degrees of freedom. A fit holds them at 1000 or less.
    """

    family = "student-t"
    kinds: ClassVar[dict[str, Kind]] = {
        "locations": "location",
        "scales": "positive",
        "dofs": "positive",
    }
    most: ClassVar[dict[str, float]] = {"dofs": 1000}
    domain = "a number of at most 1e150 in size"
    is_iterative = True
    locations: Floats
    scales: Floats
    dofs: Floats

    def __init__(self, locations: ArrayLike, scales: ArrayLike, dofs: ArrayLike) -> None:
        super().__init__(locations, scales, dofs)

    def accepts(self, x: Floats) -> Array:
        return np.abs(x) <= 1e150

    def log_density(self, x: Floats, locations: Floats, scales: Floats, dofs: Floats) -> Floats:
        from scipy.special import poch

        peaks = np.log(poch(dofs / 2, 0.5) / (np.sqrt(np.pi * dofs) * scales))
        scores = x - locations
        scores /= scales * np.sqrt(dofs)
        np.log1p(np.square(scores, out=scores), out=scores)
        scores *= (dofs + 1) / -2
        scores += peaks
        return scores

    def draw(
        self, rng: np.random.Generator, locations: Floats, scales: Floats, dofs: Floats
    ) -> Array:
        return np.clip(locations + scales * rng.standard_t(dofs), -1e150, 1e150)

    def terms(self, x: Floats, locations: Floats, scales: Floats, dofs: Floats) -> Sequence[Floats]:
        z = (x - locations) / (scales * np.sqrt(dofs))
        squares = z * z
        near = 1 / (1 + squares)
        return [near, near * z, near * near, np.log1p(squares)]

    def update(self, pool: Pool, weights: Floats, sums: Floats) -> Values:
        from scipy.special import digamma, zeta

        near, pull, near_squared, logs = sums
        dofs, units, far = self.dofs, self.scales * np.sqrt(self.dofs), weights - near
        trust = (dofs + 1) * (units.max() / units) ** 2
        locations = pool("locations", (self.locations * near + units * pull) * trust, near * trust)
        shifts = (locations - self.locations) / units
        squares = (dofs + 1) * self.scales**2 * (far - 2 * shifts * pull + shifts**2 * near)

        def scales_of(variances: Floats) -> Floats:
            least = pool.rules.resolution.least_variances(locations[:, None], variances[:, None])
            return np.sqrt(np.maximum(variances, least[:, 0]))

        gammas = digamma((dofs + 1) / 2) - digamma(dofs / 2)
        slopes = (weights * (dofs * gammas - 1) - dofs * logs + (dofs + 1) * far) / 2
        bends = weights * (
            dofs * gammas + dofs**2 * (zeta(2, (dofs + 1) / 2) - zeta(2, dofs / 2)) / 2
        )
        bends += dofs * (2 * far - logs) - (dofs + 1) * (near - near_squared)
        return {
            "locations": locations,
            "scales": pool("scales", squares, weights, scales_of),
            "dofs": newton_step(pool, "dofs", weights, slopes, bends / 2),
        }

    def moments(self) -> tuple[Floats, Floats] | None:
        if self.dofs.min() <= 2:
            return None
        return self.locations, self.scales**2 * self.dofs / (self.dofs - 2)

    @classmethod
    def template(cls, x: Sequences, n_states: int, **options: Any) -> Self:
        values = numbers_in(x)
        centre = np.median(values) if len(values) else 0
        distances = np.abs(values[values != centre] - centre)
        return cls(np.full(n_states, centre), np.median(distances) if len(distances) else 1, 8)

    def features(self, x: Array, rng: np.random.Generator) -> Floats:
        return as_rows(np.arcsinh((as_floats(x) - self.locations[0]) / (3 * self.scales[0])))

    def collapsed(self, rules: Rules) -> Array:
        variances = self.scales[:, None] ** 2
        least = rules.resolution.least_variances(self.locations[:, None], variances)
        return rules.is_free("scales", self.scales.shape) & (variances <= 2 * least)[:, 0]
