"""Nodes and their least orders.

link[i, j] is true if state i, at one position, lies on a best path to state j at a later one.
"""

from functools import cache

import numpy as np

from hmmseg._backend.fallback.sliding import SlidingProduct
from hmmseg._backend.protocol import TIE, FoundNodes
from hmmseg._types import Array, Floats


def find_nodes(moves: Floats, best_scores: Floats, max_order: int, is_end: bool) -> FoundNodes:
    length, window, nodes = len(best_scores), SlidingProduct(np.matmul), []

    @cache
    def step(t: int) -> Array:
        scores = best_scores[t, :, None] + moves
        return np.asarray((scores > -np.inf) & (scores >= scores.max(axis=0) - TIE))

    def common(link: Array) -> Array:
        return np.flatnonzero(link[:, link.any(axis=0)].all(axis=1))

    n_done = 0
    for u in range(length):
        last = min(max_order, length - 1 - u)
        while not window or (len(window) <= last and not len(common(window.product()))):
            window.append(step(u + len(window)))
        link, order = window.product(), len(window) - 1
        orders: dict[int, int] = {}
        while True:
            orders = dict.fromkeys(common(link).tolist(), order) | orders
            is_open = len(orders) < np.count_nonzero(link.any(axis=1))
            if not is_open or order == last:
                break
            order += 1
            link = link @ step(u + order)
        if is_open and last < max_order and not is_end:
            break
        strong_order = order if len(orders) == 1 and not is_open else -1
        nodes += sorted(
            ((u, s, r, strong_order) for s, r in orders.items()), key=lambda n: (n[2], n[1])
        )
        window.drop_first()
        n_done += 1
    positions, states, least, strong = np.array(nodes, np.int64).reshape(-1, 4).T
    return FoundNodes(n_done, positions, states.astype(np.int32), least, strong)
