"""Estimators of symbols and counts. Where they take several columns, those are independent."""

import copy
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._types import Array
from hmmseg.emissions import Categorical, Emissions, Multinomial, Poisson, Product
from hmmseg.estimators._base import BaseHMM, pseudocounts, spread


class CategoricalHMM(BaseHMM):
    """Symbols numbered from 0. With d columns, `emissionprob_` has shape (K, d, n_features)."""

    _parts: ClassVar = {"e": ("emissionprob_", "probs")}
    _takes_counts = True
    emissionprob_prior: ArrayLike
    n_features: int | None

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        *,
        emissionprob_prior: ArrayLike = 1.0,
        n_features: int | None = None,
        algorithm: Any = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float = 1e-6,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
    ) -> None:
        self._store(locals())

    def _emissions(self, own: dict[str, Any]) -> Emissions:
        if np.ndim(own["e"]) != 3:
            return Categorical(own["e"])
        return Product(map(Categorical, np.swapaxes(own["e"], 0, 1)))

    def _attributes(self, emissions: Any) -> dict[str, Any]:
        if isinstance(emissions, Categorical):
            return {"e": emissions.probs}
        return {"e": np.stack([part.probs for part in emissions.parts], axis=1)}

    def _start_options(self, x: Array) -> dict[str, Any]:
        size = self.n_features or 1 + int(np.max(x, initial=0, where=np.isfinite(x)))
        return {"family": _for_columns("categorical", x), "n_symbols": size}

    def _rules(self, n_columns: int) -> dict[str, Any]:
        shape = (self.n_components, *np.shape(self.emissionprob_prior)[-1:])
        return {
            "pseudocount": {
                "probs": pseudocounts(self.emissionprob_prior, "emissionprob_prior", shape)
            }
        }


class MultinomialHMM(BaseHMM):
    """Rows of counts. `n_trials` is only for sampling, and by default the data's common total."""

    _parts: ClassVar = {"e": ("emissionprob_", "probs")}
    _takes_counts, _takes_gaps = True, False
    n_trials: Any

    def __init__(
        self,
        n_components: int = 1,
        n_trials: Any = None,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        algorithm: Any = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float = 1e-6,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
    ) -> None:
        self._store(locals())

    def sample(
        self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None
    ) -> tuple[Array, Array]:
        twin = copy.copy(self)
        if self.n_trials is None and hasattr(self, "result_"):
            twin.n_trials = getattr(self.result_.model.emissions, "n_trials", None)
        return BaseHMM.sample(twin, n_samples, random_state, currstate)

    def _emissions(self, own: dict[str, Any]) -> Emissions:
        return Multinomial(own["e"], None if np.ndim(self.n_trials) else self.n_trials)

    def _attributes(self, emissions: Multinomial) -> dict[str, Any]:
        return {"e": emissions.probs}

    def _start_options(self, x: Array) -> dict[str, Any]:
        return {"family": "multinomial"}


class PoissonHMM(BaseHMM):
    """Counts. `lambdas_prior` and `lambdas_weight` are the shape and rate of a gamma prior."""

    _parts: ClassVar = {"l": ("lambdas_", "rates")}
    _takes_counts = True
    lambdas_prior: ArrayLike
    lambdas_weight: ArrayLike

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        lambdas_prior: ArrayLike = 0.0,
        lambdas_weight: ArrayLike = 0.0,
        algorithm: Any = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float = 1e-6,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
        implementation: str = "log",
    ) -> None:
        self._store(locals())

    def _emissions(self, own: dict[str, Any]) -> Emissions:
        parts = list(map(Poisson, np.reshape(own["l"], (len(own["l"]), -1)).T))
        return parts[0] if len(parts) == 1 else Product(parts)

    def _attributes(self, emissions: Any) -> dict[str, Any]:
        return {
            "l": np.column_stack([part.rates for part in getattr(emissions, "parts", [emissions])])
        }

    def _start_options(self, x: Array) -> dict[str, Any]:
        return {"family": _for_columns("poisson", x)}

    def _rules(self, n_columns: int) -> dict[str, Any]:
        shape = (self.n_components, n_columns)
        pairs = np.array(
            [
                spread(getattr(self, name), name, shape)
                for name in ("lambdas_prior", "lambdas_weight")
            ]
        )
        names = [f"{i}.rates" for i in range(n_columns)] if n_columns > 1 else ["rates"]
        return {"priors": {name: pairs[..., i] for i, name in enumerate(names) if pairs.any()}}


def _for_columns(family: str, x: Array) -> Any:
    return family if x.shape[1] == 1 else [family] * x.shape[1]
