"""Rows of marks, and rows of counts."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.protocol import SCORES, Source, log
from hmmseg._checks import as_count, as_parameters, as_probabilities, require
from hmmseg._probabilities import toward_uniform
from hmmseg._types import Array, Floats, Ints, States
from hmmseg.emissions.base import Fault, Startable, as_floats, as_rows, first_fault
from hmmseg.emissions.tables import COUNT_LIMIT, TABLE_SIZE, Table, is_count, rows_of_floats
from hmmseg.parameters import Kind, Rules, Values
from hmmseg.sequences import Sequences


class Bernoulli(Startable):
    """Each state emits d marks that are 0 or 1, independently of one another.

    Parameters
    ----------
    probs : array_like, shape (K, d) or (K,)
        The probability of each mark being 1.
    """

    family = "bernoulli"
    kinds: ClassVar[dict[str, Kind]] = {"probs": "probability"}
    is_discrete = takes_rows = True
    probs: Floats

    def __init__(self, probs: ArrayLike) -> None:
        vars(self)["probs"] = chances = as_parameters(probs, "probs", "K,", "K, d")
        require((chances >= 0) & (chances <= 1), chances, "probs", "give a probability")

    def arguments(self) -> dict[str, Any]:
        return {"probs": self.probs}

    @property
    def n_states(self) -> int:
        return len(self.probs)

    @property
    def n_columns(self) -> int | None:
        return self.probs.shape[1] if self.probs.ndim == 2 else None

    def source(self, x: Array) -> Source:
        marks = as_rows(x)
        n_words = 1 << min(marks.shape[1], 32)
        if n_words * self.n_states <= TABLE_SIZE and n_words <= len(x) and _are_marks(marks):
            return self._table.source(_words_of(marks))
        return Source(SCORES, self._scores(marks))

    def find_fault(self, x: Array) -> Fault | None:
        values = as_floats(x)
        is_faulty = ~is_count(values, 2) & ~np.isnan(values)
        return first_fault(is_faulty, x, "; give 0 or 1, or NaN if missing")

    def step_bytes(self, n_states: int) -> int:
        return 16 * ((self.n_columns or 1) + n_states)

    def sample(self, states: States, rng: np.random.Generator) -> Array:
        chances = self.probs[states]
        return (rng.random(chances.shape) < chances).view(np.uint8)

    def moments(self) -> tuple[Floats, Floats]:
        return self.probs, self.probs * (1 - self.probs)

    @classmethod
    def template(cls, x: Sequences, n_states: int, **options: Any) -> Self:
        return cls(np.full((n_states, *x.window(0, 1).shape[1:2]), 0.5))

    def statistics(self, x: Array, weights: Floats) -> Floats:
        marks = as_rows(x)
        return np.array([weights.T @ (marks == value) for value in (0, 1)])

    def estimate(self, statistics: Floats, rules: Rules) -> Values:
        zeros, ones = statistics.reshape(2, *self.probs.shape)
        return {"probs": rules.pooled("probs", self.probs, ones, zeros + ones)}

    def loosened(self) -> Self:
        return self.replace(probs=np.clip(self.probs, 1e-6, 1 - 1e-6))

    def _scores(self, marks: Array) -> Floats:
        scores = np.zeros((len(marks), self.n_states))
        for column, logs in zip(marks.T, self._logs, strict=True):
            scores += logs.take(rows_of_floats(column, 2).astype(np.intp), axis=0)
        return scores

    @cached_property
    def _logs(self) -> Floats:
        """(d, 4, K): of 0, of 1, of a missing mark and of anything else."""
        chances = as_rows(self.probs).T
        return log(np.stack([1 - chances, chances, 0 * chances + 1, 0 * chances], axis=1))

    @cached_property
    def _table(self) -> Table:
        places = np.arange(self.n_columns or 1)
        words = (np.arange(1 << len(places))[:, None] >> places & 1).astype(float)
        return Table(words, self._scores(words))


def _words_of(marks: Array) -> Array:
    """Read each row as a number whose lowest bit is the first mark."""
    dtype = np.uint8 if marks.shape[1] <= 8 else np.int32
    bits: Array = (1 << np.arange(marks.shape[1])).astype(dtype)
    return np.asarray(np.einsum("mn,m->n", marks.T.astype(dtype, "C"), bits))


def _are_marks(x: Array) -> bool:
    if x.dtype.kind == "f":
        return bool(((x == 0) | (x == 1)).all())
    return bool(x.min() >= 0 and x.max() <= 1)


class Multinomial(Startable):
    """Each state shares a number of trials among M outcomes. A row of x holds the M counts.

    Parameters
    ----------
    probs : array_like, shape (K, M)
    n_trials : int, optional
        Only for sampling. Rows of x may have any totals.
    """

    family = "multinomial"
    kinds: ClassVar[dict[str, Kind]] = {"probs": "distribution"}
    is_discrete = takes_rows = True
    probs: Floats
    n_trials: int | None

    def __init__(self, probs: ArrayLike, n_trials: int | None = None) -> None:
        vars(self).update(
            probs=as_probabilities(probs, "probs", "K, M"),
            n_trials=None if n_trials is None else as_count(n_trials, "n_trials", 0, 2**53),
            can_sample=n_trials is not None,
        )

    def arguments(self) -> dict[str, Any]:
        return {"probs": self.probs} | ({"n_trials": self.n_trials} if self.can_sample else {})

    @property
    def n_states(self) -> int:
        return len(self.probs)

    @property
    def n_columns(self) -> int:
        return len(self.probs[0])

    def source(self, x: Array) -> Source:
        if linear := self._linear_source(x):
            return linear
        terms, is_zero = np.empty((len(x), self.n_columns + 1)), self._term_factors == -np.inf
        self._fill_terms(x, terms.T)
        scores = np.einsum("nm,km->nk", terms, np.where(is_zero, 0, self._term_factors), order="C")
        if is_zero.any():
            scores[terms @ is_zero.T > 0] = -np.inf
        return Source(SCORES, np.fmax(scores, -np.inf))

    def find_fault(self, x: Array) -> Fault | None:
        mend = "; give whole numbers, 0 or more, or a whole row of NaN if it is missing"
        return first_fault(_counts(x)[1], x, mend)

    def step_bytes(self, n_states: int) -> int:
        return 32 * self.n_columns + 16 * n_states

    def sample(self, states: States, rng: np.random.Generator) -> Array:
        if self.n_trials is None:
            raise ValueError("Multinomial needs n_trials to be sampled; give it")
        return rng.multinomial(self.n_trials, self.probs[states])

    def sample_like(self, x: Array, states: States, rng: np.random.Generator) -> Array:
        return rng.multinomial(_counts(x)[0].sum(axis=1).astype(np.int64), self.probs[states])

    def moments(self) -> tuple[Floats, Floats] | None:
        if self.n_trials is None:
            return None
        return self.n_trials * self.probs, self.n_trials * self.probs * (1 - self.probs)

    @classmethod
    def template(cls, x: Sequences, n_states: int, **options: Any) -> Self:
        if len(shape := x.window(0, 1).shape) != 2 or not shape[1]:
            raise ValueError(
                "x must have shape (n, M) for the multinomial family; give M counts a row"
            )
        uniform = cls(np.full((n_states, shape[1]), 1 / shape[1]))
        totals: set[float] = set()
        for _, window in x.windows():
            sums = as_floats(uniform.conform(window, "x")).sum(axis=1)
            sums = sums[is_count(sums, COUNT_LIMIT)]
            totals.update([sums.min(), sums.max()] if len(sums) else [])
        return uniform.replace(n_trials=int(totals.pop())) if len(totals) == 1 else uniform

    def features(self, x: Array, rng: np.random.Generator) -> Floats:
        counts = as_floats(x)
        totals = counts.sum(axis=1, keepdims=True)
        return np.asarray(np.sqrt(counts / np.where(totals > 0, totals, np.nan)))

    def statistics(self, x: Array, weights: Floats) -> Floats:
        return weights.T @ _counts(x)[0]

    def summed_statistics(self, source: Source, sums: Floats) -> Floats:
        return sums[:, :-1]

    def estimate(self, statistics: Floats, rules: Rules) -> Values:
        return {"probs": rules.shares("probs", self.parameters()["probs"], statistics)}

    def loosened(self) -> Self:
        return self.replace(probs=toward_uniform(self.probs))

    def state_order(self) -> Ints:
        return np.lexsort(-self.probs.T[::-1])

    @cached_property
    def _term_factors(self) -> Floats:
        return np.column_stack([log(self.probs), np.ones(self.n_states)])

    def _fill_terms(self, x: Array, terms: Floats) -> bool:
        """They are the counts, and the log of the number of orders that the trials can come in."""
        from scipy.special import gammaln

        counts, is_faulty = _counts(x)
        terms[:-1] = counts.T
        totals = terms[:-1].sum(axis=0)
        if (most := totals.max()) < counts.size:
            factorials = gammaln(np.arange(1, most + 2))
            whole, parts = (
                factorials.take(own.astype(np.intp, copy=False)) for own in (totals, counts)
            )
        else:
            whole, parts = gammaln(totals + 1), gammaln(terms[:-1].T + 1)
        terms[-1] = whole - np.einsum("nm->n", parts)
        terms[-1][is_faulty] = np.nan
        return True


def _counts(x: Array) -> tuple[Array, Array]:
    """Return rows that are 0 where missing or faulty, and mark those that are faulty."""
    if x.dtype.kind == "f" or x.min(initial=0) < 0 or x.max(initial=0) >= COUNT_LIMIT:
        x = as_floats(x)
        if not (is_valid := is_count(x, COUNT_LIMIT)).all():
            is_whole = np.asarray(is_valid.all(axis=1))
            return np.where(is_whole[:, None], x, 0), ~is_whole & ~np.isnan(x).all(axis=1)
    return x, np.zeros(len(x), bool)
