"""The most blocks of k states that are expected to be right.

This is max-plus over words of k - 1 states, in which the move that spells a block scores its
posterior probability. A word's first state is its lowest digit, so that ties go to the lowest
states from the last position backward.
"""

import numpy as np

from hmmseg._backend.config import current_backend
from hmmseg._backend.driver import BEST_PATH, sweep
from hmmseg._backend.pattern import Pattern
from hmmseg._backend.protocol import MAX_STATES, TABLE, Indexed, Source, on_grid, table_of
from hmmseg._types import Floats, States
from hmmseg.decoding.request import Request
from hmmseg.decoding.trellis import Trellis, TrellisFeed, constrained, path_visitor
from hmmseg.smoothing import Smoothed

_MOST_BLOCKS = 1 << 20  # K^k


def decode_block_sum(request: Request, k: int, path: States) -> None:
    evidence, n_states = request.evidence, request.evidence.model.n_states
    if k > 21 or n_states**k > _MOST_BLOCKS or n_states ** (k - 1) > MAX_STATES:
        raise ValueError(
            f"k is {k}, and the sum of blocks needs a table of {n_states}^{k} entries, but the "
            f"most are {_MOST_BLOCKS} with {MAX_STATES} rows; give a smaller k, or use KBlock(k)"
        )
    sizes = evidence.sequences.lengths()
    if (too_short := (sizes > 0) & (sizes < k)).any():
        raise ValueError(
            f"k is {k}, but sequence {too_short.argmax()} has only {sizes[too_short.argmax()]} "
            "observations; give a smaller k, or use KBlock(k)"
        )
    smoothed, n_words = request.smooth(), n_states ** (k - 1)
    words, added = np.divmod(np.arange(n_words * n_states), n_states)
    pattern = Pattern(n_words, words, words // n_states + added * (n_words // n_states))

    def varying(start: int, stop: int) -> Indexed:
        scores = np.zeros((stop - start + 1, pattern.n_slots))
        first, last = max(start - 1, 0), min(stop, evidence.length - k + 1)
        if first < last:
            scores[first - start + 1 : last - start + 1] = _block_weights(smoothed, first, last, k)
        return Indexed(on_grid(scores), np.arange(len(scores), dtype=np.int32))

    def pins_alone(start: int, stop: int) -> Source:
        blank = Source(TABLE, np.zeros(stop - start, np.uint8), table_of(np.zeros((1, n_states))))
        return evidence.with_pins(blank, start, stop)

    state_of = np.arange(n_words) % n_states
    base = Trellis(np.zeros(n_words), pattern, np.zeros(pattern.n_slots), varying, state_of)
    trellis = constrained(request, base)
    recursion = trellis.recursion(current_backend())
    sweep(
        recursion,
        TrellisFeed(request, trellis, pins_alone),
        BEST_PATH,
        path_visitor(recursion, trellis, path),
    )


def _block_weights(smoothed: Smoothed, first: int, last: int, k: int) -> Floats:
    """Return the posterior of each block, by slot, for the blocks that start in a range."""
    logs, n, n_states = (
        smoothed.window(first, last + k - 1),
        last - first,
        smoothed.evidence.model.n_states,
    )
    at, targets, sources = np.indices((n + k - 2, n_states, n_states), sparse=True)
    steps = np.exp(smoothed.log_moves(logs, first, at, sources, targets))
    weights = np.exp(logs.posterior[:n, :, None])  # by start, latest state, and earlier states
    for step in range(k - 2):
        weights = (steps[step : step + n, :, :, None] * weights[:, None]).reshape(n, n_states, -1)
    last_steps = steps[k - 2 :].transpose(0, 2, 1)[:, :, None, :]
    return np.asarray((weights[..., None] * last_steps).reshape(n, -1))
