"""A path and its point risks, kept up to date as states are revealed."""

import numpy as np

from hmmseg._backend.driver import sweep
from hmmseg._backend.protocol import Block, Indexed, Logs, MaxPlus, Outcome, Source, modes_of
from hmmseg._backend.tasks import BEST_PATH, SMOOTHING
from hmmseg._types import Array, Floats, States
from hmmseg.decoding.decode import decode
from hmmseg.decoding.decoders import PMAP, Decoder, Viterbi
from hmmseg.decoding.request import Request
from hmmseg.decoding.trellis import Trellis, prepared_trellis
from hmmseg.evidence import Evidence
from hmmseg.inference import error_probabilities, posterior
from hmmseg.model import sum_product_of
from hmmseg.revealed import Pins

_STRIDE = 32  # between the positions at which boundaries are kept
_TOLERANCE = 1e-10  # in the log posterior at the edge of what is recomputed
_NO_STOPS = np.zeros(0, np.int64)
_FLOOR = -1e300


class Belief:
    """Recomputes everything after each change, which serves any decoder and chain.

    Attributes
    ----------
    path, risks : ndarray
        The decoded states, and the probability that each is wrong.
    """

    def __init__(self, evidence: Evidence, decoder: Decoder) -> None:
        self._data, self._decoder = Evidence(evidence.model, evidence.sequences), decoder
        self.path: States = np.zeros(evidence.length, np.int32)
        self.risks = np.zeros(evidence.length)
        # Each position has a row of `_scores`, which is 0 for the states allowed there.
        self._rows = np.zeros(evidence.length, np.int32)
        self._scores, self._row_of = np.zeros((1, evidence.model.n_states)), {b"": 0}
        for pins in evidence.pins:
            numbers = np.array([self._row_for(row) for row in pins.scores], np.int32)
            self._rows[pins.positions] = numbers[pins.rows]
        self._recompute()

    def allowed(self, position: int) -> Array:
        return np.flatnonzero(self._scores[self._rows[position]] == 0)

    def pinned(self, only_single: bool = False) -> Array:
        at = np.flatnonzero(self._rows)
        return at[((self._scores == 0).sum(axis=1) == 1)[self._rows[at]]] if only_single else at

    def pin(self, position: int, states: list[int]) -> slice:
        """Allow only these states, and return what has changed. After an error, nothing has."""
        old, row = self._rows[position], np.full(self._scores.shape[1], -np.inf)
        row[states] = self._scores[old, states]
        self._rows[position] = self._row_for(row)
        try:
            return self._update(position)
        except BaseException:
            self._rows[position] = old
            raise

    def posterior_at(self, position: int) -> Floats:
        return np.asarray(posterior(self._evidence(), None)[position])

    def _update(self, position: int) -> slice:
        self._recompute()
        return slice(0, len(self.path))

    def _recompute(self) -> None:
        path = decode(evidence := self._evidence(), self._decoder, None, None)
        self.path, self.risks = path, error_probabilities(evidence, path)

    def _evidence(self) -> Evidence:
        at = self.pinned()
        pins = (Pins(at, self._rows[at], self._scores),) if len(at) else ()
        return Evidence(self._data.model, self._data.sequences, pins)

    def _row_for(self, scores: Floats) -> int:
        if (key := scores.tobytes()) not in self._row_of:
            self._row_of[key], self._scores = len(self._scores), np.vstack([self._scores, scores])
        return self._row_of[key]


