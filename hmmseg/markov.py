"""Properties of a transition matrix."""

import numpy as np

from hmmseg._backend.pattern import Pattern
from hmmseg._types import Array, Floats

_MOST_DENSE_STATES = 512  # a larger sparse chain goes to a sparse solver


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
    n_states = pattern.n_states
    if pattern.is_dense or n_states <= _MOST_DENSE_STATES:
        return _eliminate(pattern.matrix(moves, 0))
    from scipy.sparse import csc_array, diags_array
    from scipy.sparse.linalg import spsolve

    # The flow into each state equals the flow out. Staying put is left out, as it would cancel.
    rates = np.where(pattern.sources == pattern.targets, 0, moves)
    inflow = csc_array((rates, (pattern.targets, pattern.sources)), (n_states, n_states))
    balance = (diags_array(inflow.sum(axis=0)) - inflow).tolil()
    balance[0] = 1
    law = np.maximum(spsolve(balance.tocsc(), np.eye(1, n_states)[0]), 0)
    return np.asarray(law / law.sum())


def _eliminate(table: Floats) -> Floats:
    """Grassmann-Taksar-Heyman elimination, in place.

    It never subtracts, so tiny transition probabilities keep their digits.
    """
    n_states = len(table)
    leaving = np.ones(n_states)
    for k in range(n_states - 1, 0, -1):
        table[k, :k] += table[k, k + 1 :] @ table[k + 1 :, :k]
        table[:k, k] += table[:k, k + 1 :] @ table[k + 1 :, k]
        leaving[k] = max(table[k, :k].sum(), np.finfo(float).smallest_subnormal)
        table[k, :k] /= leaving[k]
    law = np.ones(n_states)
    for k in range(1, n_states):
        arriving = law[:k] @ table[:k, k]
        law[:k] *= leaving[k] / (arriving + leaving[k])
        law[k] = arriving / (arriving + leaving[k])
    return law
