"""The conditions under which the Viterbi path of endless data is known to exist."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hmmseg._backend.protocol import log
from hmmseg._types import Array, Floats
from hmmseg.emissions import Emissions, Gaussian, Poisson
from hmmseg.infinite.probes import (
    Probes,
    distinct_rows,
    inside,
    is_line,
    probes_of,
    score,
    winning_intervals,
)
from hmmseg.markov import period_of, unreachable_pair
from hmmseg.model import Model, require_unchanging

_STRICT = 1e-12
_MOST_STATES = 2048


@dataclass(frozen=True)
class Verdict:
    """It is truthy if proved. `holds` is None if undecided."""

    holds: bool | None
    reason: str
    witness: Any = None

    def __bool__(self) -> bool:
        return self.holds is True

    def __repr__(self) -> str:
        return (
            f"{'undecided' if self.holds is None else 'holds' if self else 'fails'}: {self.reason}"
        )


@dataclass(frozen=True)
class Assumptions:
    """A1 and A2 together guarantee barriers. They are not necessary, and decoding never needs them.

    Attributes
    ----------
    clusters : tuple of tuple of int
        The largest sets of states that can all emit one observation.
    a1 : Verdict
        The moves within some cluster, its witness, are irreducible and aperiodic.
    a2 : Verdict
        Each state is, for some observations, the strict best by density times its likeliest way
        in. The witness has one such observation for each state, or None where there is none.
    irreducible : Verdict
    period : int or None
        None unless the chain is irreducible.
    """

    clusters: tuple[tuple[int, ...], ...]
    a1: Verdict
    a2: Verdict
    irreducible: Verdict
    period: int | None

    def __repr__(self) -> str:
        listed = ", ".join(map(_shown, self.clusters)) or "unknown"
        return (
            f"clusters: {listed}\nA1 {self.a1}\nA2 {self.a2}\n"
            f"irreducibility {self.irreducible}\nperiod: {self.period or 'none'}"
        )


def check_assumptions(model: Model) -> Assumptions:
    """Report on the assumptions of the theory of infinite alignments."""
    require_unchanging(model, "the assumptions need")
    if model.n_states > _MOST_STATES:
        raise ValueError(
            f"model has {model.n_states} states; this check takes at most {_MOST_STATES}"
        )
    pattern, moves = model._chain.pattern, model._chain.values[0]
    pair, probes = unreachable_pair(pattern, moves), probes_of(model.emissions)
    irreducible = Verdict(True, "every state leads to every other")
    if pair:
        irreducible = Verdict(False, "state {} never leads to state {}".format(*pair), pair)
    period = period_of(pattern, moves, np.ones(model.n_states, bool))
    if probes is None:
        unknown = Verdict(
            None, f"{model.emissions.family} emissions do not say what can be observed"
        )
        return Assumptions((), unknown, unknown, irreducible, period)

    is_emitted = probes.scores > -np.inf
    supports = is_emitted[distinct_rows(is_emitted)[::-1]]
    masks = [mask for mask in supports if mask.any() and (supports >= mask).all(axis=1).sum() == 1]
    clusters = tuple(tuple(np.flatnonzero(mask).tolist()) for mask in masks)
    periods = [period_of(pattern, moves, mask) for mask in masks]
    if 1 in periods:
        cluster = clusters[periods.index(1)]
        a1 = Verdict(
            True, f"the moves within {_shown(cluster)} are irreducible and aperiodic", cluster
        )
    else:
        faults = (
            f"within {_shown(c)} the moves {f'have period {p}' if p else 'do not join all states'}"
            for c, p in zip(clusters, periods, strict=True)
        )
        a1 = Verdict(False, "; ".join(faults))
    if not (probes.is_alphabet or masks[0].all()):  # a rare observation may join clusters
        a1 = Verdict(None, f"among sampled observations, {a1.reason}")
    ways_in = np.zeros(model.n_states)
    np.maximum.at(ways_in, pattern.targets, moves)
    return Assumptions(
        clusters, a1, _check_a2(model.emissions, probes, log(ways_in)), irreducible, period
    )


def _check_a2(emissions: Emissions, probes: Probes, bonuses: Floats) -> Verdict:
    values, scores, is_exact = probes
    if is_line(emissions):
        assert isinstance(emissions, Gaussian)
        values = np.append(values, emissions.means)
        # Only a state that has not won yet needs its exact intervals.
        for state in np.flatnonzero(
            ~_wins(score(emissions, values), bonuses).any(axis=0) & (bonuses > -np.inf)
        ):
            spans = winning_intervals(emissions, int(state), bonuses[state] - bonuses)
            values = np.append(values, [inside(*span) for span in spans])
    elif isinstance(emissions, Poisson):
        values = np.union1d(values, _near_crossings(emissions.rates, bonuses))
    if values is not probes.values:
        scores, is_exact = score(emissions, values), True
    wins = _wins(scores, bonuses)
    likeliest = np.where(wins, scores, -np.inf).argmax(axis=0)
    witness = tuple(values[i].tolist() if wins[i, k] else None for k, i in enumerate(likeliest))
    if not (losers := [state for state, value in enumerate(witness) if value is None]):
        return Verdict(True, "each state is the strict best for some observations", witness)
    tried = "observation" if is_exact else "sampled observation"
    named = f"state {losers[0]}" if len(losers) == 1 else f"any of the states {_shown(losers)}"
    return Verdict(
        False if is_exact else None, f"no {tried} makes {named} the strict best", witness
    )


def _wins(scores: Floats, bonuses: Floats) -> Array:
    weighted = scores + bonuses
    padded = np.column_stack([weighted, np.full(len(scores), -np.inf)])
    return np.asarray(weighted > np.partition(padded, -2, axis=1)[:, -2, None] + _STRICT)


def _near_crossings(rates: Floats, bonuses: Floats) -> Array:
    """Return the counts around where each state's line may come to the top."""
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes, levels = np.log(rates), bonuses - rates
        crossings = (levels[:, None] - levels) / (slopes - slopes[:, None])
        # A state can win only after its last crossing with a lower rate.
        crossings = np.where(rates < rates[:, None], crossings, -np.inf)
        crossings = np.fmax.reduce(crossings, axis=1)
    near = np.floor(crossings[np.abs(crossings) < 2**52])[:, None] + [-1, 0, 1, 2]
    return np.append(near[near >= 0], [0, 1]).astype(np.int64)


def _shown(states: Any) -> str:
    listed = ", ".join(map(str, states[:12])) + (", ..." if len(states) > 12 else "")
    return "{" + listed + "}"