class LocalBelief(Belief):
    """For Viterbi and PMAP. A window is widened until the change no longer shows at its edges.

    Mark j holds the logs at position j * _STRIDE, and the best scores at the one before.
    """

    def __init__(self, evidence: Evidence, decoder: Decoder) -> None:
        shape = (evidence.length // _STRIDE + 1, evidence.model.n_states)
        self._marks, self._best = np.zeros((4, *shape)), np.zeros(shape)
        self._is_viterbi, self._reach = decoder == Viterbi(), 2.0 * _STRIDE
        super().__init__(evidence, decoder)

    def posterior_at(self, position: int) -> Floats:
        start, stop, *is_open = self._window(position, 1)
        logs = self._smooth(self._block(start, stop, *is_open))[1]
        return np.asarray(np.exp(logs[0, position - start]))

    def _recompute(self) -> None:
        evidence, path, risks = self._evidence(), self.path.copy(), self.risks.copy()
        marks, best = self._marks.copy(), self._best.copy()

        def find_path(block: Block) -> tuple[Outcome, None]:
            outcome, own, rows = self._best_path(block)
            path[block.start : block.stop] = own
            _keep(best, rows, block.start + 1)
            return outcome, None

        def find_risks(block: Block) -> tuple[Outcome, None]:
            outcome, logs = self._smooth(block)
            if outcome.impossible_at < 0:
                at = slice(block.start, block.stop)
                path[at], risks[at] = self._judged(logs[0], path[at])
                _keep(marks, logs, block.start)
            return outcome, None

        if self._is_viterbi:
            sweep(self._trellis()[1], evidence, BEST_PATH, find_path)
        sweep(
            sum_product_of(evidence.model), evidence, SMOOTHING._replace(tape_bytes=96), find_risks
        )
        self.path, self.risks, self._marks, self._best = path, risks, marks, best

    def _update(self, position: int) -> slice:
        reach = self._reach
        while 2 * reach * self._scores.shape[1] < max(len(self.path) // 4, 1 << 14):
            start, stop, *is_open = self._window(position, int(reach))
            if self._try_window(start, stop, *is_open):
                self._reach = max(0.98 * min(reach, 1.5 * self._reach), _STRIDE)
                return slice(start, stop)
            reach *= 2
        return super()._update(position)

    def _window(self, position: int, reach: int) -> tuple[int, int, bool, bool]:
        """Return a window from mark to mark, and whether its sequence goes on before and after."""
        stops = self._data.stops
        sequence = stops.searchsorted(position, "right") if len(stops) > 1 else 0
        first, last = int(stops[sequence - 1]) if sequence else 0, int(stops[sequence])
        start = (position - reach) // _STRIDE * _STRIDE
        stop = -(-(position + reach) // _STRIDE) * _STRIDE + 1
        return max(start, first), min(stop, last), start > first, stop < last

    def _block(self, start: int, stop: int, has_past: bool, has_future: bool) -> Block:
        kind, data, parameters = self._data.source(start, stop)[:3]
        source = Source(kind, data, parameters, None, Indexed(self._scores, self._rows[start:stop]))
        enter = None
        if has_past:  # a state that the later data rule out stays ruled out
            log_posterior, density, beta, _ = self._marks[:, start // _STRIDE]
            enter = log_posterior - np.maximum(density + beta, _FLOOR)
            enter -= max(enter.tolist())
        if has_future:
            leave = self._marks[3, stop // _STRIDE]
            return Block(start, stop, source, _NO_STOPS, enter, leave - max(leave.tolist()))
        return Block(start, stop, source, np.array([stop - start]), enter, None)

    def _try_window(self, start: int, stop: int, has_past: bool, has_future: bool) -> bool:
        block = self._block(start, stop, has_past, has_future)
        outcome, logs = self._smooth(block)
        if outcome.impossible_at >= 0:
            self._evidence().refuse(start + outcome.impossible_at)
        first, last = start // _STRIDE, stop // _STRIDE
        for is_open, row, mark in ((has_past, 0, first), (has_future, -1, last)):
            if is_open and not _is_close(logs[0, row].tolist(), self._marks[0, mark].tolist()):
                return False
        path = self.path[start:stop]
        if self._is_viterbi:
            enter = leave = None
            if has_past:
                enter = _onward(self._trellis()[0], self._best[first])
            if has_future:
                leave = np.full(logs.shape[2], -np.inf)
                leave[self.path[stop]] = 0
            _, new, rows = self._best_path(Block(*block[:4], enter, leave))
            if has_past and new[0] != path[0]:
                return False
            if has_future and rows[-2].tolist() != self._best[last].tolist():
                return False
            _keep(self._best, rows, start + 1)
            path = new
        self.path[start:stop], self.risks[start:stop] = self._judged(logs[0], path)
        _keep(self._marks, logs, start)
        return True

    def _judged(self, log_posterior: Floats, path: States) -> tuple[States, Floats]:
        if not self._is_viterbi:
            path = modes_of(np.exp(log_posterior))
        n_states = log_posterior.shape[1]
        chosen = log_posterior.take(np.arange(0, log_posterior.size, n_states) + path)
        return path, np.maximum(1 - np.exp(chosen), 0)

    def _smooth(self, block: Block) -> tuple[Outcome, Floats]:
        logs = np.empty((4, block.stop - block.start, self._scores.shape[1]))
        return sum_product_of(self._data.model).forward_backward(block, logs=Logs(*logs)), logs

    def _best_path(self, block: Block) -> tuple[Outcome, States, Floats]:
        length = block.stop - block.start
        path, rows = np.zeros(length, np.int32), np.empty((length, self._scores.shape[1]))
        return self._trellis()[1].forward_backward(block, path, rows), path, rows

    def _trellis(self) -> tuple[Trellis, MaxPlus]:
        return prepared_trellis(Request(self._data), 1)


def belief_of(evidence: Evidence, decoder: Decoder) -> Belief:
    is_local = decoder in (Viterbi(), PMAP()) and evidence.model._chain.index is None
    return (LocalBelief if is_local else Belief)(evidence, decoder)


def _keep(marks: Floats, rows: Floats, first: int) -> None:
    """Copy the rows that fall on marks, given the number of the first."""
    kept, at = rows[..., -first % _STRIDE :: _STRIDE, :], -(-first // _STRIDE)
    marks[..., at : at + kept.shape[-2], :] = kept


def _is_close(first: list[float], second: list[float]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(a == b or abs(a - b) <= _TOLERANCE * (1 - max(a, b) / 512) for a, b in pairs)


def _onward(trellis: Trellis, best: Floats) -> Floats:
    pattern = trellis.pattern
    if pattern.is_dense:
        return np.asarray(np.maximum.reduce(best[:, None] + trellis.moves.reshape(len(best), -1)))
    enter = np.full(len(best), -np.inf)
    np.maximum.at(enter, pattern.targets, best[pattern.sources] + trellis.moves)
    return enter
