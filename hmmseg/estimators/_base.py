"""What all the estimators share."""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import log
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from hmmseg._checks import as_count, as_numbers
from hmmseg._probabilities import toward_uniform
from hmmseg._types import Array, Floats
from hmmseg.counting import score_path
from hmmseg.emissions import Emissions
from hmmseg.evidence import observe
from hmmseg.hmm import HMM
from hmmseg.training.fit import fit
from hmmseg.training.result import FitResult

_TRIALS, _TRIAL_STEPS = 12, 12  # of the ways to complete a model that is given in part
_MOST_KEPT, _LARGEST_KEPT = 16, 1 << 20
_PREPARED: dict[tuple[Any, ...], HMM] = {}  # by the bytes of the attributes, which users may edit
_LOG = logging.getLogger("hmmseg")


@dataclass(frozen=True)
class Monitor:
    """How a fit ended. `history` has the log-likelihood before each iteration."""

    tol: float
    n_iter: int
    verbose: bool
    history: list[float]
    iter: int
    converged: bool


class BaseHMM(BaseEstimator, ABC):  # type: ignore[misc]
    """The methods of every estimator."""

    # By letter: the attribute that stores it, and what the core calls it.
    _parts: ClassVar[dict[str, tuple[str, str]]]
    _chain_parts: ClassVar = {"s": ("startprob_", "start"), "t": ("transmat_", "transitions")}
    _takes_counts, _takes_gaps = False, True
    n_components: int
    startprob_prior: ArrayLike
    transmat_prior: ArrayLike
    algorithm: Any
    random_state: Any
    n_iter: int
    tol: float
    verbose: bool
    params: str
    init_params: str

    @abstractmethod
    def _emissions(self, own: dict[str, Any]) -> Emissions:
        """Build them from attributes, by letter."""

    @abstractmethod
    def _attributes(self, emissions: Any) -> dict[str, Any]:
        """Do the reverse."""

    @abstractmethod
    def _start_options(self, x: Array) -> dict[str, Any]:
        """Return the arguments of `fit` that name the family."""

    def _rules(self, n_columns: int) -> dict[str, Any]:
        """Return the ties and the priors of the emissions, as arguments of `fit`."""
        return {}

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments as they are, as scikit-learn requires."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._takes_gaps
        tags.input_tags.categorical = tags.input_tags.positive_only = self._takes_counts
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return all(hasattr(self, name) for name, _ in (self._chain_parts | self._parts).values())

    def to_hmm(self) -> HMM:
        """Return the model that the attributes now describe."""
        stored = vars(self)
        key = [type(self), self.n_components, stored.get("covariance_type")]
        own, parts = {}, self._chain_parts | self._parts
        for letter, (name, _) in parts.items():
            try:
                array = own[letter] = np.asarray(getattr(self, name))
            except AttributeError as error:
                raise NotFittedError(f"{error}; call fit, or assign it") from None
            key += array.dtype, array.shape, array.tobytes()
        if "n_trials" in stored:
            key.append(repr(stored["n_trials"]))
        if (model := _PREPARED.get(tuple(key))) is None:
            model = self._model(own)
            if len(_PREPARED) >= _MOST_KEPT:
                _PREPARED.clear()
            if sum(array.nbytes for array in own.values()) <= _LARGEST_KEPT:
                _PREPARED[tuple(key)] = model
        return model

    def fit(self, X: Any, y: Any = None, lengths: ArrayLike | None = None) -> Self:
        """Estimate the parameters. The second argument may be `lengths`, or else is ignored."""
        x = self._read(X, is_new=True)
        n_states, parts = (
            as_count(self.n_components, "n_components", 1),
            self._chain_parts | self._parts,
        )
        if len(x) < n_states:
            raise ValueError(f"X has n_samples={len(x)}; give at least n_components={n_states}")
        options = self._rules(x.shape[1])
        options["lengths"] = _lengths(len(x), y, lengths)
        options["pseudocount"] = options.get("pseudocount", {}) | {
            "start": pseudocounts(self.startprob_prior, "startprob_prior", (n_states,)),
            "transitions": pseudocounts(self.transmat_prior, "transmat_prior", (n_states,) * 2),
        }
        options |= {"max_iter": as_count(self.n_iter, "n_iter"), "tol": max(self.tol, 0)}
        options["progress"] = None if self.verbose else False
        given = {
            letter: getattr(self, name)
            for letter, (name, _) in parts.items()
            if letter not in self.init_params and hasattr(self, name)
        }
        fixed = [name for letter, (_, name) in parts.items() if letter not in self.params]
        rng = _as_generator(0 if self.random_state is None else self.random_state)
        if not given and not fixed:
            result = fit(x, n_states, rng=rng, **options, **self._start_options(x))
        else:
            options |= {
                "fixed": fixed,
                "tied": [
                    t for t in options.get("tied", ()) if not any(name[2:] in t for name in fixed)
                ],
            }
            init = (
                self._model(given)
                if len(given) == len(parts)
                else self._completed(x, given, options, rng)
            )
            result = fit(x, init=init, **options)
        self._keep(result)
        return self

    def score(self, X: Any, y: Any = None, lengths: ArrayLike | None = None) -> float:
        """Return the log-likelihood."""
        model, x = self.to_hmm(), self._read(X)
        return float(model.log_likelihood(x, lengths=_lengths(len(x), y, lengths)))

    def score_samples(self, X: Any, lengths: ArrayLike | None = None) -> tuple[float, Floats]:
        """Return the log-likelihood and the posterior."""
        return self.score(X, lengths=lengths), self.predict_proba(X, lengths)

    def predict_proba(self, X: Any, lengths: ArrayLike | None = None) -> Floats:
        """Return the posterior probability of each state."""
        return np.asarray(self.to_hmm().posterior(self._read(X), lengths=lengths))

    def predict(self, X: Any, lengths: ArrayLike | None = None) -> Array:
        """Return the states, by `algorithm`."""
        path: Array = self.to_hmm().decode(self._read(X), _decoder(self.algorithm), lengths=lengths)
        return path

    def decode(
        self, X: Any, lengths: ArrayLike | None = None, algorithm: Any = None
    ) -> tuple[float, Array]:
        """Return log p(X, states) and the states. "map" gives the number expected right instead."""
        model, x, algorithm = self.to_hmm(), self._read(X), algorithm or self.algorithm
        path = model.decode(x, _decoder(algorithm), lengths=lengths)
        if algorithm == "map":
            return float(len(x) - model.error_probability(x, path, lengths=lengths).sum()), path
        if model.emissions.can_score_statistics:
            return score_path(observe(model, x, lengths), path), path
        return model.log_likelihood(x, lengths=lengths, revealed=path), path

    def sample(
        self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None
    ) -> tuple[Array, Array]:
        """Return observations and their states, starting from `currstate` if it is given."""
        model = self.to_hmm()
        if currstate is not None:
            first = as_count(currstate, "currstate", 0, model.n_states - 1)
            model = model.replace(start=np.arange(model.n_states) == first)
        rng = _as_generator(self.random_state if random_state is None else random_state)
        x, states = model.sample(n_samples, rng)
        return x.reshape(len(x), model.emissions.n_columns or 1), states

    def get_stationary_distribution(self) -> Floats:
        """Return the long-run share of each state."""
        return self.to_hmm().replace(start=None).start

    def aic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """Return Akaike's information criterion; lower is better."""
        return 2 * self._count_parameters() - 2 * self.score(X, lengths=lengths)

    def bic(self, X: Any, lengths: ArrayLike | None = None) -> float:
        """Return the Bayesian information criterion; lower is better."""
        return log(len(X)) * self._count_parameters() - 2 * self.score(X, lengths=lengths)

    def _count_parameters(self) -> int:
        """Count as hmmlearn does: all entries that a model of this shape has free."""
        model = self.to_hmm()
        n_states, emissions = model.n_states, model.emissions.loosened()
        uniform = np.full((n_states, n_states), 1 / n_states)
        x, ties = (
            np.zeros((1, emissions.n_columns or 1)),
            self._rules(emissions.n_columns or 1).get("tied"),
        )
        return fit(x, init=HMM(uniform, emissions), tied=ties, max_iter=0).n_parameters

    def _model(self, own: dict[str, Any]) -> HMM:
        model = HMM(own["t"], self._emissions(own), own["s"])
        if model.n_states != self.n_components:
            raise ValueError(f"transmat_ has {model.n_states} states; set n_components to match")
        return model

    def _read(self, X: Any, is_new: bool = False) -> Array:
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiu" and X.size > 0
        is_known = not (is_new or hasattr(self, "feature_names_in_"))
        if is_plain and is_known and X.shape[1] == getattr(self, "n_features_in_", X.shape[1]):
            plain: Array = X
            return plain
        x = validate_data(
            self, X, reset=is_new, ensure_all_finite=False, ensure_non_negative=self._takes_counts
        )
        return np.asarray(x)

    def _completed(
        self, x: Array, given: dict[str, Any], options: dict[str, Any], rng: np.random.Generator
    ) -> HMM:
        """Try the parts that are given with several starts for the rest, and take the best.

        The outliers that the starts left out are added to `options`.
        """
        n_states, plain = self.n_components, {"lengths": options["lengths"], "progress": False}
        plain |= {"tied": self._rules(x.shape[1]).get("tied")} | self._start_options(x)
        first = fit(x, n_states, rng=rng, tol=1e-2, **plain)
        found, options["outliers"] = first.model, first.outliers
        occupancy = found.posterior(x[: 1 << 16]) + 1e-9
        by_time = np.argsort(np.arange(len(occupancy)) @ occupancy / occupancy.sum(axis=0))
        orders = [
            np.arange(n_states),
            by_time,
            *(rng.permutation(n_states) for _ in range(_TRIALS)),
        ]
        trials, brief = [], options.copy()
        brief.update(max_iter=_TRIAL_STEPS, progress=False)
        for order in map(np.array, dict.fromkeys(map(tuple, orders))):
            own = {"s": np.full(n_states, 1 / n_states)}
            own["t"] = toward_uniform(found.transitions[np.ix_(order, order)], 0.1)
            own |= self._attributes(found.emissions.loosened().reordered(order))
            model = self._model(own | given)
            trial = fit(x, init=model, **brief)
            trials.append((not trial.degenerate_states, trial.log_likelihood, model))
        return max(trials, key=lambda trial: trial[:2])[2]

    def _keep(self, result: FitResult) -> None:
        model = result.model
        own = {"s": model.start, "t": model.transitions} | self._attributes(model.emissions)
        for letter, (name, _) in (self._chain_parts | self._parts).items():
            setattr(self, name, np.array(own[letter]))
        history = result.history[:-1].tolist() or result.history.tolist()
        self.result_, self.n_iter_ = result, result.n_iter
        self.monitor_ = Monitor(
            self.tol, self.n_iter, self.verbose, history, result.n_iter, result.converged
        )
        if self.verbose or result.degenerate_states or result.empty_states:
            _LOG.warning("%s", result.summary())


