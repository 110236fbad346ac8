"""The risks of a decoder on endless data."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from hmmseg._backend.fallback.source import scores_of
from hmmseg._checks import as_count
from hmmseg._types import Array, Floats, Seed
from hmmseg.counting import path_statistics
from hmmseg.decoding.decoders import Decoder, KBlock
from hmmseg.decoding.risks import Terms
from hmmseg.emissions import Categorical, Emissions, Gaussian
from hmmseg.evidence import Evidence
from hmmseg.infinite.estimates import Estimate, Ratio
from hmmseg.infinite.long_run import Decoded, LongRun
from hmmseg.infinite.regeneration import are_telling, find_regeneration, stderr_of
from hmmseg.model import Model
from hmmseg.sequences import Sequences

Sums = dict[str, tuple[ArrayLike, ArrayLike]]  # of one stretch: totals and their weights
_WIDEST = 1 << 16
_CHUNK = 1 << 13  # positions whose terms stay in the cache
_CYCLED = 1 << 18  # positions simulated for their cycles


@dataclass(frozen=True, eq=False)
class AsymptoticRisks:
    """The limits, as the data grow, of each field of `Risks`, and more. Each is an `Estimate`.

    Attributes
    ----------
    error_rate, log_marginal, path_error, log_path, prior_error_rate, prior_log_marginal, \
