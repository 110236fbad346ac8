"""Independent cycles of a decoder's errors, and the large deviations that they imply."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._checks import as_count, as_size
from hmmseg._types import Array, Floats, Ints, Seed
from hmmseg.decoding.decoders import Decoder
from hmmseg.infinite.estimates import Estimate
from hmmseg.infinite.long_run import Decoded, LongRun, as_length
from hmmseg.infinite.regeneration import (
    Regeneration,
    are_telling,
    find_regeneration,
    stderr_of,
)
from hmmseg.model import Model

_MOST_POSITIONS = 10**9
_CHUNK = 1 << 19  # cycles sorted at once, so that an interrupt is soon heard
_FEW_CYCLES = 30
_MOST_DOUBLINGS = 48


@dataclass(frozen=True, eq=False)
class Cycles:
    """A long simulation, cut into independent pieces.

    Attributes
    ----------
    regeneration : Regeneration or None
        What ends a cycle. If None, the pieces are separate simulations of equal length.
    lengths, losses : ndarray
        Of each piece. By default a loss is the number of wrong states.
    """

    regeneration: Regeneration | None
    lengths: Ints
    losses: Floats

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        return (
            f"Cycles({len(self)} of mean length {self.lengths.mean():.4g}, "
            f"error rate {self.error_rate}, {self.regeneration or 'no regeneration'})"
        )

    @cached_property
    def error_rate(self) -> Estimate:
        """The share of wrong states, with a standard error from the cycles."""
        n = int(self.lengths.sum())
        method = "regeneration" if self.regeneration else "replicates"
        return Estimate(
            float(self.losses.sum() / n), stderr_of(self.lengths, self.losses, n), method
        )

    def rate(self, error_rate: float) -> float:
        """Return I such that the chance of a sequence straying to `error_rate` falls as exp(-nI).

        It warns if few cycles decide the answer, and is infinite if none strays so far.
        """
        return self._tilted(error_rate)[0]

    def chance_above(self, error_rate: float, n: int) -> float:
        """Estimate the chance that a sequence of length `n` has a higher error rate.

        This is a saddle-point approximation for n of many cycles, and not a bound.
        """
        from scipy.special import ndtr

        n = as_size(n, "n", 1)
        if (self.losses == np.floor(self.losses)).all():
            error_rate = (np.floor(_as_rate(error_rate) * n + 1e-9) + 0.5) / n
        rate, tilt, variance = self._tilted(error_rate)
        if rate == np.inf:
            return float(error_rate < self.error_rate.value)
        signed, scaled = np.sign(tilt) * np.sqrt(2 * n * rate), tilt * np.sqrt(n * variance)
        return float(
            ndtr(-signed - (np.log(scaled / signed) / signed if abs(signed) > 0.01 else 0))
        )

    @cached_property
    def _kinds(self) -> tuple[Floats, Floats, Floats]:
        chunks = (slice(at, at + _CHUNK) for at in range(0, len(self), _CHUNK))
        parts = [
            np.unique(self.lengths[c] + 1j * self.losses[c], return_counts=True) for c in chunks
        ]
        seen, times = map(np.concatenate, zip(*parts, strict=True))
        kinds, places = np.unique(seen, return_inverse=True)
        counts = np.bincount(places, times)
        return kinds.real, kinds.imag, np.log(counts / counts.sum())

    def _tilted(self, error_rate: float) -> tuple[float, float, float]:
        """Return the rate, the tilt that makes `error_rate` typical, and the variance under it."""
        from scipy.optimize import brentq
        from scipy.special import logsumexp

        lengths, losses, log_shares = self._kinds
        excess = losses - _as_rate(error_rate) * lengths
        if not excess.min() < 0 < excess.max():
            if not excess.any():
                return 0, 0, 0
            self._warn(error_rate)
            return np.inf, np.inf, 0

        def tilted(tilt: float) -> tuple[float, Floats]:
            """Find the growth that makes the weights sum to 1, from below by Newton's method."""
            growth = float(((log_shares + tilt * excess) / lengths).max())
            for _ in range(100):
                logs = log_shares + tilt * excess - growth * lengths
                weights = np.exp(logs - (total := logsumexp(logs)))
                growth += float(total / (weights @ lengths))
                if total < 1e-14:
                    break
            return growth, weights

        def slope(tilt: float) -> float:
            return float(tilted(tilt)[1] @ excess)

        side, far = -np.sign(slope(0)), 1 / np.abs(excess).max()
        for _ in range(_MOST_DOUBLINGS):
            if side * slope(side * far) >= 0:
                break
            far *= 2
        tilt = float(brentq(slope, 0, side * far, xtol=1e-12 * far)) if side else 0.0
        growth, weights = tilted(tilt)
        if len(self) / (weights**2 / np.exp(log_shares)).sum() < _FEW_CYCLES:
            self._warn(error_rate)
        return max(-growth, 0), tilt, float(weights @ excess**2 / (weights @ lengths))

    def _warn(self, error_rate: float) -> None:
        warnings.warn(
            f"few simulated cycles come near an error rate of {error_rate:.4g}, so this is "
            "unreliable; unless that rate is impossible, give error_cycles a larger n",
            RuntimeWarning,
            stacklevel=4,
        )


def error_cycles(
    model: Model,
    decoder: Decoder | str = "viterbi",
    n: int = 1_000_000,
    rng: Seed = 0,
    *,
    loss: ArrayLike | None = None,
) -> Cycles:
    """Simulate and decode about `n` positions, and return them as `Cycles`.

    Viterbi's cycles end at regeneration times, if those are frequent enough.
    """
    n, long_run = as_count(as_length(n), "n", 1, _MOST_POSITIONS), LongRun(model, decoder, rng)
    matrix, length = long_run.state_loss(loss), min(n, long_run.longest_stretch)

    def cut(length: int, measure: Callable[[Decoded], tuple[Array, Array]]) -> list[Array]:
        parts = zip(*long_run.stretches(-(-n // length), length, measure), strict=True)
        return list(map(np.concatenate, parts))

    def whole(run: Decoded) -> tuple[Array, Array]:
        sums = [run.losses(matrix, middle).sum() for middle in run.middles]
        return np.array([at.stop - at.start for at in run.middles]), np.array(sums)

    if regeneration := find_regeneration(long_run, length):
        lengths, losses = cut(length, lambda run: regeneration._cycles(run, run.losses(matrix)))
        if are_telling(lengths, losses, length, n):
            return Cycles(regeneration, lengths, losses)
    lengths, losses = cut(min(4 * long_run.margin, long_run.split(n)[1]), whole)
    if 0 < np.count_nonzero(losses) < _FEW_CYCLES or not long_run.has_forgotten:
        warnings.warn(
            "the simulation saw few errors, or the decoder does not forget within it, so the "
            "cycles are unreliable; give a larger n",
            RuntimeWarning,
            stacklevel=2,
        )
    return Cycles(None, lengths, losses)


def _as_rate(error_rate: float) -> float:
    if not isinstance(error_rate, int | float | np.number) or not np.isfinite(error_rate):
        raise ValueError(f"error_rate is {error_rate!r}; give a number")
    return float(error_rate)
