"""The most probable paths, in order.

Going backward, a path is Viterbi's but for some detours: places where it takes a predecessor other
than the best. Each detour has a regret, and the path's is their sum. So the next best path is
always one already found with one more detour, earlier than all of its own.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmmseg._backend.driver import sweep
from hmmseg._backend.protocol import Block, Outcome
from hmmseg._backend.tasks import BEST_PATH
from hmmseg._checks import as_count
from hmmseg._types import Floats, States
from hmmseg.decoding.request import Request
from hmmseg.decoding.risks import find_risks
from hmmseg.decoding.trellis import TrellisFeed, prepared_trellis
from hmmseg.evidence import Evidence
from hmmseg.smoothing import Smoothed

_CHUNK_SIZE = 1 << 18  # regrets worked out at a time
_MOST_PATHS = 1 << 20


class BestPaths(NamedTuple):
    """Paths by falling probability, with shape (m, n), and log P(path | x) for each."""

    paths: States
    log_posterior: Floats


def best_paths(evidence: Evidence, n_paths: int) -> BestPaths:
    n_paths, search = as_count(n_paths, "n_paths", 1, _MOST_PATHS), _Search(evidence)
    paths, regrets = [search.viterbi], [0.0]
    waiting: list[tuple[float, int, int, int]] = []  # regret, parent, position, state
    before = evidence.length
    while len(paths) < n_paths:
        for regret, position, state in search.detours(paths[-1], before, n_paths - len(paths)):
            heapq.heappush(waiting, (regrets[-1] + regret, len(paths) - 1, position, state))
        if len(waiting) > 4 * n_paths:
            waiting = heapq.nsmallest(n_paths, waiting)
        if not waiting:
            break
        regret, parent, before, state = heapq.heappop(waiting)
        paths.append(search.follow(paths[parent], before, state))
        regrets.append(regret)
    risks = find_risks(Smoothed(evidence), search.viterbi, None, 1, False)[0]
    best = -risks.log_path * evidence.length
    return BestPaths(np.array(paths), best - np.array(regrets))


class _Search:
    def __init__(self, evidence: Evidence) -> None:
        request = Request(evidence)
        self._trellis, recursion = prepared_trellis(request, 1)
        self.viterbi = np.empty(evidence.length, np.int32)
        self._scores = np.empty((evidence.length, evidence.model.n_states))
        self._closes = np.zeros(evidence.length, bool)
        self._closes[evidence.stops[evidence.stops > 0] - 1] = True

        def visit(block: Block) -> tuple[Outcome, None]:
            span = slice(block.start, block.stop)
            return recursion.forward_backward(block, self.viterbi[span], self._scores[span]), None

        sweep(recursion, TrellisFeed(request, self._trellis, evidence.source), BEST_PATH, visit)

    def detours(self, path: States, before: int, count: int) -> Iterator[tuple[float, int, int]]:
        """Yield the regret, position and state of at least the `count` best before a position."""
        step = max(_CHUNK_SIZE // self._scores.shape[1], 1)
        for start in range(0, before, step):
            scores = self._choices(path, start, min(start + step, before))
            rows, taken = np.arange(len(scores)), path[start : start + len(scores)]
            regrets = scores[rows, taken][:, None] - scores
            regrets[rows, taken] = np.inf
            flat = regrets.ravel()
            for at in np.argpartition(flat, min(count, len(flat) - 1))[:count].tolist():
                if flat[at] < np.inf:
                    yield float(flat[at]), start + at // scores.shape[1], at % scores.shape[1]

    def follow(self, parent: States, position: int, state: int) -> States:
        """Take a detour, and then the best predecessors until back on the parent's path."""
        path = parent.copy()
        while position >= 0 and path[position] != state:
            path[position], position = state, position - 1
            if position >= 0:
                state = int(self._choices(path, position, position + 1).argmax())
        return path

    def _choices(self, path: States, start: int, stop: int) -> Floats:
        """Score each state as the predecessor of the path's next one."""
        trellis, following = self._trellis, path.take(np.arange(start + 1, stop + 1), mode="clip")
        moves, index = trellis.moves[None], np.zeros(stop - start + 1, np.int32)
        if trellis.varying is not None:
            moves, index = trellis.varying(start, stop)
        into = trellis.pattern.into(moves, index[1:], following)
        into[self._closes[start:stop]] = 0
        return self._scores[start:stop] + into
