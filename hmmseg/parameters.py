"""Parameters by kind, and estimates that keep to what is fixed or tied."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from hmmseg._probabilities import EMPTY_WEIGHT
from hmmseg._simplex import tied_shares
from hmmseg._types import Array, Floats
from hmmseg.resolution import Resolution

Kind = Literal["location", "positive", "probability", "distribution", "angle", "covariance"]
Values = dict[str, Floats]
FIXED = -1
_LONGEST = 2  # of an extrapolation, in logs
_FAINT = 1e-8  # a probability that is not worth hurrying toward 0


class Parameter(NamedTuple):
    """The first axis goes by state. A distribution sums to 1 along the last."""

    kind: Kind
    values: Floats
    owners: Array | None = None  # for distributions of unequal size, the one that each entry is in

    def rows(self) -> Array:
        if self.owners is not None:
            return self.owners
        return np.asarray(np.arange(self.values.size) // self.values.shape[-1])


@dataclass(frozen=True)
class Rules:
    """What holds throughout a fit. A parameter that is named nowhere is free."""

    resolution: Resolution
    fixed: frozenset[str] = frozenset()
    # Flat. Entries that share a number are tied, and those that are FIXED keep their values.
    groups: Mapping[str, Array] = field(default_factory=dict)
    pseudocounts: Mapping[str, Floats] = field(default_factory=dict)
    priors: Mapping[str, Floats] = field(default_factory=dict)  # (2, entries): totals, weights

    def within(self, prefix: str, columns: slice) -> "Rules":
        """Return the rules of the parameters whose names start with `prefix`."""
        return Rules(
            self.resolution.of_columns(columns),
            frozenset(name.removeprefix(prefix) for name in self.fixed if name.startswith(prefix)),
            *(
                {k.removeprefix(prefix): v for k, v in named.items() if k.startswith(prefix)}
                for named in (self.groups, self.pseudocounts, self.priors)
            ),
        )

    def holding(self, *names: str) -> "Rules":
        return replace(self, fixed=self.fixed.union(names))

    def is_free(self, name: str, shape: tuple[int, ...]) -> Array:
        if name in self.fixed or name not in self.groups:
            return np.full(shape, name not in self.fixed)
        return np.asarray(self.groups[name] != FIXED).reshape(shape)

    def pooled(
        self,
        name: str,
        old: Floats,
        totals: Floats,
        weights: Floats,
        then: Callable[[Floats], Floats] | None = None,
    ) -> Floats:
        """Return `then` of totals / weights, each added up over ties; `old` if fixed or empty."""
        if name in self.fixed:
            return old
        if (extra := self.pseudocounts.get(name)) is not None:
            extra = extra * ((old > 0) & (old < 1))
            totals, weights = totals + extra, weights + 2 * extra
        if (prior := self.priors.get(name)) is not None:
            totals, weights = (
                totals + prior[0].reshape(old.shape),
                weights + prior[1].reshape(old.shape),
            )
        if (groups := self.groups.get(name)) is not None:
            numbers = groups.reshape(old.shape) + 1
            totals, weights = (
                np.bincount(numbers.ravel(), np.broadcast_to(part, old.shape).ravel())[numbers]
                for part in (totals, weights * (numbers > 0))
            )
        is_used = weights > EMPTY_WEIGHT
        ratios = np.where(is_used, totals / np.maximum(weights, EMPTY_WEIGHT), old)
        return ratios if then is None else np.where(is_used, then(ratios), old)

    def shares(self, name: str, parameter: Parameter, counts: Floats) -> Floats:
        """Return the most likely distributions. Zeros stay zero, and empty rows as they are."""
        old = parameter.values
        if name in self.fixed:
            return old
        if (extra := self.pseudocounts.get(name)) is not None:
            counts = counts + extra
        counts, owners = np.where(old > 0, counts.reshape(old.shape), 0), parameter.owners
        if (groups := self.groups.get(name)) is not None:
            tied = tied_shares(counts.ravel(), old.ravel(), parameter.rows(), groups)
            return tied.reshape(old.shape)
        if owners is None or len(old) == (owners[-1] + 1) ** 2:
            counts = counts.reshape(-1, old.shape[-1] if owners is None else owners[-1] + 1)
            totals = np.add.reduce(counts, 1, keepdims=True)
        else:
            totals = np.bincount(owners, counts)[owners]
        shares = old.reshape(counts.shape).copy()
        np.divide(counts, totals, out=shares, where=totals > EMPTY_WEIGHT)
        return shares.reshape(old.shape)

    def nearest(self, name: str, parameter: Parameter, values: Floats) -> Floats:
        """Return values that keep to what is fixed and tied, from some that nearly do."""
        if parameter.kind != "distribution" and name not in self.groups:
            return parameter.values if name in self.fixed else values
        plain, old = Rules(self.resolution, self.fixed, self.groups), parameter.values
        if parameter.kind == "distribution":
            return plain.shares(name, parameter, values)
        ones = np.ones(old.shape)
        if parameter.kind == "angle":
            return plain.direction(name, old, np.cos(values), np.sin(values), ones)
        return plain.pooled(name, old, values, ones)

    def direction(
        self, name: str, old: Floats, cosines: Floats, sines: Floats, weights: Floats
    ) -> Floats:
        """The same as `pooled`, for angles."""
        across = self.pooled(name, old, cosines, weights)
        return self.pooled(name, old, sines, weights, lambda up: np.arctan2(up, across))

    def log_prior(self, parameters: Mapping[str, Parameter]) -> float:
        """Return what the pseudocounts add to the log-likelihood."""
        total = 0.0
        for name, extra in self.pseudocounts.items():
            kind, values, _ = parameters[name]
            chances = values * (1 - values) if kind == "probability" else values
            total += float((extra * np.log(np.where(chances > 0, chances, 1))).sum())
        return total

    def count_free(self, name: str, parameter: Parameter) -> int:
        kind, values, _ = parameter
        is_free = self.is_free(name, values.shape)
        if kind == "covariance":
            is_free = is_free & np.tri(values.shape[-1], dtype=bool)
        elif kind in ("probability", "distribution"):
            is_free = is_free & (values > 0)
        if name not in self.groups:
            sums = np.bincount(parameter.rows(), is_free.ravel()) if kind == "distribution" else 0
            return int(np.count_nonzero(is_free) - np.count_nonzero(sums))
        at = np.flatnonzero(is_free)
        distinct, numbers = np.unique(self.groups[name][at], return_inverse=True)
        if kind != "distribution" or not len(at):
            return len(distinct)
        rows, places = np.unique(parameter.rows()[at], return_inverse=True)
        if len(distinct) == len(at):
            return len(at) - len(rows)
        from scipy.sparse import csr_array

        members = csr_array((np.ones(len(at)), (places, numbers)))
        return len(distinct) - int(
            np.linalg.matrix_rank((members @ members.T).toarray(), hermitian=True)
        )


def between(parameter: Parameter, values: Floats, share: float) -> Floats:
    """Go a share of the way to `values`. What both ends keep to, so does the result."""
    change = values - parameter.values
    return parameter.values + share * (wrapped(change) if parameter.kind == "angle" else change)


def corrected(parameter: Parameter, estimate: Floats, limit: Floats) -> Floats:
    """Take from an estimate the bias that turns the current values into `limit`."""
    kind, current, _ = parameter
    if kind in ("location", "angle"):
        return estimate + (current - limit)
    if kind == "covariance":
        change = np.linalg.cholesky(current) @ np.linalg.inv(np.linalg.cholesky(limit))
        return np.asarray(change @ estimate @ change.swapaxes(-1, -2))
    result = _rescaled(estimate, current, limit)
    if kind == "probability":
        result /= np.maximum(result + _rescaled(1 - estimate, 1 - current, 1 - limit), 1e-300)
    return result


def extrapolated(trail: Sequence[Parameter], reach: float) -> Floats:
    """Go on along three successive values (Varadhan and Roland's SQUAREM); `reach` 1 stays put.

    A distribution comes back without being normalised.
    """
    kind, (first, second, last) = trail[0].kind, (part.values for part in trail)

    def change(early: Floats, late: Floats) -> Floats:
        return (reach**2 - 1) * late - (reach - 1) ** 2 * early

    def factor(first: Floats, second: Floats, last: Floats, least: float) -> Floats:
        is_sound = np.minimum(np.minimum(first, second), last) > least
        logs = np.log(np.where(is_sound, [first, second, last], 1))
        return np.exp(np.clip(change(logs[1] - logs[0], logs[2] - logs[1]), -_LONGEST, _LONGEST))

    if kind == "location":
        return last + change(second - first, last - second)
    if kind == "angle":
        return last + change(wrapped(second - first), wrapped(last - second))
    if kind == "covariance":
        roots = np.linalg.cholesky([first, second, last])
        root = roots[2] + change(roots[1] - roots[0], roots[2] - roots[1])
        is_sound = (np.diagonal(root, 0, -1, -2) > np.diagonal(roots[2], 0, -1, -2) / 3).all()
        return np.asarray(root @ root.swapaxes(-1, -2)) if is_sound else last
    result = last * factor(first, second, last, 0 if kind == "positive" else _FAINT)
    if kind == "probability":
        result /= result + (1 - last) * factor(1 - first, 1 - second, 1 - last, _FAINT)
    return result


def wrapped(angles: Floats) -> Floats:
    return np.where(np.abs(angles) <= np.pi, angles, (angles + np.pi) % (2 * np.pi) - np.pi)


def _rescaled(estimate: Floats, current: Floats, limit: Floats) -> Floats:
    return estimate * np.divide(current, limit, out=np.ones(limit.shape), where=limit > 0)
