"""The sum-product (forward-backward) recursion."""

import numpy as np

from hmmseg._backend.fallback.source import scores_of, statistics_of
from hmmseg._backend.fallback.speculate import (
    closing_positions,
    first_impossible,
    relative_scores,
    scan,
)
from hmmseg._backend.protocol import Block, Counts, Gains, Outcome, finite, log
from hmmseg._types import Array, Floats, States

_TOLERANCE = 1e-13  # between the logs of two rows that have met
_LEAST_TRUSTED_LOG = -600  # far above all that underflow can take from a sum
_TIE = 1e-12


class SumProduct:
    def __init__(self, log_start: Floats, transitions: Floats) -> None:
        self.n_states = len(log_start)
        self._log_start, self._moves, self._log_moves = log_start, transitions, log(transitions)

    def forward(self, block: Block, filtered: Floats | None = None) -> Outcome:
        scores = scores_of(block.source)
        outcome, predicted = self._run_forward(block, scores)
        if filtered is not None:
            filtered[:] = np.exp(_condition(predicted, scores)[0])
        return outcome

    def forward_backward(
        self,
        block: Block,
        *,
        posterior: Floats | None = None,
        modes: States | None = None,
        chosen: States | None = None,
        confidence: Floats | None = None,
        gains: Gains | None = None,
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
            top = probabilities.max(axis=1, keepdims=True)
            modes[:] = (probabilities >= top - _TIE).argmax(axis=1)
        if chosen is not None and confidence is not None:
            confidence[:] = probabilities[np.arange(len(chosen)), chosen]
        if gains is not None:
            gains.out[:] = gains.posterior * probabilities
            if gains.log_posterior:
                gains.out[:] += gains.log_posterior * log_posterior
            if gains.log_density:
                gains.out[:] += gains.log_density * relative_scores(scores, predicted + beta)[0]
        if counts is not None:
            closes = closing_positions(block)
            starts = np.append(block.enter is None, closes[:-1])
            counts.starts[:] = probabilities[starts].sum(axis=0)
            outgoing = log_posterior - finite(beta)
            counts.moves[:] = self._count_moves(outgoing[~closes], onward[1:][~closes])
            if counts.emissions is not None:
                counts.emissions[:] = statistics_of(block.source, probabilities)
        return outcome._replace(previous_leave=onward[0].copy())

    def _run_forward(self, block: Block, scores: Floats) -> tuple[Outcome, Floats]:
        """Also return the log probability of each state given the observations before it."""
        closes = closing_positions(block)

        def step(predicted: Floats, at: Array) -> Floats:
            filtered = _condition(predicted, scores[at])[0]
            following = _move(filtered, self._moves, self._log_moves)
            return np.where(closes[at, None], self._log_start, following)

        enter = self._log_start if block.enter is None else block.enter
        predicted = scan(step, enter, len(scores), self.n_states, _TOLERANCE)
        evidence = _condition(predicted[:-1], scores)[1]
        parts = np.add.reduceat(np.append(evidence, 0), np.append(0, block.stops))
        outcome = Outcome(first_impossible(evidence), predicted[-1].copy(), None, parts)
        return outcome, predicted[:-1]

    def _run_backward(self, block: Block, scores: Floats) -> tuple[Floats, Floats]:
        """Return log weights from each position onward (and from the next block), and after it."""
        length, closes = len(scores), closing_positions(block)

        def beta_of(following: Floats, at: Array) -> Floats:
            return np.where(closes[at, None], 0, _move(following, self._moves.T, self._log_moves.T))

        def step_back(following: Floats, back: Array) -> Floats:
            at = length - 1 - back
            return _condition(beta_of(following, at), scores[at])[0]

        leave = np.zeros(self.n_states) if block.leave is None else block.leave
        onward = scan(step_back, leave, length, self.n_states, _TOLERANCE)[::-1]
        return onward, beta_of(onward[1:], np.arange(length))

    def _count_moves(self, outgoing: Floats, onward: Floats) -> Floats:
        """Sum exp(outgoing[t, i]) * P[i, j] * exp(onward[t, j]) over t."""
        in_range = outgoing.max(axis=1) < -_LEAST_TRUSTED_LOG
        counts: Floats = np.exp(outgoing[in_range]).T @ np.exp(onward[in_range]) * self._moves
        outgoing, onward = outgoing[~in_range], onward[~in_range]
        for i in range(self.n_states if len(onward) else 0):
            counts[i] += np.exp(outgoing[:, i, None] + self._log_moves[i] + onward).sum(axis=0)
        return counts


def _log_sum(logs: Floats) -> Floats:
    top = finite(logs.max(axis=1))
    return log(np.exp(logs - top[:, None]).sum(axis=1)) + top


def _condition(log_weights: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Apply Bayes' rule to each row: return the log probabilities, and the log of their sum."""
    relative, best = relative_scores(scores, log_weights)
    joint = log_weights + relative
    top = finite(joint.max(axis=1))
    joint -= top[:, None]
    level = log(np.exp(joint).sum(axis=1))
    return joint - finite(level)[:, None], best + top + level


def _move(log_weights: Floats, moves: Floats, log_moves: Floats) -> Floats:
    """Return log(exp(log_weights) @ moves), without losing what would underflow."""
    moved = log(np.exp(log_weights) @ moves)
    doubtful = moved < _LEAST_TRUSTED_LOG
    for state in np.flatnonzero(doubtful.any(axis=0)):
        rows = doubtful[:, state]
        moved[rows, state] = _log_sum(log_weights[rows] + log_moves[:, state])
    return moved
