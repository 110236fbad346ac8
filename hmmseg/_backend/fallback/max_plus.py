"""The max-plus (Viterbi) recursion."""

import numpy as np

from hmmseg._backend.fallback.source import scores_of
from hmmseg._backend.fallback.speculate import (
    closing_positions,
    first_impossible,
    relative_scores,
    scan,
)
from hmmseg._backend.protocol import Block, Outcome, finite
from hmmseg._types import Array, Floats, States

_GRID_SHIFTER = 2.0**16  # subtracting and adding this rounds a score to the grid


class MaxPlus:
    def __init__(self, start_scores: Floats, move_scores: Floats) -> None:
        self.n_states = len(start_scores)
        self._start, self._moves = start_scores, move_scores

    def forward(self, block: Block) -> Outcome:
        return self._run_forward(block)[0]

    def forward_backward(self, block: Block, path: States | None = None) -> Outcome:
        outcome, best_to = self._run_forward(block)
        if outcome.impossible_at >= 0:
            return outcome
        length, closes = len(best_to), closing_positions(block)
        # State K stands for "no next state", and every move into it scores 0.
        moves_into = np.vstack([self._moves.T, np.zeros(self.n_states)])

        def step_back(following: Floats, back: Array) -> Floats:
            at = length - 1 - back
            states = np.where(closes[at], self.n_states, following[:, 0].astype(int))
            return np.asarray((best_to[at] + moves_into[states]).argmax(axis=1)[:, None], float)

        last = self.n_states if block.leave is None else block.leave.argmax()
        states = scan(step_back, np.array([last], float), length, self.n_states, 0)[:0:-1, 0]
        if path is not None:
            path[:] = states
        leave = np.where(np.arange(self.n_states) == states[0], 0, -np.inf)
        return outcome._replace(previous_leave=leave)

    def _run_forward(self, block: Block) -> tuple[Outcome, Floats]:
        """Also return the score of the best path to each position and state."""
        scores, closes = scores_of(block.source), closing_positions(block)

        def step(entering: Floats, at: Array) -> Floats:
            best_to = _add_scores(entering, scores[at])[0]
            following = (best_to[:, :, None] + self._moves).max(axis=1)
            return np.where(closes[at, None], self._start, following)

        enter = self._start if block.enter is None else block.enter
        with np.errstate(over="ignore"):
            entering = scan(step, enter, len(scores), self.n_states, 0)
            best_to, best = _add_scores(entering[:-1], scores)
        return Outcome(first_impossible(best), entering[-1].copy(), None, np.empty(0)), best_to


def _add_scores(entering: Floats, scores: Floats) -> tuple[Floats, Floats]:
    relative, best = relative_scores(scores, entering)
    sums = entering + ((relative - _GRID_SHIFTER) + _GRID_SHIFTER)
    return sums - finite(sums.max(axis=1, keepdims=True)), best
