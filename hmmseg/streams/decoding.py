"""Streams of states."""

import copy
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hmmseg._backend.protocol import SCORES, Logs, MaxPlus, Source, log, modes_of
from hmmseg._backend.sources import blank
from hmmseg._checks import as_count, as_non_negative
from hmmseg._types import Array, Floats, States
from hmmseg.decoding.decode import as_decoder, request_for
from hmmseg.decoding.decoders import Decoder
from hmmseg.decoding.objective import Objective
from hmmseg.decoding.request import Request
from hmmseg.evidence import observe
from hmmseg.model import Model, require_unchanging, sum_product_of
from hmmseg.streams.chunks import Receiver, open_block
from hmmseg.streams.futures import SETTLED, leading, spans_for
from hmmseg.streams.probabilities import Smoother, spans_of
from hmmseg.streams.survivors import SHORT_CHUNK, Survivors

_SCALARS = frozenset([float, int, np.float64, np.int64, np.uint8])


class Segment(NamedTuple):
    """A finished run of one state; `forced` if any of its states was."""

    start: int
    stop: int
    state: int
    forced: bool


class Stream(Receiver, ABC):
    """A decoder for data that arrive in chunks. It can be pickled and resumed.

    Attributes
    ----------
    n_final : int
        The number of states returned so far.
    """

    def __init__(self, request: Request, objective: Objective, max_delay: int | None) -> None:
        super().__init__(request.evidence.model)
        self._request, self._objective, self._max_delay = request, objective, max_delay
        self.n_final = self._n_last = 0
        self._forced: Array | None = None
        self._open: Segment | None = None
        self._finished: deque[Segment] = deque()  # kept here in case the reader stops early

    @abstractmethod
    def push(self, chunk: Any) -> States:
        """Take one observation or several, and return the states that have just become final.

        A chunk that raises an error leaves the stream as it was.
        """

    def close(self) -> States:
        """End the sequence, and return the rest of its states."""
        rest, self.is_closed = self._hand_over([self._finish()]), True
        return rest

    @property
    def forced(self) -> Array:
        """Marks which of the states last returned were forced by `max_delay`, and may be wrong."""
        return np.zeros(self._n_last, bool) if self._forced is None else self._forced

    def segments(self, chunks: Iterable[Any], close: bool = True) -> Iterator[Segment]:
        """Push each chunk, and yield each segment as soon as its end is final."""
        yield from self._unread()
        for chunk in chunks:
            self._finished += self._finished_segments(self.push(chunk))
            yield from self._unread()
        if close:
            self._finished += self._finished_segments(self.close())
            self._finished += [self._open] if self._open else []
            self._open = None
            yield from self._unread()

    def _unread(self) -> Iterator[Segment]:
        while self._finished:
            yield self._finished.popleft()

    @abstractmethod
    def _finish(self) -> tuple[States, Array]: ...

    def _hand_over(self, parts: list[tuple[States, Array]]) -> States:
        """Join states, each part with its marks of those that were forced."""
        nothing = (np.empty(0, np.int32), np.empty(0, bool))
        states, self._forced = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(nothing, *parts, strict=True))
        )
        self._n_last = len(states)
        self.n_final += len(states)
        labels = self._request.labels
        return states if labels is None else labels[states]

    def _finished_segments(self, states: States) -> list[Segment]:
        edges = np.flatnonzero(np.diff(states, prepend=-1))
        if not len(edges):
            return []
        offset, forced = self.n_final - len(states), np.logical_or.reduceat(self.forced, edges)
        bounds = [*(edges + offset).tolist(), self.n_final]
        runs = list(map(Segment, bounds, bounds[1:], states[edges].tolist(), forced.tolist()))
        if self._open and (self._open.state, self._open.stop) == (runs[0].state, offset):
            runs[0] = runs[0]._replace(
                start=self._open.start, forced=self._open.forced or runs[0].forced
            )
        elif self._open:
            runs.insert(0, self._open)
        self._open = runs.pop()
        return runs

    def _overdue(self, n_waiting: int) -> int:
        return 0 if self._max_delay is None else max(n_waiting - self._max_delay, 0)

    @cached_property
    def _recursion(self) -> MaxPlus:
        return self._objective.trellis(self._request)[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_recursion"}


def _marked(states: States, is_forced: bool) -> tuple[States, Array]:
    return states, np.full(len(states), is_forced)


class _ViterbiStream(Stream):
    def __init__(self, request: Request, objective: Objective, max_delay: int | None) -> None:
        super().__init__(request, objective, max_delay)
        self._survivors = Survivors(objective.trellis(request)[0].start)
        # Short chunks that are laid out like the last one skip all conversion.
        self._layout: tuple[Any, ...] | None = None
        self._scalar_type: type | None = None
        self._direct: Source | None = None  # its data have room for one observation

    def push(self, chunk: Any) -> States:
        if type(chunk) is list and len(chunk) == 1 and type(chunk[0]) in _SCALARS:
            chunk = chunk[0]
        direct, source, length = self._direct, None, 1
        if direct is None:
            pass
        elif type(chunk) is self._scalar_type and (type(chunk) is not int or abs(chunk) < 2**62):
            source, direct.data[0] = direct, chunk
        elif (
            type(chunk) is np.ndarray
            and (chunk.dtype, chunk.shape[1:]) == self._layout
            and (flags := chunk.flags).c_contiguous
            and flags.aligned
            and chunk.ndim
            and 0 < (length := len(chunk)) <= SHORT_CHUNK
        ):
            data = (
                chunk.view(np.uint8)
                if direct.row_values is not None and chunk.itemsize == 1
                else chunk
            )
            source = tuple.__new__(Source, (direct.kind, data, direct.parameters, None, None, None))
        if (
            source is None
            or (final := self._survivors.add_short(self._recursion, source, length)) is None
        ):
            return self._push_any(chunk)
        self.n_seen += length
        if self._max_delay is not None:
            return self._hand_over([_marked(final, False), self._force()])
        self._forced, self._n_last = None, len(final)
        self.n_final += self._n_last
        return final

    def _push_any(self, chunk: Any) -> States:
        evidence = self._read(chunk)
        spans, parts = list(spans_of(evidence, 8)), []
        survivors = self._survivors if len(spans) == 1 else copy.copy(self._survivors)
        for start, stop in spans:
            source = evidence.source(start, stop)
            if (final := survivors.add(self._recursion, source)) is None:
                outcome = self._recursion.forward(open_block(source, survivors.enter))
                self._reject(evidence, start + outcome.impossible_at)
            parts.append(_marked(final, False))
        self._survivors, self.n_seen = survivors, self.n_seen + evidence.length
        if 0 < evidence.length <= SHORT_CHUNK and self._request.labels is None:
            self._remember_layout(chunk, evidence.length)
        return self._hand_over([*parts, self._force()] if self._max_delay is not None else parts)

    def _remember_layout(self, chunk: Any, length: int) -> None:
        scalar_type = type(chunk) if type(chunk) in _SCALARS else None
        x = np.array([chunk]) if scalar_type else chunk
        if type(x) is np.ndarray and x.ndim and len(x) == length:
            layout = (x.dtype, x.shape[1:])
            if layout != self._layout or scalar_type not in (None, self._scalar_type):
                self._direct = self.model.emissions.direct_source(x[:1].copy())
                self._layout, self._scalar_type = layout, scalar_type

    def _force(self) -> tuple[States, Array]:
        count = self._overdue(len(self._survivors))
        return _marked(
            self._survivors.force(self._recursion, count) if count else np.empty(0, np.int32), True
        )

    def _finish(self) -> tuple[States, Array]:
        self._direct = None
        return _marked(self._survivors.force(self._recursion, len(self._survivors)), False)


class _PmapStream(Stream, Smoother):
    def push(self, chunk: Any) -> States:
        return self._hand_over(self._receive(chunk, self._release))

    def _finish(self) -> tuple[States, Array]:
        return self._release(True)

    def _release(self, is_end: bool) -> tuple[States, Array]:
        futures, recursion = self._futures, sum_product_of(self.model)
        overdue = self._overdue(len(futures))
        if not (len(futures) and (is_end or overdue or futures.is_due())):
            return _marked(np.empty(0, np.int32), False)

        def merits(probabilities: Floats) -> Floats:
            return self._objective.merits(self._request, probabilities).copy()

        posterior, distance, margin = futures.outlook(recursion, is_end, merits=merits)
        is_certain = (margin > 4 * SETTLED) | (distance <= SETTLED)
        count = overdue + leading(is_certain[overdue:])
        futures.drop(recursion, count)
        return modes_of(self._request.by_state(merits(posterior[:count]))), ~is_certain[:count]


class _HybridStream(Stream, Smoother):
    """Scores go on to max-plus once no future can move them by more than the tolerance."""

    def __init__(
        self, request: Request, objective: Objective, max_delay: int | None, tolerance: float
    ):
        super().__init__(request, objective, max_delay)
        self._tolerance = max(tolerance, SETTLED)
        self._survivors = Survivors(objective.trellis(request)[0].start)
        self._is_rough = np.zeros(0, bool)  # for each row of the survivors, whether it came early
        self._log_prior = log(self.model.start)

    def push(self, chunk: Any) -> States:
        penalties = (self._objective.site_penalty, self._objective.pair_penalty)
        # What a penalty forbids shows only once the scores have gone on to max-plus.
        forbids = any(penalty is not None and np.inf in penalty for penalty in penalties)
        return self._hand_over(self._receive(chunk, self._release, must_end=forbids))

    def _detach(self) -> dict[str, Any]:
        before = super()._detach()
        self._survivors = copy.copy(self._survivors)
        return before

    def _finish(self) -> tuple[States, Array]:
        return self._release(True)

    def _release(self, is_end: bool) -> tuple[States, Array]:
        futures, survivors = self._futures, self._survivors
        overdue, final = self._overdue(len(futures)), np.empty(0, np.int32)
        if len(futures) and (is_end or overdue or futures.is_due()):
            final = self._pass_on(is_end, overdue)
        count = (
            len(survivors)
            if is_end
            else min(self._overdue(len(survivors) + len(futures)), len(survivors))
        )
        states = np.append(final, survivors.force(self._recursion, count))
        forced, self._is_rough = self._is_rough[: len(states)].copy(), self._is_rough[len(states) :]
        forced[len(final) :] |= not is_end
        return states, forced

    def _pass_on(self, is_end: bool, overdue: int) -> Array:
        futures, objective, recursion = self._futures, self._objective, sum_product_of(self.model)
        _, distance, _ = futures.outlook(recursion, is_end or not objective.marginal, objective.log)
        count = overdue + leading(distance[overdue:] <= self._tolerance)
        if not count:
            return np.empty(0, np.int32)
        scores = objective.of_posterior(
            self._request, Logs(*(table[:count] for table in futures.logs(recursion)))
        )
        objective.add_other_terms(
            self._request, scores, self._priors if objective.prior_marginal else None, 0
        )
        finals = []
        for span in spans_for(self._recursion, count):
            if (
                final := self._survivors.add(self._recursion, Source(SCORES, scores[span]))
            ) is None:
                raise ValueError("no path through this chunk keeps to the penalties; relax them")
            finals.append(final)
        futures.drop(recursion, count)
        self._is_rough = np.append(self._is_rough, distance[:count] > self._tolerance)
        return np.concatenate(finals)

    def _priors(self, start: int, stop: int) -> Floats:
        """Return the log prior marginals of the next positions."""
        shape = (stop - start, self.model.n_states)
        block, logs = open_block(blank(*shape), self._log_prior), Logs.empty(*shape)
        outcome = sum_product_of(self.model).forward_backward(block, logs=logs)
        self._log_prior = outcome.next_enter
        return logs.posterior


def open_stream(
    model: Model, decoder: Decoder | str, max_delay: int | None, tolerance: float
) -> Stream:
    require_unchanging(model, "a stream needs")
    rule, tolerance = as_decoder(decoder), as_non_negative(tolerance, "tolerance")
    request = request_for(observe(model, [], None), rule)
    objective = rule._objective(request)
    max_delay = None if max_delay is None else as_count(max_delay, "max_delay")
    if objective.is_viterbi:
        return _ViterbiStream(request, objective, max_delay)
    if objective.is_pointwise:
        return _PmapStream(request, objective, max_delay)
    return _HybridStream(request, objective, max_delay, tolerance)