def pseudocounts(prior: ArrayLike, name: str, shape: tuple[int, ...]) -> Floats:
    """Those of a Dirichlet prior."""
    counts = spread(prior, name, shape) - 1
    if not (counts >= 0).all():
        raise ValueError(f"{name} is below 1, which has no most likely value; give 1 or more")
    return np.asarray(counts.flat[0]) if not np.ptp(counts) else counts


def spread(values: ArrayLike, name: str, shape: tuple[int, ...]) -> Floats:
    array = as_numbers(values, name, "", "K,", "K, d", "K, M, d", "K, M, d, d")
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(
            f"{name} has shape {array.shape}; give one number, or shape {shape}"
        ) from None


def _lengths(n_samples: int, y: Any, lengths: ArrayLike | None) -> ArrayLike | None:
    """In second place, one entry for each sample is a target, unless every entry is 1."""
    if lengths is not None or y is None:
        return lengths
    given = np.asarray(y)
    return None if given.shape[:1] == (n_samples,) and not np.all(given == 1) else given


def _decoder(algorithm: Any) -> Any:
    return "pmap" if algorithm == "map" else algorithm


def _as_generator(seed: Any) -> np.random.Generator:
    is_legacy = isinstance(seed, np.random.RandomState)
    return np.random.default_rng(seed.randint(2**31, size=4) if is_legacy else seed)
