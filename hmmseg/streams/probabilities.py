"""Streams of state probabilities."""

import copy
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hmmseg._backend.driver import block_edges
from hmmseg._backend.fallback.source import scores_of
from hmmseg._backend.protocol import log
from hmmseg._checks import as_count, as_non_negative
from hmmseg._types import Floats
from hmmseg.evidence import Evidence
from hmmseg.model import Model, sum_product_of
from hmmseg.streams.chunks import Receiver, open_block
from hmmseg.streams.futures import SETTLED, Futures, leading

Part = TypeVar("Part")


def spans_of(evidence: Evidence, bytes_per_state: int) -> Iterator[tuple[int, int]]:
    """Cut a chunk into blocks."""
    model = evidence.model
    step_bytes = evidence.step_bytes + bytes_per_state * model.n_states
    edges = block_edges(evidence.length, model._chain.pattern.n_slots, step_bytes)
    return pairwise(edges if evidence.length else [])


class FilterStream(Receiver):
    """Causal probabilities, with no delay.

    Attributes
    ----------
    log_likelihood : float
        That of all the observations so far.
    """

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._enter, self.log_likelihood, self._lost = log(model.start), 0.0, 0.0

    def push(self, chunk: Any) -> Floats:
        """Return each state's probability at each new position, given the data up to there."""
        evidence, recursion = self._read(chunk), sum_product_of(self.model)
        table, enter, gained = (
            np.empty((evidence.length, self.model.n_states)),
            self._enter,
            self._lost,
        )
        for start, stop in spans_of(evidence, 4):
            outcome = recursion.forward(
                open_block(evidence.source(start, stop), enter), table[start:stop]
            )
            if outcome.impossible_at >= 0:
                self._reject(evidence, start + outcome.impossible_at)
            enter, gained = outcome.next_enter, gained + float(outcome.log_likelihoods[0])
        # What rounding takes from a long sum is put back at the next push.
        total = self.log_likelihood + gained
        self._lost, self.log_likelihood = gained - (total - self.log_likelihood), total
        self._enter, self.n_seen = enter, self.n_seen + evidence.length
        return table


class Estimates(NamedTuple):
    """(m, K) probabilities, and for each row a bound on its total variation from the final one."""

    probabilities: Floats
    bound: Floats


class Smoother(Receiver):
    """A stream that looks ahead before it answers."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._futures = Futures(log(model.start))

    def _receive(
        self, chunk: Any, release: Callable[[bool], Part], must_end: bool = False
    ) -> list[Part]:
        """Add a chunk a block at a time, and release after each. A bad one is rejected whole.

        With `must_end`, the sequence must also be able to end after it.
        """
        evidence, recursion = self._read(chunk), sum_product_of(self.model)
        spans, enter = list(spans_of(evidence, 64)), self._futures.next_enter
        for start, stop in spans:
            outcome = recursion.forward(open_block(evidence.source(start, stop), enter))
            if outcome.impossible_at >= 0:
                self._reject(evidence, start + outcome.impossible_at)
            enter = outcome.next_enter
        before, parts = self._detach() if len(spans) > 1 or must_end else {}, []
        try:
            for start, stop in spans:
                scores = np.array(scores_of(evidence.source(start, stop)), order="C")
                self._futures.add(recursion, scores)
                self.n_seen += stop - start
                parts.append(release(False))
            if must_end:
                after = self._detach()
                release(True)
                vars(self).update(after)
        except BaseException:
            vars(self).update(before)
            raise
        return parts

    def _detach(self) -> dict[str, Any]:
        """Go on with copies of what changes in place, and return the attributes as they were."""
        before = vars(self).copy()
        self._futures = copy.copy(self._futures)
        return before


class PosteriorStream(Smoother):
    """Smoothed probabilities, each with a bound on its error that holds whatever follows."""

    def __init__(self, model: Model, lag: int | None, tolerance: float | None) -> None:
        super().__init__(model)
        if lag is None and tolerance is None:
            raise ValueError("give lag, tolerance or both, to say when a position is reported")
        self.lag = None if lag is None else as_count(lag, "lag")
        self.tolerance = None if tolerance is None else as_non_negative(tolerance, "tolerance")

    def push(self, chunk: Any) -> Estimates:
        """Return the positions that have `lag` more after them, or a bound within `tolerance`."""
        return self._joined(self._receive(chunk, self._release))

    def close(self) -> Estimates:
        """Return the rest, exactly."""
        rest, self.is_closed = self._release(True), True
        return rest

    def _release(self, is_end: bool) -> Estimates:
        futures, recursion = self._futures, sum_product_of(self.model)
        count = (
            len(futures) if is_end else 0 if self.lag is None else max(len(futures) - self.lag, 0)
        )
        if not (count or (len(futures) and self.tolerance is not None and futures.is_due())):
            return self._joined([])
        posterior, distance, _ = futures.outlook(recursion, is_end)
        if self.tolerance is not None:
            count += leading(distance[count:] <= max(self.tolerance, SETTLED))
        futures.drop(recursion, count)
        return Estimates(posterior[:count], distance[:count])

    def _joined(self, parts: list[Estimates]) -> Estimates:
        nothing = Estimates(np.empty((0, self.model.n_states)), np.empty(0))
        return Estimates(*map(np.concatenate, zip(nothing, *parts, strict=True)))
