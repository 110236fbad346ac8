"""Distributions from scipy.stats."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from hmmseg._backend.protocol import SCORES, Source
from hmmseg._types import Array, Floats, Ints, States
from hmmseg.emissions.base import LARGEST_SCORE, Emissions, Fault, as_floats, as_rows, first_fault


class Distributions(Emissions):
    """One frozen `scipy.stats` distribution for each state. A fit leaves them as they are.

    `HMM` takes the list itself too. A row of several columns is missing only as a whole.

    Examples
    --------
    >>> import hmmseg as hs
    >>> from scipy import stats
    >>> hs.HMM([[0.9, 0.1], [0.1, 0.9]], [stats.laplace(0), stats.expon(3)]).decode([0, 4, 3.5])
    array([0, 1, 1], dtype=int32)
    """

    family = "distributions"
    laws: tuple[Any, ...]
    _row: tuple[int, ...]

    def __init__(self, laws: Iterable[Any]) -> None:
        listed = tuple(laws) if isinstance(laws, Iterable) else ()
        if not listed:
            raise ValueError(f"laws is {laws!r:.60}; give one distribution for each state")
        vars(self)["laws"] = listed
        forms = []
        for state, law in enumerate(listed):
            try:
                if hasattr(law, "freeze"):
                    raise TypeError("it is not frozen")
                trial = _draw(law, 3, np.random.default_rng(0))
                is_discrete = self._is_discrete(law, trial)
                if np.shape(self._score(law, trial, is_discrete)) != (3,) or trial.ndim > 2:
                    raise TypeError("it is not one distribution of numbers or rows")
            except (AttributeError, TypeError, ValueError) as error:
                raise ValueError(
                    f"emissions[{state}] is {law!r:.60}; give a family such as Gaussian, or "
                    "frozen distributions such as scipy.stats.norm(0, 1)"
                ) from error
            forms.append((trial.shape[1:], is_discrete))
            if forms[-1] != forms[0]:
                raise ValueError(
                    f"emissions[{state}] and emissions[0] differ in their columns, or only one "
                    "is discrete; give distributions whose densities can be compared"
                )
        vars(self).update(_row=forms[0][0], is_discrete=forms[0][1])

    def arguments(self) -> dict[str, Any]:
        return {"laws": self.laws}

    @property
    def n_states(self) -> int:
        return len(self.laws)

    @property
    def n_columns(self) -> int | None:
        return self._row[0] if self._row else None

    def source(self, x: Array) -> Source:
        scores, is_faulty = self._scores(x)
        scores[is_faulty] = -np.inf
        return Source(SCORES, scores)

    def find_fault(self, x: Array) -> Fault | None:
        mend = ", which has no finite density; correct it, or make all of it NaN (missing)"
        return first_fault(self._scores(x)[1], x, mend)

    def step_bytes(self, n_states: int) -> int:
        return 64 * (self.n_columns or 1) + 8 * n_states

    def sample(self, states: States, rng: np.random.Generator) -> Array:
        x = np.empty((len(states), *self._row), np.int64 if self.is_discrete else float)
        for state in np.unique(states):
            at = np.flatnonzero(states == state)
            x[at] = _draw(self.laws[state], len(at), rng).reshape(len(at), *self._row)
        return x

    def reordered(self, order: Ints) -> Self:
        return self.replace(laws=[self.laws[state] for state in order])

    def _scores(self, x: Array) -> tuple[Floats, Array]:
        values, scores = as_floats(x), np.zeros((len(x), self.n_states))
        is_whole = np.asarray(np.isfinite(as_rows(values)).all(axis=1))
        for state, law in enumerate(self.laws) if is_whole.any() else ():
            scores[is_whole, state] = self._score(law, values[is_whole], self.is_discrete)
        is_faulty = ~is_whole & ~self.is_missing(values)
        return scores, is_faulty | ~(scores <= LARGEST_SCORE).all(axis=1)

    @staticmethod
    def _is_discrete(law: Any, trial: Array) -> bool:
        """Some distributions offer both kinds of density, one of them only as a formality."""
        return hasattr(law, "logpmf") and bool(
            np.isfinite(Distributions._score(law, trial, True)).all()
            if hasattr(law, "sample")
            else not hasattr(getattr(law, "dist", law), "logpdf")
        )

    @staticmethod
    def _score(law: Any, x: Array, is_discrete: bool) -> Any:
        with np.errstate(all="ignore"):
            return law.logpmf(x) if is_discrete else law.logpdf(x)


def _draw(law: Any, size: int, rng: np.random.Generator) -> Array:
    if hasattr(law, "rvs"):
        return np.asarray(law.rvs(size=size, random_state=rng))
    return np.asarray(law.sample((size,), rng=rng))