prior_log_path, block_error, log_block
        As in `Risks`.
    log_joint
        Per position.
    forbidden_rate
        The share of positions at which the path makes a move that the model forbids.
    observed_error_rate
        The mean loss against the simulated states: the same limit as `error_rate`, less precisely.
    true_log_path
        `log_path` of the true path: the entropy rate of the states given the observations.
    entropy_rate
        Of the observations.
    occupancy, transitions
        How often the path is in each state, and moves from each to each.
    class_probs
        For a categorical family, the law of the symbols that are decoded as each state.
    class_means, class_variances
        For any other, the moments of those observations; angles count as numbers from -pi to pi.
    n : int
        The positions measured.
    has_forgotten : bool
        False if the decoder still felt the ends of the longest simulations, which biases limits.
    """

    error_rate: Estimate
    log_marginal: Estimate
    path_error: Estimate
    log_path: Estimate
    prior_error_rate: Estimate
    prior_log_marginal: Estimate
    prior_log_path: Estimate
    log_block: Estimate
    log_joint: Estimate
    forbidden_rate: Estimate
    observed_error_rate: Estimate
    true_log_path: Estimate
    entropy_rate: Estimate
    occupancy: Estimate
    transitions: Estimate
    n: int
    has_forgotten: bool
    block_error: Estimate | None = None
    class_probs: Estimate | None = None
    class_means: Estimate | None = None
    class_variances: Estimate | None = None

    def __repr__(self) -> str:
        named = ((field.name, getattr(self, field.name)) for field in fields(self))
        lines = [
            f"{k:20} {v}" for k, v in named if isinstance(v, Estimate) and not np.ndim(v.value)
        ]
        warning = [] if self.has_forgotten else ["the decoder does not forget, so these are biased"]
        return "\n".join([*lines, *warning])


def asymptotic_risks(
    model: Model,
    decoder: Decoder | str = "viterbi",
    n: int | None = None,
    rng: Seed = 0,
    *,
    precision: float | None = None,
    loss: ArrayLike | None = None,
    k: float = 2,
) -> AsymptoticRisks:
    """Simulate the stationary model, decode, and return the `AsymptoticRisks`.

    Parameters
    ----------
    n : int, optional
        The positions to simulate; by default a million. With `precision`, the most.
    precision : float, optional
        Go on until the standard error of `error_rate` is this small.
    loss, k
        As for `HMM.risks`. With `Labels`, the loss is between labels, and all else is of states.

    Examples
    --------
    >>> import hmmseg as hs
    >>> model = hs.HMM([[0.5, 0.5], [0.5, 0.5]], hs.Gaussian([-1, 1], 1))
    >>> round(hs.asymptotic_risks(model).error_rate.value, 2)
    0.16
    """
    k = KBlock(k).k
    width = as_count(int(k), "k", 1, _WIDEST) if k == int(k) else 0
    long_run = LongRun(model, decoder, rng, width)
    matrix, counter = long_run.state_loss(loss), _counter(long_run.model)

    def measure(run: Decoded) -> list[Sums]:
        return [
            _risk_sums(run, middle, matrix, k, width) | _class_sums(counter, run, middle)
            for middle in run.middles
        ]

    found, total = _limits(long_run, n, precision, measure, "error_rate")
    found["observed_error_rate"] = _by_cycles(
        long_run, found["observed_error_rate"], total, lambda run: run.losses(matrix)
    )
    if squares := found.get("class_variances"):
        assert isinstance(counter.emissions, Gaussian)
        offsets = found["class_means"].value - counter.emissions.means
        found["class_variances"] = Estimate(squares.value - offsets**2, squares.stderr)
    path_error = Estimate(float(found["log_path"].value > 1e-12), 0.0)
    if not path_error.value and found["log_marginal"].value > 1e-12:
        path_error = Estimate(np.nan, np.nan)  # the doubt does not grow, so no rate shows its limit
    return AsymptoticRisks(
        path_error=path_error, n=total, has_forgotten=long_run.has_forgotten, **found
    )


def asymptotic_mean(
    model: Model,
    function: Callable[[Array, Array, Array], ArrayLike],
    window: int = 1,
    decoder: Decoder | str = "viterbi",
    n: int | None = None,
    rng: Seed = 0,
    *,
    precision: float | None = None,
) -> Estimate:
    """Return the long-run mean of ``function(x, states, path)`` over windows of positions.

    The function gets m windows at once, as arrays of shape (m, window), and returns a number or
    an array for each. It may be called from several threads.

    Examples
    --------
    >>> import hmmseg as hs
    >>> model = hs.HMM([[0.9, 0.1], [0.1, 0.9]], hs.Gaussian([-1, 1], 1))
    >>> switches = hs.asymptotic_mean(model, lambda x, y, v: v[:, 0] != v[:, 1], window=2)
    >>> round(switches.value, 2)
    0.08
    """
    if not callable(function):
        raise ValueError(f"function is {function!r:.60}; give a function of x, states and path")
    window = as_count(window, "window", 1, _WIDEST)
    long_run = LongRun(model, decoder, rng, window)

    def evaluate(run: Decoded) -> Floats:
        path = run.path if long_run.labels is None else long_run.labels[run.path]
        views = (sliding_window_view(a, window, 0) for a in (run.x, run.truth, path))
        values = np.asarray(function(*(np.moveaxis(view, -1, 1) for view in views)), float)
        if values.shape[:1] != (count := len(path) - window + 1,):
            raise ValueError(
                f"function returned shape {values.shape} for {count} windows; return one entry "
                "for each"
            )
        if np.isnan(values).any():
            raise ValueError("function returned NaN; return a number for every window")
        return values

    def measure(run: Decoded) -> list[Sums]:
        values = evaluate(run)
        return [{"mean": (values[at].sum(axis=0), len(values[at]))} for at in run.middles]

    found, total = _limits(long_run, n, precision, measure, "mean")
    if window > 1 or precision is not None:
        return found["mean"]
    return _by_cycles(long_run, found["mean"], total, evaluate)


def _limits(
    long_run: LongRun,
    n: int | None,
    precision: float | None,
    measure: Callable[[Decoded], list[Sums]],
    watched: str,
) -> tuple[dict[str, Estimate], int]:
    """Return the estimates, and the number of positions behind them."""
    ratios: dict[str, Ratio] = defaultdict(Ratio)

    def gather(stretches: list[Sums]) -> None:
        for name in stretches[0]:
            ratios[name].add(*zip(*(sums[name] for sums in stretches), strict=True))

    def stderr() -> float:
        return float(np.max(np.nan_to_num(ratios[watched].estimate().stderr)))

    total = long_run.until_precise(n, precision, measure, gather, stderr)
    return {name: ratio.estimate() for name, ratio in ratios.items()}, total


def _by_cycles(
    long_run: LongRun, found: Estimate, n: int, terms: Callable[[Decoded], Floats]
) -> Estimate:
    """Where cycles are plentiful, they give a mean of single positions a better standard error."""
    if n < _CYCLED or np.ndim(found.value) or not np.isfinite(found.value):
        return found
    length = min(_CYCLED, long_run.longest_stretch)
    if (regeneration := find_regeneration(long_run, length // 32)) is None:
        return found
    [cycles] = long_run.stretches(1, length, lambda run: regeneration._cycles(run, terms(run)))
    if not are_telling(*cycles, length, length):
        return found
    stderr = stderr_of(*cycles, n)
    # What is too rare for this one run to show may still show among the replicates.
    return Estimate(found.value, stderr, "regeneration") if 1.3 * stderr > found.stderr else found


def _risk_sums(run: Decoded, middle: slice, loss: Floats | None, k: float, width: int) -> Sums:
    sums: dict[str, float] = defaultdict(float)
    for start in range(middle.start, middle.stop, _CHUNK):
        at = slice(start, min(start + _CHUNK, middle.stop))
        for name, terms in _terms(run, at, loss, width).items():
            sums[name] += float(terms.sum())
    for name in (
        "log_marginal",
        "log_path",
        "prior_log_marginal",
        "prior_log_path",
        "true_log_path",
    ):
        sums[name] = 0.0 - sums[name]
    sums["log_block"] = sums["log_marginal"] + ((k - 1) * sums["log_path"] if k > 1 else 0)
    sums["log_joint"] = -sums["log_path"] - sums["entropy_rate"]
    return {name: (total, middle.stop - middle.start) for name, total in sums.items()}


def _terms(run: Decoded, at: slice, loss: Floats | None, width: int) -> dict[str, Array]:
    """Those of log risks are logs of probabilities, with their sign."""
    own, true = (
        Terms(run.request.smooth(), path, at.start, at.stop, width)
        for path in (run.path, run.truth)
    )
    scores = scores_of(run.evidence.source(at.start, at.stop))
    terms = {
        "error_rate": own.errors(loss),
        "observed_error_rate": run.losses(loss, at),
        "log_marginal": own.marginal,
        "log_path": own.into,
        "prior_error_rate": own.prior_errors(loss),
        "prior_log_marginal": own.prior_marginal,
        "prior_log_path": own.prior_into,
        "forbidden_rate": own.prior_into == -np.inf,
        "true_log_path": true.into,
        "entropy_rate": true.into - true.prior_into - scores[np.arange(len(scores)), run.truth[at]],
    }
    return terms | ({"block_error": 1 - own.blocks} if width else {})


def _counter(model: Model) -> Model:
    """Return a model whose statistics along a path are all its moves, and the law of each class."""
    n_states = model.n_states
    emissions: Emissions = model.emissions
    if not isinstance(emissions, Categorical):
        states = np.arange(n_states, dtype=np.int32)
        draws = emissions.sample(states.repeat(64), np.random.default_rng(0))
        emissions = Gaussian(np.median(draws.reshape(n_states, 64, *draws.shape[1:]), axis=1), 1)
    uniform = np.full((n_states, n_states), 1 / n_states)
    return Model(uniform, emissions, uniform[0])


def _class_sums(counter: Model, run: Decoded, middle: slice) -> Sums:
    found = path_statistics(
        Evidence(counter, Sequences([run.x[middle]], None, False)), run.path[middle]
    )
    moves = found.moves.reshape(counter.n_states, -1)
    moves[run.path[middle.stop - 1], run.path[middle.stop]] += 1
    sums: Sums = {
        "occupancy": (found.visits, found.visits.sum()),
        "transitions": (moves, found.visits),
    }
    if not isinstance(emissions := counter.emissions, Gaussian):
        return sums | {"class_probs": (found.emissions, found.visits)}
    counts, means, squares = np.moveaxis(found.emissions, -1, 0).reshape(3, *emissions.means.shape)
    about_centres = squares + counts * (means - emissions.means) ** 2
    return sums | {
        "class_means": (counts * means, counts),
        "class_variances": (about_centres, counts),
    }
