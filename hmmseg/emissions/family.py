"""The short way to define a family of single numbers."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.protocol import LINEAR, SCORES, Source
from hmmseg._checks import as_parameters, read_only, require
from hmmseg._types import Array, Floats, States
from hmmseg.emissions.base import (
    CHUNK_SIZE,
    LARGEST_SCORE,
    Fault,
    Startable,
    as_floats,
    first_fault,
)
from hmmseg.parameters import Kind, Rules, Values
from hmmseg.sequences import Sequences

_TYPICAL = {"location": 0, "angle": 0, "positive": 1, "probability": 0.5}


class Pool:
    """Turns sums into estimates, keeping to what is fixed, tied or empty."""

    def __init__(self, old: Values, rules: Rules) -> None:
        self.old, self.rules = old, rules

    def __call__(
        self,
        name: str,
        totals: Floats,
        weights: Floats,
        then: Callable[[Floats], Floats] | None = None,
    ) -> Floats:
        """Return the parameter `name` as totals / weights, or as the function `then` of that."""
        return self.rules.pooled(name, self.old[name], totals, weights, then)


class Family(Startable):
    """A base for a family of single numbers, with one value of each parameter for each state.

    A subclass sets `kinds` and writes `log_density`, `draw`, `terms` and `update`. The first three
    get the parameters by name, shaped so that a formula for one state serves for all. They never
    see a missing value, or one that `accepts` refuses.

    Attributes
    ----------
    kinds : dict
        Each parameter's name, and "location", "positive", "probability" or "angle".
    domain : str
        What `accepts` allows, for error messages.
    """

    kinds: ClassVar[dict[str, Kind]]
    domain: ClassVar[str] = "a finite number"
    most: ClassVar[dict[str, float]] = {}  # where estimates are held

    def __init__(self, *values: ArrayLike, **named: ArrayLike) -> None:
        given = dict(zip(self.kinds, values, strict=False)) | named
        if given.keys() != self.kinds.keys() or len(values) + len(named) != len(given):
            raise TypeError(f"{type(self).__name__} takes {', '.join(self.kinds)}; give each once")
        arrays = {name: as_parameters(given[name], name, "", "K,") for name in self.kinds}
        longest = max(arrays, key=lambda name: arrays[name].shape)
        if not (shape := arrays[longest].shape):
            raise ValueError(f"{longest} has shape (); give shape (K,) for K states")
        for name, array in arrays.items():
            if array.shape not in ((), shape):
                raise ValueError(
                    f"{name} has {array.size} entries but {longest} has {shape[0]}; "
                    "give one for each state"
                )
            self._check(name, array)
            vars(self)[name] = array if array.ndim else read_only(np.full(shape, array))

    def __init_subclass__(cls) -> None:
        if "family" not in vars(cls):
            cls.family = cls.__name__.lower()
        # Inherited coefficients do not describe a density that has since been overridden.
        names = {"log_density", "terms", "coefficients"}
        if "coefficients" not in next(vars(own) for own in cls.__mro__ if vars(own).keys() & names):
            cls.coefficients = Family.coefficients  # type: ignore[method-assign]

    @abstractmethod
    def log_density(self, x: Floats, *args: Any, **parameters: Any) -> Floats:
        """Return the log density of each of x."""

    @abstractmethod
    def draw(self, rng: np.random.Generator, *args: Any, **parameters: Any) -> Array:
        """Return one observation for each entry of the parameters."""

    @abstractmethod
    def terms(self, x: Floats, *args: Any, **parameters: Any) -> Sequence[Floats]:
        """Return the functions of x whose weighted sums `update` needs."""

    @abstractmethod
    def update(self, pool: Pool, weights: Floats, sums: Floats) -> Values:
        """Return the most likely parameters, from each state's weight and sum of each term."""

    def accepts(self, x: Floats) -> Array:
        """Mark the values that may be observed."""
        return np.isfinite(x)

    def coefficients(self) -> Sequence[Floats | float] | None:
        """For speed, return a constant and a factor for each term, if they give the log density."""
        return None

    def arguments(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.kinds}

    @property
    def n_states(self) -> int:
        return len(vars(self)[next(iter(self.kinds))])

    def source(self, x: Array) -> Source:
        return self._linear_source(x) or Source(SCORES, self._scores(as_floats(x)))

    def find_fault(self, x: Array) -> Fault | None:
        values = as_floats(x)
        is_faulty = ~self.accepts(values) & ~np.isnan(values)
        return first_fault(is_faulty, x, f"; give {self.domain}, or NaN if missing")

    def step_bytes(self, n_states: int) -> int:
        return 32 + 16 * n_states

    def sample(self, states: States, rng: np.random.Generator) -> Array:
        return self.draw(rng, **{name: row[states] for name, row in self.arguments().items()})

    @classmethod
    def template(cls, x: Sequences, n_states: int, **options: Any) -> Self:
        return cls(**{name: np.full(n_states, _TYPICAL[kind]) for name, kind in cls.kinds.items()})

    def statistics(self, x: Array, weights: Floats) -> Floats:
        values = as_floats(x)
        if not (is_valid := self.accepts(values)).all():
            values, weights = values[is_valid], weights[is_valid]
        total: Any = 0
        for chunk in self._chunks(len(values)):
            shares = np.ascontiguousarray(weights[chunk].T)
            with np.errstate(all="ignore"):
                sums = [_weighted(term, shares) for term in self.terms(values[chunk], **self._grid)]
            total = total + np.array([shares.sum(axis=1), *sums])
        return np.asarray(total)

    def summed_statistics(self, source: Source, sums: Floats) -> Any:
        return sums.T if source.kind == LINEAR else super().summed_statistics(source, sums)

    def estimate(self, statistics: Floats, rules: Rules) -> Values:
        old = self.arguments()
        with np.errstate(all="ignore"):
            new = old | self.update(Pool(old, rules), statistics[0], statistics[1:])
        return {
            name: np.where(self._is_valid(name, new[name]), new[name], old[name]) for name in old
        }

    def with_values(self, values: Values) -> Self:
        held = {
            name: np.minimum(values[name], np.maximum(most, vars(self)[name]))
            for name, most in self.most.items()
        }
        return super().with_values(values | held)

    @cached_property
    def _grid(self) -> Values:
        return {name: row[:, None] for name, row in self.arguments().items()}

    @cached_property
    def _term_factors(self) -> Floats | None:
        with np.errstate(all="ignore"):
            if (columns := self.coefficients()) is None:
                return None
        matrix = np.column_stack(np.broadcast_arrays(*columns))
        return matrix if (np.abs(matrix[matrix != -np.inf]) < 1e100).all() else None

    def _fill_terms(self, x: Array, terms: Floats) -> bool:
        values = as_floats(x)
        at: Any = slice(None)
        if not (is_valid := self.accepts(values)).all():
            terms[:], at = np.where(np.isnan(values), 0, np.nan), is_valid
        terms[0][at] = 1
        with np.errstate(all="ignore"):
            for row, term in zip(terms[1:], self.terms(values[at], **self._grid), strict=True):
                row[at] = term
            return bool(np.isfinite(np.einsum("mn->", terms[1:, at])))

    def _chunks(self, length: int) -> list[slice]:
        step = max(CHUNK_SIZE // self.n_states, 256)
        return [slice(start, start + step) for start in range(0, max(length, 1), step)]

    def _scores(self, x: Floats) -> Floats:
        scores = np.empty((len(x), self.n_states))
        if not (is_valid := self.accepts(x)).all():
            scores[:] = np.where(np.isnan(x), 0, -np.inf)[:, None]
            scores[is_valid] = self._scores(x[is_valid])
            return scores
        with np.errstate(all="ignore"):
            for chunk in self._chunks(len(x)):
                scores[chunk] = self.log_density(x[chunk], **self._grid).T
        if not scores.max(initial=0) <= LARGEST_SCORE:
            at, state = np.argwhere(~(scores <= LARGEST_SCORE))[0]
            raise ValueError(
                f"the {self.family} log density of {x[at]} in state {state} is "
                f"{scores[at, state]}; correct that value, or make it NaN (missing)"
            )
        return scores

    def _is_valid(self, name: str, values: Floats) -> Array:
        if self.kinds[name] == "probability":
            return (values >= 0) & (values <= 1)
        return np.isfinite(values) & ((values > 0) | (self.kinds[name] != "positive"))

    def _check(self, name: str, values: Floats) -> None:
        mend = "a number above 0" if self.kinds[name] == "positive" else "a probability"
        require(self._is_valid(name, values), values, name, f"give {mend}")


def _weighted(term: Floats, shares: Floats) -> Floats:
    sums = np.einsum("kn,kn->k", np.broadcast_to(term, shares.shape), shares)
    if np.isfinite(sums).all():
        return np.asarray(sums)
    return np.asarray(np.where(shares > 0, term * shares, 0).sum(axis=1))


def newton_step(
    pool: Pool, name: str, weights: Floats, slopes: Floats, curvatures: Floats
) -> Floats:
    """Step toward the maximum in a positive parameter, given two derivatives in its log."""
    bend = -pool(name, curvatures, weights)

    def step(slope: Floats) -> Floats:
        change = slope / np.maximum(np.maximum(bend, np.abs(slope)), 1e-300)
        return np.asarray(pool(name, pool.old[name] * weights, weights) * np.exp(change))

    return pool(name, slopes, weights, step)
