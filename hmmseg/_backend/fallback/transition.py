"""One step of a chain, along its edges."""

import numpy as np

from hmmseg._backend.pattern import Pattern
from hmmseg._backend.protocol import Block, Indexed, finite, log
from hmmseg._types import Array, Floats


def moves_of(block: Block, unchanging: Floats) -> Indexed:
    """Return the matrices of a block, and which one leads into each position and past the last."""
    if block.source.varying is not None:
        return block.source.varying
    return Indexed(unchanging[None], np.zeros(block.stop - block.start + 1, np.int32))


def best_forward(pattern: Pattern, scores: Floats, moves: Floats) -> Floats:
    """Return, for each row and target, the maximum of scores[source] + moves[slot]."""
    order, first = pattern.by_target
    return _by_group(np.maximum, (scores[:, pattern.sources] + moves)[:, order], first, -np.inf)


def sum_along(pattern: Pattern, logs: Floats, log_moves: Floats, is_forward: bool) -> Floats:
    """The same with the log of a sum for the maximum. Backward, the result is by source."""
    if is_forward:
        order, first = pattern.by_target
        terms = (logs[:, pattern.sources] + log_moves)[:, order]
    else:
        first, terms = pattern.first, logs[:, pattern.targets] + log_moves
    top = finite(_by_group(np.maximum, terms, first, -np.inf))
    shares = np.exp(terms - np.repeat(top, np.diff(first), axis=1))
    return log(_by_group(np.add, shares, first, 0)) + top


def _by_group(operation: np.ufunc, terms: Floats, first: Array, empty: float) -> Floats:
    results, is_used = np.full((len(terms), len(first) - 1), empty, float), first[:-1] < first[1:]
    results[:, is_used] = operation.reduceat(terms, first[:-1][is_used], axis=1)
    return results
