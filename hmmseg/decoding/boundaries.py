"""How well each change of state is located."""

from dataclasses import dataclass

import numpy as np

from hmmseg._backend.fallback.source import scores_of
from hmmseg._backend.pattern import ranges
from hmmseg._backend.protocol import finite
from hmmseg._types import Array, Floats, Ints, States
from hmmseg.decoding.paths import segment_edges
from hmmseg.evidence import Evidence

_CHUNK_SIZE = 1 << 18  # positions of the boundaries that are worked on together
_LARGEST_STEP = 1e6  # in a log ratio; more would settle nothing further, and drown the sums


@dataclass(frozen=True, eq=False)
class Boundaries:
    """The changes of state in a path, as arrays with one entry for each.

    Attributes
    ----------
    position : ndarray
        Where the new segment starts.
    low, high : ndarray
        The interval, ends included, that holds `position` and the stated share of its posterior
        probability, given the rest of the path. Equal tails are left out on both sides.
    sequence : ndarray
    """

    position: Ints
    low: Ints
    high: Ints
    sequence: Ints

    def __len__(self) -> int:
        return len(self.position)


def find_boundaries(evidence: Evidence, path: States, level: float) -> Boundaries:
    edges = segment_edges(path, evidence.stops)
    inner = 1 + np.flatnonzero(~np.isin(edges[1:-1], evidence.stops))
    positions, starts, stops = edges[inner], edges[inner - 1], edges[inner + 1]
    low, high = positions.copy(), positions.copy()
    cuts = np.flatnonzero(np.diff(starts // _CHUNK_SIZE, prepend=-1))
    for group in map(slice, cuts, [*cuts[1:], len(inner)]):
        found = _intervals(evidence, path, starts[group], positions[group], stops[group], level)
        low[group], high[group] = (
            np.minimum(found[0], low[group]),
            np.maximum(found[1], high[group]),
        )
    return Boundaries(
        positions, low, high, evidence.sequences.ends.searchsorted(positions, "right")
    )


def _intervals(
    evidence: Evidence, path: States, starts: Ints, positions: Ints, stops: Ints, level: float
) -> tuple[Ints, Ints]:
    """Weigh every place for each boundary that leaves both of its segments in being."""
    owner, at = ranges(starts + 1, stops)
    before, after, chain = path[positions - 1][owner], path[positions][owner], evidence.model._chain
    firsts = np.flatnonzero(np.diff(owner, prepend=-1))
    densities = _densities(evidence, at, before, after)
    # With the boundary at t, the positions before t are in the old state.
    old = _split(densities[0] + chain.log_moves(at - 1, before, before))
    new = _split(densities[1]) + _split(chain.log_moves(at - 1, after, after))
    change = _split(densities[1]) + _split(chain.log_moves(at - 1, before, after))
    steps = old - new
    passed = steps.cumsum(axis=1) - steps
    logs, zeros = passed - passed[:, firsts][:, owner] + change - new
    # Only the places with the fewest factors of zero count: for a possible path, those with none.
    logs[zeros > np.minimum.reduceat(zeros, firsts)[owner]] = -np.inf
    weights = np.exp(logs - np.maximum.reduceat(logs, firsts)[owner])
    cumulative = (weights / np.add.reduceat(weights, firsts)[owner]).cumsum()
    bases, tail = np.append(0, cumulative)[firsts], (1 - level) / 2
    lasts = np.append(firsts[1:], len(at)) - 1
    low = np.clip(cumulative.searchsorted(bases + tail, "right"), firsts, lasts)
    high = np.clip(cumulative.searchsorted(cumulative[lasts] - tail), firsts, lasts)
    return at[low], at[high]


def _densities(evidence: Evidence, at: Array, before: Array, after: Array) -> Floats:
    """Return (2, m) log densities of two states at some positions, less the larger of the two."""
    pairs, order = np.empty((2, len(at))), np.argsort(at, kind="stable")
    ordered, step = at[order], max(_CHUNK_SIZE // evidence.model.n_states, 1)
    for start in range(ordered[0], ordered[-1] + 1, step):
        scores = scores_of(evidence.source(start, min(start + step, ordered[-1] + 1)))
        items = order[slice(*ordered.searchsorted((start, start + step)))]
        pairs[:, items] = scores[at[items] - start, [before[items], after[items]]]
    return pairs - finite(pairs.max(axis=0))


def _split(logs: Floats) -> Floats:
    """Return (2, m): the finite part of each log, and whether it is the log of zero."""
    is_zero = logs == -np.inf
    return np.array([np.where(is_zero, 0, np.maximum(logs, -_LARGEST_STEP)), is_zero], float)
