"""The max-plus (Viterbi) recursion."""

from functools import cached_property

import numpy as np

from hmmseg._backend.fallback.nodes import find_nodes
from hmmseg._backend.fallback.source import scores_of
from hmmseg._backend.fallback.speculate import (
    closing_positions,
    first_impossible,
    relative_scores,
    scan,
)
from hmmseg._backend.fallback.transition import best_forward, moves_of
from hmmseg._backend.pattern import Pattern
from hmmseg._backend.protocol import Block, FoundNodes, Outcome, Source, finite
from hmmseg._types import Array, Floats, States

_GRID_SHIFTER = 2.0**16  # subtracting and adding this rounds a score to the grid


class MaxPlus:
    may_underflow = False

    def __init__(self, start_scores: Floats, pattern: Pattern, move_scores: Floats) -> None:
        self.n_states, self.n_slots = pattern.n_states, pattern.n_slots
        self._start, self._pattern, self._moves = start_scores, pattern, move_scores

    def forward(self, block: Block) -> Outcome:
        return self._run_forward(block)[0]

    def forward_backward(
        self,
        block: Block,
        path: States | None = None,
        best_scores: Floats | None = None,
        n_best: int = 0,
    ) -> Outcome:
        outcome, best_to = self._run_forward(block)
        if outcome.impossible_at >= 0:
            return outcome
        length, closes = len(best_to), closing_positions(block)
        moves, matrix_into = moves_of(block, self._moves)

        def step_back(following: Floats, back: Array) -> Floats:
            at, states = length - 1 - back, following[:, 0].astype(int)
            into = self._pattern.into(moves, matrix_into[at + 1], states % self.n_states)
            into[closes[at] | (states == self.n_states)] = 0  # K stands for "no next state"
            return np.asarray((best_to[at] + into).argmax(axis=1)[:, None], float)

        last = self.n_states if block.leave is None else block.leave.argmax()
        states = scan(step_back, np.array([last], float), length, self.n_slots, 0)[:0:-1, 0]
        if path is not None:
            path[:] = states
        if best_scores is not None:
            best_scores[:] = best_to
        leave = np.where(np.arange(self.n_states) == states[0], 0, -np.inf)
        return outcome._replace(previous_leave=leave)

    def advance(
        self,
        source: Source,
        enter: Floats,
        best_scores: Floats,
        n_survivors: Array,
        first: int,
        stop: int,
    ) -> States | None:
        end = stop + len(source.data)
        outcome, rows = self._run_forward(
            Block(stop, end, source, np.zeros(0, np.int64), enter, None)
        )
        if outcome.impossible_at >= 0:
            return None
        enter[:], best_scores[stop:end], n_survivors[stop:end] = outcome.next_enter, rows, 0
        return self.settle(best_scores[first:end], n_survivors[first:end], -1)

    def settle(self, best_scores: Floats, n_survivors: Array, following: int) -> States:
        moves_into = np.vstack([self._matrix.T, np.zeros(self.n_states)])
        survivors = np.arange(self.n_states + 1) if following < 0 else np.array([following])
        path: list[int] = []
        for t in reversed(range(len(best_scores))):
            scores = best_scores[t] + moves_into[survivors]
            survivors = np.unique(scores.argmax(axis=1)[scores.max(axis=1) > -np.inf])
            if len(survivors) == 1:
                path.append(survivors[0])
            elif len(survivors) == n_survivors[t]:
                break  # survivors only ever die, so nothing has changed before here
            else:
                n_survivors[t] = len(survivors)
        return np.array(path[::-1], np.int32)

    def find_nodes(self, best_scores: Floats, max_order: int, is_end: bool) -> FoundNodes:
        return find_nodes(self._matrix, best_scores, max_order, is_end)

    @cached_property
    def _matrix(self) -> Floats:
        return self._pattern.matrix(self._moves, -np.inf)

    def _run_forward(self, block: Block) -> tuple[Outcome, Floats]:
        """Also return the score of the best path to each position and state."""
        scores, closes = scores_of(block.source), closing_positions(block)
        moves, matrix_into = moves_of(block, self._moves)

        def step(entering: Floats, at: Array) -> Floats:
            best_to = _add_scores(entering, scores[at])[0]
            following = best_forward(self._pattern, best_to, moves[matrix_into[at + 1]])
            return np.where(closes[at, None], self._start, following)

        enter = self._start if block.enter is None else block.enter
        with np.errstate(over="ignore"):
            entering = scan(step, enter, len(scores), self.n_slots, 0)
            best_to, best = _add_scores(entering[:-1], scores)
        return Outcome(first_impossible(best), entering[-1].copy(), None, np.empty(0)), best_to


def _add_scores(entering: Floats, scores: Floats) -> tuple[Floats, Floats]:
    relative, best = relative_scores(scores, entering)
    sums = entering + ((relative - _GRID_SHIFTER) + _GRID_SHIFTER)
    return sums - finite(sums.max(axis=1, keepdims=True)), best
