"""The most blocks of k states that are expected to be right.

This is max-plus over words of k - 1 states, in which the move that spells a block scores its
posterior probability. A word's first state is its lowest digit, so that ties go to the lowest
states from the last position backward.
"""

import numpy as np

from hmmseg._backend.config import current_backend
from hmmseg._backend.driver import sweep
from hmmseg._backend.pattern import Pattern
from hmmseg._backend.protocol import MAX_STATES, Indexed, Source
from hmmseg._backend.sources import blank
from hmmseg._backend.tasks import BEST_PATH
from hmmseg._types import States
from hmmseg.decoding.request import Request
from hmmseg.decoding.trellis import Trellis, TrellisFeed, constrained, path_visitor

_MOST_BLOCKS = 1 << 20  # K^k


def decode_block_sum(request: Request, k: int, path: States) -> None:
    evidence, n_states = request.evidence, request.evidence.model.n_states
    if k > 21 or n_states**k > _MOST_BLOCKS or n_states ** (k - 1) > MAX_STATES:
        raise ValueError(
            f"k is {k:g}, and the sum of blocks needs a table of {n_states}^{k:g} entries, but "
            f"the most are {_MOST_BLOCKS} with {MAX_STATES} rows; "
            "give a smaller k, or use their product, kblock:k"
        )
    sizes = evidence.sequences.lengths()
    if (too_short := (sizes > 0) & (sizes < k)).any():
        raise ValueError(
            f"k is {k}, but sequence {too_short.argmax()} has only {sizes[too_short.argmax()]} "
            "observations; give a smaller k, or use their product, kblock:k"
        )
    smoothed, n_words = request.smooth(), n_states ** (k - 1)
    backend, chain = current_backend(), evidence.model._chain
    words, added = np.divmod(np.arange(n_words * n_states), n_states)
    pattern = Pattern(n_words, words, words // n_states + added * (n_words // n_states))

    def varying(start: int, stop: int) -> Indexed:
        scores = np.zeros((stop - start + 1, pattern.n_slots))
        first, last = max(start - 1, 0), min(stop, evidence.length - k + 1)
        if first < last:
            moves, logs = chain.steps(first, last + k - 2), smoothed.window(first, last + k - 2)
            backend.block_weights(
                k, chain.pattern, moves, logs, scores[first - start + 1 :][: last - first]
            )
        return Indexed(scores, np.arange(len(scores), dtype=np.int32))

    def pins_alone(start: int, stop: int) -> Source:
        return evidence.with_pins(blank(stop - start, n_states), start, stop)

    state_of = np.arange(n_words) % n_states
    base = Trellis(np.zeros(n_words), pattern, np.zeros(pattern.n_slots), varying, state_of)
    trellis = constrained(request, base)
    recursion = trellis.recursion(backend)
    sweep(
        recursion,
        TrellisFeed(request, trellis, pins_alone),
        BEST_PATH,
        path_visitor(recursion, trellis, path),
    )
