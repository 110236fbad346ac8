"""The sum-product (forward-backward) recursion."""

import numpy as np

from hmmseg._backend.fallback.source import scores_of, statistics_of
from hmmseg._backend.fallback.speculate import (
    closing_positions,
    first_impossible,
    relative_scores,
    scan,
)
from hmmseg._backend.fallback.transition import sum_along
from hmmseg._backend.pattern import Pattern
from hmmseg._backend.protocol import Block, Counts, Gains, Logs, Outcome, finite, log, modes_of
from hmmseg._types import Array, Floats, States

_TOLERANCE = 1e-13  # between the logs of two rows that have met
_LEAST_TRUSTED_LOG = -600  # far above all that underflow can take from a sum
_CHUNK_TERMS = 1 << 18


class SumProduct:
    may_underflow = False

    def __init__(self, log_start: Floats, pattern: Pattern, moves: Floats) -> None:
        self.n_states, self.n_slots = pattern.n_states, pattern.n_slots
        self._log_start, self._pattern, self._log_moves = log_start, pattern, log(moves)
        self._matrix = moves.reshape(self.n_states, -1) if pattern.is_dense else None

    @np.errstate(over="ignore")
    def forward(self, block: Block, filtered: Floats | None = None) -> Outcome:
        scores = scores_of(block.source)
        outcome, predicted = self._run_forward(block, scores)
        if filtered is not None:
            filtered[:] = np.exp(_condition(predicted, scores)[0])
        return outcome

    @np.errstate(over="ignore")
    def forward_backward(
        self,
        block: Block,
        *,
        posterior: Floats | None = None,
        modes: States | None = None,
        chosen: States | None = None,
        confidence: Floats | None = None,
        gains: Gains | None = None,
        logs: Logs | None = None,
        counts: Counts | None = None,
    ) -> Outcome:
        scores = scores_of(block.source)
        outcome, predicted = self._run_forward(block, scores)
        if outcome.impossible_at >= 0:
            return outcome
        onward, beta = self._run_backward(block, scores)
        log_posterior = _condition(predicted + beta, scores)[0]
        probabilities = np.exp(log_posterior)

        if posterior is not None:
            posterior[:] = probabilities
        if modes is not None:
            modes[:] = modes_of(probabilities)
        if chosen is not None and confidence is not None:
            confidence[:] = probabilities[np.arange(len(chosen)), chosen]
        if gains is not None:
            gains.out[:] = gains.posterior * probabilities
            if gains.log_posterior:
                gains.out[:] += gains.log_posterior * log_posterior
            if gains.log_density:
                gains.out[:] += gains.log_density * relative_scores(scores, predicted + beta)[0]
        closes = closing_positions(block)
        if logs is not None:
            logs.posterior[:], logs.beta[:] = log_posterior, beta
            logs.density[:] = relative_scores(scores, predicted + beta)[0]
            logs.onward[:] = np.where(closes[:, None], -np.inf, onward[1:])
        if counts is not None:
            starts = np.append(block.enter is None, closes[:-1])
            counts.starts[:] = probabilities[starts].sum(axis=0)
            moving = ~closes & (block.source.varying is None)
            outgoing = log_posterior - finite(beta)
            counts.moves[:] = self._count_moves(outgoing[moving], onward[1:][moving])
            if counts.emissions is not None:
                counts.emissions[:] = statistics_of(block.source, probabilities)
        return outcome._replace(previous_leave=onward[0].copy())

    def _run_forward(self, block: Block, scores: Floats) -> tuple[Outcome, Floats]:
        """Also return the log probability of each state given the observations before it."""
        closes = closing_positions(block)

        def step(predicted: Floats, at: Array) -> Floats:
            filtered = _condition(predicted, scores[at])[0]
            following = self._move(block, filtered, at, is_forward=True)
            return np.where(closes[at, None], self._log_start, following)

        enter = self._log_start if block.enter is None else block.enter
        predicted = scan(step, enter, len(scores), self.n_slots, _TOLERANCE)
        evidence = _condition(predicted[:-1], scores)[1]
        parts = np.add.reduceat(np.append(evidence, 0), np.append(0, block.stops))
        outcome = Outcome(first_impossible(evidence), predicted[-1].copy(), None, parts)
        return outcome, predicted[:-1]

    def _run_backward(self, block: Block, scores: Floats) -> tuple[Floats, Floats]:
        """Return log weights from each position onward (and from the next block), and after it."""
        length, closes = len(scores), closing_positions(block)

        def beta_of(following: Floats, at: Array) -> Floats:
            return np.where(closes[at, None], 0, self._move(block, following, at, is_forward=False))

        def step_back(following: Floats, back: Array) -> Floats:
            at = length - 1 - back
            return _condition(beta_of(following, at), scores[at])[0]

        leave = np.zeros(self.n_states) if block.leave is None else block.leave
        onward = scan(step_back, leave, length, self.n_slots, _TOLERANCE)[::-1]
        return onward, beta_of(onward[1:], np.arange(length))

    def _move(self, block: Block, logs: Floats, at: Array, is_forward: bool) -> Floats:
        """Carry log weights across the moves out of the positions `at`."""
        varying, moved = block.source.varying, np.full(logs.shape, -np.inf)
        if varying is None and self._matrix is not None:
            moved = log(np.exp(logs) @ (self._matrix if is_forward else self._matrix.T))
        for rows in self._chunks(np.flatnonzero(moved.min(axis=1) < _LEAST_TRUSTED_LOG)):
            log_moves = self._log_moves
            if varying is not None:
                log_moves = log(varying.values[varying.rows[at[rows] + 1]])
            moved[rows] = sum_along(self._pattern, logs[rows], log_moves, is_forward)
        return moved

    def _count_moves(self, outgoing: Floats, onward: Floats) -> Floats:
        """Sum exp(outgoing[t, i]) * P[i, j] * exp(onward[t, j]) over t, for each slot."""
        counts, by_matrix = np.zeros(self.n_slots), np.zeros(len(onward), bool)
        if self._matrix is not None:
            by_matrix = outgoing.max(axis=1) < -_LEAST_TRUSTED_LOG
            pairs = np.exp(outgoing[by_matrix]).T @ np.exp(onward[by_matrix])
            counts += (pairs * self._matrix).ravel()
        for rows in self._chunks(np.flatnonzero(~by_matrix)):
            ends = outgoing[rows][:, self._pattern.sources] + onward[rows][:, self._pattern.targets]
            counts += np.exp(ends + self._log_moves).sum(axis=0)
        return counts

    def _chunks(self, rows: Array) -> list[Array]:
        size = max(_CHUNK_TERMS // self.n_slots, 1)
        return [rows[first : first + size] for first in range(0, len(rows), size)]


def _condition(log_weights: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Apply Bayes' rule to each row: return the log probabilities, and the log of their sum."""
    relative, best = relative_scores(scores, log_weights)
    joint = log_weights + relative
    top = finite(joint.max(axis=1))
    joint -= top[:, None]
    level = log(np.exp(joint).sum(axis=1))
    return joint - finite(level)[:, None], best + top + level
