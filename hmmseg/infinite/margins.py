"""How far a block of observations is from being a barrier.

The scores that enter a block are the start scores, or a max-plus mixture of the rows of moves. A
node survives such mixing, so those K + 1 rows, the entries, are the only cases to try.
"""

from collections.abc import Iterator

import numpy as np

from hmmseg._backend.protocol import finite, log, max_plus_product
from hmmseg._types import Floats
from hmmseg.model import Model, require_unchanging

MOST_STATES = 256


def entries_of(model: Model) -> Floats:
    """Return (K + 1, K): the move scores, and then the start scores."""
    require_unchanging(model, "barriers need")
    if model.n_states > MOST_STATES:
        raise ValueError(f"model has {model.n_states} states; barriers take at most {MOST_STATES}")
    chain = model._chain
    return log(np.vstack([chain.pattern.matrix(chain.values[0], 0), model.start]))


def levelled(scores: Floats) -> Floats:
    """Take the largest out of each row."""
    return scores - finite(scores.max(axis=-1, keepdims=True))


def leads(rows: Floats) -> Floats:
    """From (..., m, K) scores, return (..., l, i): the least lead of l over i where i is alive."""
    gaps = rows[..., :, None] - finite(rows)[..., None, :]
    least = np.where(rows[..., None, :] == -np.inf, np.inf, gaps).min(axis=-3)
    return np.where(np.eye(rows.shape[-1], dtype=bool), np.inf, least)


def combined(before: Floats, after: Floats) -> Floats:
    """Return the margin of each state: its least lead over any other, from both sides."""
    is_out = (before == np.inf) | (after == np.inf)
    return np.asarray((np.where(is_out, np.inf, before) + np.where(is_out, 0, after)).min(axis=-1))


def arrivals(entries: Floats, moves: Floats, scores: Floats) -> Iterator[Floats]:
    """Yield, for each position, the best score from each entry to each state there."""
    for row in scores:
        entries = levelled(entries + row)
        yield entries
        entries = max_plus_product(entries, moves)


def later_leads(moves: Floats, scores: Floats) -> Floats:
    """Return (M, K, K): the leads at each position from all that follows it in the block."""
    backward = arrivals(moves.T, moves.T, scores[:0:-1])
    departures = [moves.T, *(max_plus_product(rows, moves.T) for rows in backward)]
    return np.array([leads(rows) for rows in departures[::-1]])


def margins(entries: Floats, moves: Floats, scores: Floats) -> Floats:
    """Return (M, K): positive where a position and state is a strong node after every entry."""
    pairs = zip(arrivals(entries, moves, scores), later_leads(moves, scores), strict=True)
    return np.array([combined(leads(rows), after) for rows, after in pairs])


def is_possible(entries: Floats, moves: Floats, scores: Floats) -> bool:
    return all(rows.max() > -np.inf for rows in arrivals(entries.max(axis=0)[None], moves, scores))
