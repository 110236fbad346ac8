"""The sliding scan for barriers."""

import numpy as np

from hmmseg._backend.fallback.sliding import SlidingProduct
from hmmseg._backend.protocol import TIE, finite, max_plus_product
from hmmseg._types import Floats, Ints, States


def scan(entries: Floats, scores: Floats, path: States, max_length: int, n_starts: int) -> Ints:
    window, stops = SlidingProduct(max_plus_product), np.full(n_starts, -1, np.int64)

    def single_span(t: int) -> Floats:
        """The scores of all paths through a position, and of those that avoid `path` there."""
        span = np.stack([(scores[t] - scores[t, path[t]])[:, None] + entries[:-1]] * 2)
        span[1, path[t]] = -np.inf
        return span

    def must_touch() -> bool:
        best, avoiding = max_plus_product(entries, window.product())
        return not (avoiding > best - TIE * (1 + 1e-6 * np.abs(finite(best)))).any()

    for start in range(n_starts):
        longest = min(max_length, len(scores) - start)
        while not (is_found := bool(window) and must_touch()) and len(window) < longest:
            window.append(single_span(start + len(window)))
        if is_found:
            stops[start] = start + len(window)
        window.drop_first()
    return stops
