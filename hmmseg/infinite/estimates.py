"""Estimates from independent replicates, with standard errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Estimate:
    """A number or an array, with its standard error. It is NaN where nothing was seen.

    Attributes
    ----------
    value, stderr : float or ndarray
    method : {"replicates", "regeneration"}
        Where the standard error comes from.
    """

    value: Any
    stderr: Any
    method: str = "replicates"

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Return the ends of a normal confidence interval."""
        from scipy.special import ndtri

        if not 0 < level < 1:
            raise ValueError(f"level is {level}; give a probability between 0 and 1, such as 0.95")
        reach = float(ndtri((1 + level) / 2)) * self.stderr
        return self.value - reach, self.value + reach

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        if np.ndim(self.value):
            value, stderr = (np.array2string(a, precision=4) for a in (self.value, self.stderr))
            return f"{value} +-\n{stderr}"
        if not 0 < self.stderr < np.inf:
            return f"{self.value:.6g} +- {self.stderr:g}"
        digits = min(max(1 - int(np.floor(np.log10(self.stderr))), 0), 12)
        return f"{self.value:.{digits}f} +- {self.stderr:.{digits}f}"


class Ratio:
    """The ratio of two sums over replicates, in constant memory."""

    def __init__(self) -> None:
        self._count = 0
        self._origin: Any = 0  # sums are taken about the first ratio, so that they keep digits
        self._sums: Any = 0
        self._endless: Any = 0

    def add(self, totals: ArrayLike, weights: ArrayLike) -> None:
        """The first axis of both goes by replicate. Weights may lack the last axes."""
        totals = np.asarray(totals, float)
        weights = np.broadcast_to(np.transpose(weights), totals.T.shape).T.astype(float)
        is_finite = np.isfinite(totals)
        with np.errstate(invalid="ignore"):
            self._endless = self._endless + np.where(is_finite, 0, totals).sum(axis=0)
        totals = np.where(is_finite, totals, 0)
        if not self._count:
            self._origin = totals.sum(axis=0) / np.maximum(weights.sum(axis=0), 1)
        excess = totals - self._origin * weights
        terms = [excess, weights, excess**2, excess * weights, weights**2]
        self._sums, self._count = self._sums + np.sum(terms, axis=1), self._count + len(totals)

    def estimate(self) -> Estimate:
        excess, weight, squares, products, weight_squares = self._sums
        weight = np.where(weight > 0, weight, np.nan)
        shift = excess / weight
        spread = np.maximum(squares - 2 * shift * products + shift**2 * weight_squares, 0)
        stderr = np.sqrt(spread * self._count / max(self._count - 1, 1)) / weight
        value = self._origin + shift + self._endless
        stderr = np.where(np.isinf(value), 0, stderr)
        return Estimate(value, stderr) if np.ndim(value) else Estimate(float(value), float(stderr))
