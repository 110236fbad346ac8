"""The posterior chain in logs, for any window of the data, in bounded memory."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from hmmseg._backend.driver import Sweep, block_edges
from hmmseg._backend.protocol import Block, Logs, Outcome, Source, finite, log
from hmmseg._backend.seams import Seams
from hmmseg._backend.sources import blank
from hmmseg._backend.tasks import SMOOTHING, Feed
from hmmseg._types import Array, Floats
from hmmseg.evidence import Derived, Evidence
from hmmseg.model import sum_product_of

KEPT_BYTES = 48 << 20


class Smoothed:
    """One forward-backward pass. It is kept if it fits `kept_bytes`, or else redone in blocks."""

    def __init__(self, evidence: Evidence, kept_bytes: int | None = None, feed: Feed | None = None):
        kept_bytes = KEPT_BYTES if kept_bytes is None else kept_bytes
        self.evidence, self._kept_bytes = evidence, kept_bytes
        self._chain, n_states = sum_product_of(evidence.model), evidence.model.n_states
        is_kept = 32 * evidence.length * n_states <= kept_bytes
        self._kept = Logs.empty(evidence.length, n_states) if is_kept else None
        self.edges, self.parts = [0], []  # the log-likelihoods of each block's sequences
        if evidence.length:
            step_bytes = evidence.step_bytes + 48 * n_states
            self.edges = block_edges(evidence.length, self._chain.n_slots, step_bytes)
            self._seams = Seams(self._chain, feed or evidence, SMOOTHING, self.edges)
            self.parts = Sweep(self._seams, self._visit).run()
        self._recent: deque[tuple[int, Logs]] = deque(maxlen=3)

    def spans(self) -> Iterator[tuple[int, int]]:
        return pairwise(self.edges)

    def window(self, start: int, stop: int) -> Logs:
        if self._kept is not None:
            return Logs(*(table[start:stop] for table in self._kept))
        edges = self.edges
        pieces = [
            [table[max(start - edges[i], 0) : stop - edges[i]] for table in self._logs_of(i)]
            for i in range(bisect_right(edges, start) - 1, bisect_left(edges, stop))
        ]
        return Logs(
            *(pieces[0] if len(pieces) == 1 else map(np.concatenate, zip(*pieces, strict=True)))
        )

    def log_moves(
        self,
        logs: Logs,
        start: int,
        at: Array,
        sources: Array,
        targets: Array,
        prior: Floats | None = None,
    ) -> Floats:
        """Return log posterior probabilities of moves, `at` rows of the window from `start`."""
        if prior is None:
            prior = self.evidence.model._chain.log_moves(start + at, sources, targets)
        rows = at * logs.beta.shape[1]
        tilts = logs.onward.take(rows + targets) - finite(logs.beta.take(rows + sources))
        return np.asarray(np.minimum(prior + tilts, 0))

    @cached_property
    def prior(self) -> Callable[[int, int], Floats]:
        return log_prior_marginals(self.evidence, self._kept_bytes)

    def _visit(self, block: Block) -> tuple[Outcome, Floats]:
        logs = self._room_for(block) if self._kept is None else self.window(block.start, block.stop)
        outcome = self._chain.forward_backward(block, logs=logs)
        return outcome, outcome.log_likelihoods

    def _logs_of(self, index: int) -> Logs:
        for number, logs in self._recent.copy():
            if number == index:
                return logs
        block = self._seams.block(index)
        logs = self._room_for(block)
        self._chain.forward_backward(block, logs=logs)
        self._recent.append((index, logs))
        return logs

    def _room_for(self, block: Block) -> Logs:
        return Logs.empty(block.stop - block.start, self._chain.n_states)


def log_prior_marginals(
    evidence: Evidence, kept_bytes: int | None = None
) -> Callable[[int, int], Floats]:
    """Return a function that gives them for a window."""
    law, chain = evidence.model.start, evidence.model._chain
    if (
        chain.index is None
        and (np.abs(chain.propagate(law, 0) - law) <= 1e-15 * law).all()
        and law.all()
    ):
        return lambda start, stop: np.broadcast_to(log(law), (stop - start, len(law)))
    blind = Smoothed(evidence, kept_bytes, _NoData(evidence))
    return lambda start, stop: blind.window(start, stop).posterior


class _NoData(Derived):
    """Every observation is missing, so posteriors are prior marginals."""

    def source(self, start: int, stop: int) -> Source:
        source = blank(stop - start, self.evidence.model.n_states)
        return self.evidence.with_moves(source, start, stop)
