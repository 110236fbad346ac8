"""Estimators with normal emissions."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._types import Array, Floats
from hmmseg.emissions import Gaussian, GaussianMixture
from hmmseg.estimators._base import BaseHMM, pseudocounts, spread

_TYPES = ("spherical", "diag", "full", "tied")


class _Normal(BaseHMM):
    """A normal's place in the attributes is given by its state, or by that and its component."""

    covariance_type: str
    means_prior: ArrayLike
    means_weight: ArrayLike

    @property
    def _places(self) -> tuple[int, ...]:
        return (self.n_components,)

    @property
    def _is_full(self) -> bool:
        if self.covariance_type not in _TYPES:
            raise ValueError(f"covariance_type is {self.covariance_type!r}; choose from {_TYPES}")
        return self.covariance_type in ("full", "tied")

    def _spreads(self, covars: ArrayLike, n_columns: int) -> dict[str, Any]:
        """Return the family's argument, from the shape that `covariance_type` has."""
        places, given = self._places, np.asarray(covars)
        if self._is_full:
            if self.covariance_type == "tied" and given.ndim == len(places) + 1:
                given = np.expand_dims(given, -3)
            return {"covariances": spread(given, "covars_", (*places, n_columns, n_columns))}
        if self.covariance_type == "spherical" and given.ndim == len(places):
            given = given[..., None]
        return {"variances": spread(given, "covars_", (*places, n_columns))}

    def _covars(self, emissions: Any) -> Floats:
        own = emissions.covariances if self._is_full else emissions.variances
        if self.covariance_type == "tied":
            return np.asarray(own[..., 0, :, :])
        return np.asarray(own[..., 0] if self.covariance_type == "spherical" else own)

    def _rules_with(self, n_columns: int, total: ArrayLike, weight: ArrayLike) -> dict[str, Any]:
        """`total` and `weight` are what the prior adds to each entry of each normal's spread."""
        shape = (*self._places, n_columns)
        weights = spread(
            self.means_weight, "means_weight", self._places if len(shape) > 2 else shape
        )
        weights = np.broadcast_to(weights[..., None] if len(shape) > 2 else weights, shape)
        priors = {"means": (weights * spread(self.means_prior, "means_prior", shape), weights)}
        name, full = ("covariances", (*shape, n_columns)) if self._is_full else ("variances", shape)
        priors[name] = spread(total, "covars_prior", full), spread(weight, "covars_weight", full)
        indices = [", ".join(map(str, place)) for place in np.ndindex(self._places)]
        tied = []
        if self.covariance_type == "spherical" and n_columns > 1:
            tied = [f"variances[{index}]" for index in indices]
        elif self.covariance_type == "tied" and len(shape) == 2:
            tied = ["covariances"]
        elif self.covariance_type == "tied" and shape[1] > 1:
            groups = np.reshape(indices, shape[:2]).tolist()
            tied = ["=".join(f"covariances[{index}]" for index in group) for group in groups]
        return {"tied": tied, "priors": {k: v for k, v in priors.items() if np.any(v)}}


class GaussianHMM(_Normal):
    """Normal emissions. `covars_` is set in the shape of its type, and read as matrices."""

    _parts: ClassVar = {"m": ("means_", "means"), "c": ("_covars_", "variances")}
    covars_prior: ArrayLike
    covars_weight: float

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float = 0,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0,
        means_weight: ArrayLike = 0,
        covars_prior: ArrayLike = 0,
        covars_weight: float = 1,
        algorithm: Any = "viterbi",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float = 1e-6,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
    ) -> None:
        self._store(locals())

    @property
    def covars_(self) -> Floats:
        own = {"m": getattr(self, "means_", None), "c": self._covars_}
        if own["m"] is None:
            own["m"] = np.zeros(
                (self.n_components, self._covars_.shape[-1] if self._covars_.ndim > 1 else 1)
            )
        return self._emissions(own).covariances

    @covars_.setter
    def covars_(self, covars: ArrayLike) -> None:
        given = np.array(covars, float)
        if given.ndim == 3 and not self._is_full:  # as they are read
            given = np.diagonal(given, axis1=1, axis2=2).copy()
        self._covars_ = given

    def _emissions(self, own: dict[str, Any]) -> Gaussian:
        means = np.reshape(own["m"], (len(own["m"]), -1))
        return Gaussian(means, **self._spreads(own["c"], means.shape[1]))

    def _attributes(self, emissions: Gaussian) -> dict[str, Any]:
        return {"m": emissions.means, "c": self._covars(emissions)}

    def _start_options(self, x: Array) -> dict[str, Any]:
        return {"family": "gaussian", "covariance": "full" if self._is_full else "diagonal"}

    def _rules(self, n_columns: int) -> dict[str, Any]:
        weight = max(self.covars_weight - (n_columns if self._is_full else 1), 0)
        sharers = self.n_components if self.covariance_type == "tied" else 1
        return self._rules_with(n_columns, np.divide(self.covars_prior, sharers), weight / sharers)


class GMMHMM(_Normal):
    """Emissions that are mixtures of `n_mix` normals."""

    _parts: ClassVar = {
        "w": ("weights_", "weights"),
        "m": ("means_", "means"),
        "c": ("covars_", "variances"),
    }
    n_mix: int
    weights_prior: ArrayLike
    covars_prior: Any
    covars_weight: Any

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float = 0,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        weights_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0.0,
        means_weight: ArrayLike = 0.0,
        covars_prior: Any = None,
        covars_weight: Any = None,
        algorithm: Any = "viterbi",
        covariance_type: str = "diag",
        random_state: Any = None,
        n_iter: int = 1000,
        tol: float = 1e-6,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: str = "log",
    ) -> None:
        self._store(locals())

    @property
    def _places(self) -> tuple[int, ...]:
        return self.n_components, self.n_mix

    def _emissions(self, own: dict[str, Any]) -> GaussianMixture:
        return GaussianMixture(
            own["w"], own["m"], **self._spreads(own["c"], np.shape(own["m"])[-1])
        )

    def _attributes(self, emissions: GaussianMixture) -> dict[str, Any]:
        return {"w": emissions.weights, "m": emissions.means, "c": self._covars(emissions)}

    def _start_options(self, x: Array) -> dict[str, Any]:
        kind = "full" if self._is_full else "diagonal"
        return {"family": "gaussian-mixture", "covariance": kind, "n_components": self.n_mix}

    def _rules(self, n_columns: int) -> dict[str, Any]:
        """The prior is an inverse Wishart for matrices, and otherwise an inverse gamma."""
        first, second, kind = self.covars_prior, self.covars_weight, self.covariance_type
        if self._is_full:
            sharers = self.n_mix if kind == "tied" else 1
            total = 0 if first is None else np.divide(first, sharers)
            weight = (
                0 if second is None else (np.asarray(second) + n_columns + 1 + sharers) / sharers
            )
            if kind == "tied":
                total, weight = (
                    np.expand_dims(a, 1) if np.ndim(a) % 2 else a for a in (total, weight)
                )
            weight = np.expand_dims(weight, (-1, -2))
        else:
            sharers = n_columns if kind == "spherical" else 1
            total = 0 if second is None else 2 * np.divide(second, sharers)
            weight = 0 if first is None else 1 + 2 * (np.asarray(first) + 1) / sharers
            if kind == "spherical":
                total, weight = np.expand_dims(total, -1), np.expand_dims(weight, -1)
        counts = pseudocounts(self.weights_prior, "weights_prior", self._places)
        return self._rules_with(n_columns, total, weight) | {"pseudocount": {"weights": counts}}
