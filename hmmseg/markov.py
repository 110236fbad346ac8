"""Properties of a transition matrix."""

import numpy as np

from hmmseg._types import Array, Floats


def reachable(moves: Array, state: int) -> Array:
    """Mark the states that can be reached from `state`, given which `moves` are allowed."""
    reached = np.arange(len(moves)) == state
    frontier = reached.copy()
    while frontier.any():
        frontier = moves[frontier].any(axis=0) & ~reached
        reached |= frontier
    return np.asarray(reached)


def unreachable_pair(transitions: Floats) -> tuple[int, int] | None:
    """Return a state and one that it never leads to, or None if the chain is irreducible."""
    moves = transitions > 0
    if moves.all():
        return None
    onward, back = reachable(moves, 0), reachable(moves.T, 0)
    if not onward.all():
        return 0, int(onward.argmin())
    return None if back.all() else (int(back.argmin()), 0)


def stationary_law(transitions: Floats) -> Floats:
    """Solve for an irreducible chain by the Grassmann-Taksar-Heyman elimination.

    It never subtracts, so tiny transition probabilities keep their digits.
    """
    table, n_states = transitions.copy(), len(transitions)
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
