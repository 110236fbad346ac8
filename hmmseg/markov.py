"""Properties of a transition matrix."""

from typing import Any

import numpy as np

from hmmseg._backend.pattern import MAX_SLOTS, Pattern
from hmmseg._types import Array, Floats

_FEW_STATES = 512  # a sparse chain is reduced to this many, and then treated as dense
_MOST_RATES = 1 << 22  # that the reduction may fill in
_MOST_STEPS = 2000
_PANEL = 64  # states that are eliminated between two matrix products


def unreachable_pair(pattern: Pattern, moves: Floats) -> tuple[int, int] | None:
    """Return a state and one that it never leads to, or None if the chain is irreducible."""
    is_allowed = moves > 0
    if pattern.is_dense and is_allowed.all():
        return None
    sources, targets = pattern.sources[is_allowed], pattern.targets[is_allowed]
    if (missed := _first_unreached(pattern.n_states, sources, targets)) is not None:
        return 0, missed
    missed = _first_unreached(pattern.n_states, targets, sources)
    return None if missed is None else (missed, 0)


def period_of(pattern: Pattern, moves: Floats, members: Array) -> int | None:
    """Return that of the moves among some states, or None unless each leads to each."""
    is_kept, numbers = (
        (moves > 0) & members[pattern.sources] & members[pattern.targets],
        members.cumsum() - 1,
    )
    sources, targets = numbers[pattern.sources[is_kept]], numbers[pattern.targets[is_kept]]
    depths = _depths(int(members.sum()), sources, targets)
    if not len(sources) or depths.min() < 0 or _depths(len(depths), targets, sources).min() < 0:
        return None
    return int(np.gcd.reduce(depths[sources] + 1 - depths[targets]))


def _first_unreached(n_states: int, sources: Array, targets: Array) -> int | None:
    depths = _depths(n_states, sources, targets)
    return None if depths.min() >= 0 else int(depths.argmin())


def _depths(n_states: int, sources: Array, targets: Array) -> Array:
    """Return the length of some path from state 0 to each state, or -1 if there is none."""
    order = np.argsort(sources, kind="stable")
    first, targets = sources[order].searchsorted(np.arange(n_states + 1)), targets[order]
    depths, waiting = np.append(0, np.full(n_states - 1, -1)), [0]
    while waiting:
        state = waiting.pop()
        following = targets[first[state] : first[state + 1]]
        following = following[depths[following] < 0]
        depths[following] = depths[state] + 1
        waiting += following.tolist()
    return depths


def stationary_law(pattern: Pattern, moves: Floats) -> Floats:
    """Return that of an irreducible chain."""
    if pattern.is_dense or pattern.n_states <= _FEW_STATES:
        return _eliminate(pattern.matrix(moves, 0))
    rates = _without_stays(moves, pattern.sources, pattern.targets, pattern.n_states)
    # Bands and grids mix too slowly for iteration, but stay sparse as states are taken out.
    rounds, law = [], _iterate(rates)
    while law is None and rates.shape[0] > _FEW_STATES and (is_out := _removable(rates)).any():
        if len(is_out) ** 2 <= MAX_SLOTS and is_out.mean() < 0.02:
            break  # the dense way is now quicker
        kept, out = rates[~is_out], rates[is_out][:, ~is_out]
        into, leaving = kept[:, is_out], out.sum(axis=1)
        rounds.append((is_out, into, leaving))
        left = (kept[:, ~is_out] + into @ out.multiply(1 / leaving[:, None])).tocoo()
        rates = _without_stays(left.data, left.row, left.col, left.shape[0])
    if law is None and rates.shape[0] > _FEW_STATES:
        law = _iterate(rates)  # what is left mixes faster
    if law is None:
        if rates.shape[0] ** 2 > MAX_SLOTS:
            raise ValueError(
                f"transitions link {pattern.n_states} states too widely, and mix too slowly, for "
                "their stationary law to be found; give start"
            )
        law = _eliminate(rates.toarray())
    for is_out, into, leaving in reversed(rounds):
        whole = np.empty(len(is_out))
        whole[~is_out], whole[is_out] = law, law @ into / leaving
        law = whole / whole.sum()
    return law


def _without_stays(values: Floats, sources: Array, targets: Array, n_states: int) -> Any:
    from scipy.sparse import csr_array

    kept = (sources != targets) & (values > 0)
    return csr_array((values[kept], (sources[kept], targets[kept])), (n_states, n_states))


def _removable(rates: Any) -> Array:
    """Mark states, no two of them neighbours, that add few moves when they are taken out."""
    n_states, (sources, targets) = rates.shape[0], rates.nonzero()
    added = np.diff(rates.indptr) * np.bincount(targets, minlength=n_states)
    cost = added + np.random.default_rng(0).random(n_states)
    is_out = rates.sum(axis=1) > 1e-290  # or dividing by it could overflow
    cost[~is_out] = np.inf
    is_out[np.where(cost[sources] > cost[targets], sources, targets)] = False
    return np.asarray(
        is_out & (rates.nnz + added[is_out].sum() < min(n_states**2 / 16, _MOST_RATES))
    )


def _iterate(rates: Any) -> Floats | None:
    """Follow the flow out of each state from two starts. Return None unless they meet."""
    leaving = rates.sum(axis=1)
    if leaving.min() < 1e-290:
        return None
    jumps = rates.multiply(1 / leaving[:, None]).T.tocsr()
    flows = np.random.default_rng(0).dirichlet(np.ones(len(leaving)), 2)
    for step in range(_MOST_STEPS):
        flows = 0.1 * flows + 0.9 * np.array([jumps @ flow for flow in flows])  # lazy, for periods
        flows /= flows.sum(axis=1, keepdims=True)
        gaps = np.abs(flows[0] - flows[1])
        if gaps.sum() > 2 * 0.98**step + 1e-12:  # too slow to get there
            break
        if (gaps <= 1e-13 * flows[0]).all():
            law = flows[0] / leaving
            return np.asarray(law / law.sum())
    return None


def _eliminate(table: Floats) -> Floats:
    """Grassmann-Taksar-Heyman elimination, in place.

    It never subtracts, so tiny transition probabilities keep their digits.
    """
    n_states = len(table)
    leaving = np.ones(n_states)
    for top in range(n_states, 1, -_PANEL):
        low = max(top - _PANEL, 1)
        if top < n_states:
            table[low:top, :top] += table[low:top, top:] @ table[top:, :top]
            table[:low, low:top] += table[:low, top:] @ table[top:, low:top]
        for k in range(top - 1, low - 1, -1):
            table[k, :k] += table[k, k + 1 : top] @ table[k + 1 : top, :k]
            table[:k, k] += table[:k, k + 1 : top] @ table[k + 1 : top, k]
            leaving[k] = max(table[k, :k].sum(), np.finfo(float).smallest_subnormal)
            table[k, :k] /= leaving[k]
    law = np.ones(n_states)
    for k in range(1, n_states):
        arriving = law[:k] @ table[:k, k]
        law[:k] *= leaving[k] / (arriving + leaving[k])
        law[k] = arriving / (arriving + leaving[k])
    return law
