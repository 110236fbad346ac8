"""Choosing the number of states."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.protocol import MAX_STATES
from hmmseg._checks import as_count
from hmmseg._probabilities import toward_uniform
from hmmseg._types import Array
from hmmseg.emissions import Categorical
from hmmseg.hmm import HMM
from hmmseg.training.data import read_without_model
from hmmseg.training.fit import fit
from hmmseg.training.outliers import without
from hmmseg.training.result import FitResult

CRITERIA = ("bic", "aic", "held-out")
_FOLDS, _BLOCKS_IN_FOLD = 4, 8


@dataclass(frozen=True, eq=False)
class StateChoice:
    """Fits with different numbers of states.

    Attributes
    ----------
    criterion : str
    fits : dict
        The `FitResult` for each number of states, on all the data.
    scores : dict
        The BIC, the AIC, or -2 times the held-out log-likelihood. Lower is better.
    """

    criterion: str
    fits: dict[int, FitResult]
    scores: dict[int, float]

    @property
    def n_states(self) -> int:
        """The best, among fits without a degenerate state if there are any."""
        return min(self.fits, key=lambda k: (bool(self.fits[k].degenerate_states), self.scores[k]))

    @property
    def best(self) -> FitResult:
        """The fit with the chosen number of states."""
        return self.fits[self.n_states]

    @property
    def model(self) -> HMM:
        """The model of that fit."""
        return self.best.model

    def __repr__(self) -> str:
        rows = [
            f"{k:6} {result.log_likelihood:15.2f} {self.scores[k]:15.2f}  {result.status}"
            + ", chosen" * (k == self.n_states)
            for k, result in self.fits.items()
        ]
        if outliers := self.best.outliers:
            rows.append(f"outliers taken as missing in every fit: {len(outliers)}")
        if (lowest := min(self.scores, key=self.scores.__getitem__)) != self.n_states:
            rows.append(f"passed over, though it scores better: {self.fits[lowest].summary()}")
        return "\n".join([f"states {'log-likelihood':>15} {self.criterion:>15}  status", *rows])


def choose_states(
    x: Any,
    n_states: Iterable[int] = range(1, 7),
    criterion: str = "bic",
    *,
    lengths: ArrayLike | None = None,
    **arguments: Any,
) -> StateChoice:
    """Fit each of `n_states`, and compare them by "bic", "aic" or "held-out" likelihood.

    For the last, each of four interleaved sets of blocks is made missing in turn, and scored given
    the rest. Other `arguments` are those of `fit`.

    Examples
    --------
    >>> import hmmseg as hs
    >>> x, _ = hs.HMM([[0.9, 0.1], [0.1, 0.9]], hs.Poisson([1, 8])).sample(300, rng=0)
    >>> hs.choose_states(x, [1, 2, 3], family="poisson").n_states
    2
    """
    if (name := str(criterion).lower()) not in CRITERIA:
        raise ValueError(f"criterion is {criterion!r}; choose from {', '.join(CRITERIA)}")
    listed = n_states if isinstance(n_states, Iterable) else ()
    if not (sizes := sorted({as_count(k, "n_states", 1, MAX_STATES) for k in listed})):
        raise ValueError(f"n_states is {n_states!r}; give some numbers, such as range(1, 5)")
    if taken := [key for key in ("init", "revealed") if arguments.get(key) is not None]:
        raise ValueError(f"{taken[0]} settles the number of states; leave it out, or use fit")
    arguments = {k: list(v) if isinstance(v, Iterator) else v for k, v in arguments.items()}
    fits = {k: fit(x, k, lengths=lengths, **arguments) for k in sizes}
    # Likelihoods compare only on the same observations.
    outliers = tuple(sorted({position for result in fits.values() for position in result.outliers}))
    arguments["outliers"] = outliers
    fits |= {
        k: fit(x, k, lengths=lengths, **arguments) for k in sizes if fits[k].outliers != outliers
    }
    if name != "held-out":
        return StateChoice(name, fits, {k: getattr(result, name) for k, result in fits.items()})

    emissions = fits[sizes[0]].model.emissions
    if isinstance(emissions, Categorical) and emissions.symbols is not None:
        arguments |= {"symbols": emissions.symbols, "missing": emissions.missing}
    options: dict[str, Any] = {
        key: arguments[key] for key in ("symbols", "missing") if key in arguments
    }
    _, sequences = read_without_model(x, lengths, arguments.get("family"), 1, options)
    sequences = without(sequences, np.array(outliers, np.int64))
    whole, ends = sequences.window(0, sequences.length), sequences.lengths()
    n_blocks = min(_FOLDS * _BLOCKS_IN_FOLD, len(whole))
    edges = -(-np.arange(n_blocks + 1) * len(whole) // n_blocks)
    folds = np.repeat(np.arange(n_blocks, dtype=np.int8) % _FOLDS, np.diff(edges))
    folds[_extremes(whole)] = -1
    scores = dict.fromkeys(sizes, 0.0)
    for fold in range(_FOLDS):
        kept = np.ma.masked_array(whole, np.broadcast_to(folds == fold, whole.T.shape).T)
        for k in sizes:
            model = _loosened(fit(kept, k, lengths=ends, **arguments).model, len(whole))
            held = model.log_likelihood(whole, lengths=ends) - model.log_likelihood(
                kept, lengths=ends
            )
            scores[k] -= 2 * held
    return StateChoice(name, fits, scores)


def _extremes(x: Array) -> Array:
    """Find a row with each column's least and greatest value, which a model must allow for."""
    if x.dtype.kind not in "biuf":
        return np.zeros(0, np.intp)
    values = np.ma.masked_invalid(x, copy=False)
    return np.append(values.argmin(axis=0), values.argmax(axis=0))


def _loosened(model: HMM, length: int) -> HMM:
    """A move that the kept data lack is rare, and not impossible."""
    transitions, start = (
        toward_uniform(p, 1 / (length + 1)) for p in (model.transitions, model.start)
    )
    return HMM(transitions, model.emissions.loosened(), start)
