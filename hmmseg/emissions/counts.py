"""Counts."""

from collections.abc import Sequence
from functools import cached_property
from math import lgamma, pi
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.protocol import SCORES, Source, log
from hmmseg._checks import require
from hmmseg._types import Array, Floats
from hmmseg.emissions.base import as_floats
from hmmseg.emissions.family import Family, Pool, newton_step
from hmmseg.emissions.tables import (
    COUNT_LIMIT,
    ROW_TYPES,
    TABLE_SIZE,
    Table,
    is_count,
    rows_of_floats,
    values_then_missing,
)
from hmmseg.parameters import Kind, Values

_SMALL_PEAKS = np.array([k * np.log(max(k, 1)) - k - lgamma(k + 1) for k in range(32)])


class _Counts(Family):
    """Scores are looked up in a table. The first parameter is the mean, which may be 0."""

    domain = "a whole number from 0 to 2**53"
    is_discrete = True

    def accepts(self, x: Floats) -> Array:
        return is_count(x, COUNT_LIMIT)

    def source(self, x: Array) -> Source:
        largest = float(np.fmax.reduce(x, initial=0))
        if largest * self.n_states >= TABLE_SIZE:
            counts, indices = np.unique(as_floats(x), return_inverse=True)
            return Source(SCORES, self._scores(counts)[indices])
        n_counts = 1 << int(largest).bit_length()
        if n_counts not in self._tables:
            counts = values_then_missing(n_counts)
            self._tables[n_counts] = Table(counts, self._scores(counts))
        rows = rows_of_floats(x, n_counts) if x.dtype.kind == "f" else x
        return self._tables[n_counts].source(rows)

    def direct_source(self, x: Array) -> Source | None:
        if x.dtype not in ROW_TYPES:
            return None
        means = vars(self)[self._mean_name]
        counts = np.arange(min(2 * means.max() + 30, TABLE_SIZE // self.n_states + 1), dtype=float)
        return Table(counts, self._scores(counts)).source(x)

    def features(self, x: Array, rng: np.random.Generator) -> Floats:
        return np.sqrt(as_floats(x))[:, None]

    def loosened(self) -> Self:
        return self.replace(**{self._mean_name: np.maximum(vars(self)[self._mean_name], 1e-6)})

    @property
    def _mean_name(self) -> str:
        return next(iter(self.kinds))

    @cached_property
    def _tables(self) -> dict[int, Table]:
        return {}

    def _is_valid(self, name: str, values: Floats) -> Array:
        if name != self._mean_name:
            return super()._is_valid(name, values)
        return (values >= 0) & (values <= COUNT_LIMIT)

    def _check(self, name: str, values: Floats) -> None:
        if name == self._mean_name:
            require(values >= 0, values, name, f"a {name[:-1]} cannot be negative")
            require(values <= COUNT_LIMIT, values, name, "give at most 2**53")
        else:
            super()._check(name, values)


class Poisson(_Counts):
    """Each state emits a Poisson count.

    Parameters
    ----------
    rates : array_like, shape (K,)
        The mean count in each state.
    """

    kinds: ClassVar[dict[str, Kind]] = {"rates": "positive"}
    rates: Floats

    def __init__(self, rates: ArrayLike) -> None:
        super().__init__(rates)

    def log_density(self, x: Floats, rates: Floats) -> Floats:
        # Each is taken relative to the best rate, x itself, so that large counts cancel no digits.
        counts = np.maximum(x, 1)
        excess = rates - counts
        log_ratios = np.where(
            rates < counts / 2,
            log(rates) - np.log(counts),
            np.log1p(np.maximum(excess / counts, -0.5)),
        )
        return np.where(x == 0, -rates, counts * log_ratios - excess + log_peaks(counts))

    def draw(self, rng: np.random.Generator, rates: Floats) -> Array:
        return rng.poisson(rates)

    def terms(self, x: Floats, rates: Floats) -> Sequence[Floats]:
        return [x]

    def update(self, pool: Pool, weights: Floats, sums: Floats) -> Values:
        return {"rates": pool("rates", sums[0], weights)}

    def moments(self) -> tuple[Floats, Floats]:
        return self.rates, self.rates


class NegativeBinomial(_Counts):
    """Each state emits a count whose variance is ``mean + mean**2 / size``.

    Parameters
    ----------
    means : array_like, shape (K,)
    sizes : array_like, shape (K,) or ()
        The larger, the nearer to Poisson. A fit holds them at 1e6 or less.
    """

    family = "negative-binomial"
    kinds: ClassVar[dict[str, Kind]] = {"means": "positive", "sizes": "positive"}
    most: ClassVar[dict[str, float]] = {"sizes": 1e6}
    is_iterative = True
    means: Floats
    sizes: Floats

    def __init__(self, means: ArrayLike, sizes: ArrayLike) -> None:
        super().__init__(means, sizes)

    def log_density(self, x: Floats, means: Floats, sizes: Floats) -> Floats:
        # As a binomial in saddle-point form, in which no large terms cancel.
        counts = np.maximum(x, 1)
        total, excess = counts + sizes, (counts - means) / (means + sizes)
        ratios = means / counts * (total / (means + sizes))
        log_ratios = np.where(ratios < 0.5, log(ratios), np.log1p(-excess * (sizes / counts)))
        spread = np.where(excess < -0.5, np.log(total / (means + sizes)), np.log1p(excess))
        peaks = log_peaks(counts) + log_peaks(sizes) - log_peaks(total) + np.log(sizes / total)
        return np.where(
            x == 0, -sizes * np.log1p(means / sizes), peaks + counts * log_ratios + sizes * spread
        )

    def draw(self, rng: np.random.Generator, means: Floats, sizes: Floats) -> Array:
        return rng.poisson(rng.gamma(sizes, means / sizes))

    def terms(self, x: Floats, means: Floats, sizes: Floats) -> Sequence[Floats]:
        from scipy.special import digamma, zeta

        return [x, digamma(x + sizes) - digamma(sizes), zeta(2, x + sizes) - zeta(2, sizes)]

    def update(self, pool: Pool, weights: Floats, sums: Floats) -> Values:
        sizes, trust = self.sizes, self.sizes / (self.sizes + self.means)
        trust /= trust.max()
        means = pool("means", sums[0] * trust, weights * trust)
        shortfall, both = weights * means - sums[0], means + sizes
        slopes = sizes * (sums[1] - weights * np.log1p(means / sizes) + shortfall / both)
        bends = sizes**2 * (sums[2] + weights * means / (sizes * both) - shortfall / both**2)
        return {
            "means": means,
            "sizes": newton_step(pool, "sizes", weights, slopes, slopes + bends),
        }

    def moments(self) -> tuple[Floats, Floats]:
        return self.means, self.means + self.means**2 / self.sizes


def log_peaks(counts: Floats) -> Floats:
    """The Poisson log probability of each positive number when it is the rate."""
    z = 1 / counts**2
    series = (1 / 12 - z * (1 / 360 - z * (1 / 1260 - z / 1680))) / counts
    held = np.minimum(counts, len(_SMALL_PEAKS) - 1)
    if (counts == np.floor(counts)).all():
        small = _SMALL_PEAKS[held.astype(np.intp)]
    else:
        from scipy.special import gammaln

        exact = counts * np.log(counts) - counts - gammaln(counts + 1)
        small = np.where(counts == np.floor(counts), _SMALL_PEAKS[held.astype(np.intp)], exact)
    return np.where(counts < len(_SMALL_PEAKS), small, -0.5 * np.log(2 * pi * counts) - series)
