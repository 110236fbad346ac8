"""Log densities that the caller has worked out."""

from typing import Any, NoReturn, Self

import numpy as np

from hmmseg._backend.protocol import MAX_STATES, SCORES, Source
from hmmseg._checks import as_count
from hmmseg._types import Array, States
from hmmseg.emissions.base import LARGEST_SCORE, Emissions, Fault, as_floats, first_fault


class Precomputed(Emissions):
    """x itself holds the (n, K) log densities. A row of NaN is a missing observation.

    Parameters
    ----------
    n_states : int, optional
        Taken from the model by default.
    """

    family = "precomputed"
    can_sample = False
    _n_states: int | None

    def __init__(self, n_states: int | None = None) -> None:
        checked = None if n_states is None else as_count(n_states, "n_states", 1, MAX_STATES)
        vars(self)["_n_states"] = checked

    def arguments(self) -> dict[str, Any]:
        return {} if self._n_states is None else {"n_states": self._n_states}

    @property
    def n_states(self) -> int | None:
        return self._n_states

    @property
    def n_columns(self) -> int | None:
        return self._n_states

    def for_states(self, n_states: int) -> Self:
        return self.replace(n_states=n_states)

    def source(self, x: Array) -> Source:
        scores = as_floats(x)
        if not scores.max() <= LARGEST_SCORE:
            scores = np.where(np.isnan(scores).all(axis=1, keepdims=True), 0, scores)
            scores[~(scores <= LARGEST_SCORE).all(axis=1)] = -np.inf
        return Source(SCORES, scores)

    def find_fault(self, x: Array) -> Fault | None:
        scores = as_floats(x)
        is_faulty = ~(scores <= LARGEST_SCORE).all(axis=1) & ~np.isnan(scores).all(axis=1)
        mend = "give log densities (-inf, or up to 1e290), or a whole row of NaN if it is missing"
        return first_fault(np.asarray(is_faulty), x, f"; {mend}")

    def sample(self, states: States, rng: np.random.Generator) -> NoReturn:
        raise ValueError("Precomputed emissions cannot be sampled; use a family such as Gaussian")
