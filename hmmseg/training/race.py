"""Racing many starts, so that poor ones are dropped early."""

from collections.abc import Callable

import numpy as np

from hmmseg._backend.threads import has_executor, map_in_executor, map_in_threads
from hmmseg.emissions.base import Startable
from hmmseg.hmm import HMM
from hmmseg.training.excerpt import varied_excerpt
from hmmseg.training.loop import Problem, Run
from hmmseg.training.result import Start
from hmmseg.training.starts import Starts, loosened

_EXCERPT_SIZE = 1 << 17  # of longer data, the early rounds see this many observations
_EXCERPT_NUMBERS = 1 << 22  # and no more numbers than this
_FIRST_STARTS, _MORE_STARTS = 4, 16
_MOST_WAVES = 8  # of variations on the leaders
_FIRST_ROUND = 8  # steps; each later round has half the runners and twice the steps
_LAST_ROUNDS = 12
_HORIZON = 8  # rounds at its present pace in which a run must be able to catch up
_FINALISTS = 3
_HEAT_TOL = 1e-3
_SAME_OPTIMUM = 2e-2
_MANY_SEQUENCES = 8
_CLOSE = 10  # in log-likelihood
_LITTLE_DATA = 1000
_THREADED_SIZE = 1 << 15  # observations times states; smaller steps mostly hold the GIL


class Race:
    """EM from varied starts. `n_starts` None takes as many as the data call for."""

    def __init__(
        self,
        template: Startable,
        problem: Problem,
        max_iter: int,
        rng: np.random.Generator,
        on_step: Callable[[float], None],
    ) -> None:
        self._problem = problem = problem._replace(accelerates=True)
        self._max_iter, self._on_step = max_iter, on_step
        size = min(_EXCERPT_SIZE, _EXCERPT_NUMBERS // (template.n_columns or 1))
        size, estimator = max(size, 256 * (template.n_states or 1)), problem.estimator
        excerpt = problem.sequences
        if not problem.pins:
            excerpt = varied_excerpt(excerpt, template, size, rng)
        # On few sequences a free start law soon commits for good, so it waits for the final.
        has_many = excerpt is problem.sequences and len(excerpt.stops) >= _MANY_SEQUENCES
        if estimator.chain == "stationary" or not (has_many or estimator.chain == "mixture"):
            estimator = estimator._replace(rules=estimator.rules.holding("start"), chain="free")
        self._heats = problem._replace(
            sequences=excerpt, estimator=estimator, elsewhere=None, tol=max(problem.tol, _HEAT_TOL)
        )
        self._starts = Starts(template, excerpt, problem.pins, estimator, rng)
        self._runs: list[Run] = []
        self._leaders: list[Run] = []

    def winner(self, n_starts: int | None) -> Run:
        """Return the best run, taken to convergence on all the data."""
        if n_starts is not None or self._starts.is_determined:
            self._enter(self._starts.draw(n_starts or 1))
            return self._final()
        self._enter(self._starts.draw(_FIRST_STARTS))
        if len(self._problem.sequences.stops) >= _MANY_SEQUENCES:
            self._enter(self._starts.in_stages(_FIRST_STARTS))
        if not self._is_decided():
            self._enter(self._starts.draw(_FIRST_STARTS))
        if not self._is_decided():
            self._enter(self._starts.draw(_MORE_STARTS))
        n_states = self._leaders[0].model.n_states
        n_fruitless = 0
        for _ in range(_MOST_WAVES if n_states > 2 or not self._is_decided() else 0):
            is_sound, best = self._leaders[0].merit
            count = n_states if self._is_decided() else _MORE_STARTS + 2 * n_states
            leaders = [run.model for run in self._leaders]
            self._enter(
                self._starts.vary(leaders, count) if n_states > 1 else self._starts.draw(count)
            )
            has_gained = self._leaders[0].merit > (is_sound, best + _SAME_OPTIMUM)
            n_fruitless = 0 if has_gained else n_fruitless + 1
            if n_fruitless >= self._patience():
                break
        return self._final()

    def endings(self) -> tuple[Start, ...]:
        def ending(run: Run) -> str:
            if run.collapsed.any():
                return "degenerate"
            return "converged" if run.has_settled else "dropped"

        runs = sorted(self._runs, key=lambda run: run.merit, reverse=True)
        return tuple(Start(run.history[-1], len(run.history) - 1, ending(run)) for run in runs)

    def _enter(self, models: list[HMM]) -> None:
        """Race new starts among themselves, and then against the leaders."""
        runs, n_steps = [Run(model, self._heats) for model in models], _FIRST_ROUND
        self._runs += runs
        while len(runs) > _FIRST_STARTS:
            runs = _ranked(self._advance(runs, n_steps))
            runs, n_steps = runs[: max(len(runs) // 2, _FIRST_STARTS)], 2 * n_steps
        for _ in range(_LAST_ROUNDS):
            self._advance([run for run in runs if self._has_hope(run, runs)], _FIRST_ROUND)
        self._leaders = _ranked(self._leaders + runs)[:_FINALISTS]

    def _has_hope(self, run: Run, rivals: list[Run]) -> bool:
        if len(run.objectives) < 2 * _FIRST_ROUND or run.has_settled:
            return not run.has_settled
        pace = run.objectives[-1] - run.objectives[-_FIRST_ROUND - 1]
        is_sound, best = max(rival.merit for rival in self._leaders + rivals if rival.history)
        return not is_sound or run.objectives[-1] + _HORIZON * pace > best - _CLOSE

    def _is_decided(self) -> bool:
        """An optimum that several starts reach, far ahead of any other, seldom hides a better."""
        is_sound, _ = self._leaders[0].merit
        return is_sound and self._count_agreeing() >= 3 and len(self._contenders()) == 1

    def _count_agreeing(self) -> int:
        best = self._leaders[0].objectives[-1]
        return sum(abs(run.objectives[-1] - best) <= _SAME_OPTIMUM for run in self._runs)

    def _patience(self) -> int:
        """Return how many waves in a row may bring nothing better."""
        if self._is_decided():
            return 1
        # Little data leave many optima close together, and make trying them cheap.
        if self._heats.sequences.length <= _LITTLE_DATA:
            return 5
        return 2 if self._count_agreeing() < 3 else 1

    def _contenders(self) -> list[Run]:
        """A free start law gains at most log K on each sequence."""
        sequences, leader = self._heats.sequences, self._leaders[0]
        n_held = len(sequences.stops) * ("start" in self._heats.estimator.rules.fixed)
        margin = _CLOSE + n_held * np.log(leader.model.n_states)
        return [run for run in self._leaders if run.objectives[-1] > leader.objectives[-1] - margin]

    def _final(self) -> Run:
        problem = self._problem
        if is_whole := self._heats.sequences is problem.sequences and not problem.elsewhere:
            models = [run.model for run in self._contenders()]
        else:
            models = [loosened(run.model) for run in self._leaders]
        runs = [Run(problem.estimator.conformed(model), problem) for model in models]
        best = _ranked(self._advance(runs, self._max_iter if is_whole else _FIRST_ROUND))[0]
        return best.advance(self._max_iter - (len(best.history) - 1), self._on_step)

    def _advance(self, runs: list[Run], n_steps: int) -> list[Run]:
        is_here = not has_executor() or any(run.problem.elsewhere for run in runs)
        # A run that travels cannot report its steps, and comes back as a copy.
        most, on_step = self._max_iter, self._on_step if is_here else lambda _: None

        def advance(run: Run) -> Run:
            return run.advance(min(n_steps, most - max(len(run.history) - 1, 0)), on_step, False)

        if is_here:
            size = sum(run.problem.sequences.length * run.model.n_states for run in runs[:1])
            return map_in_threads(advance, runs, is_worthwhile=size >= _THREADED_SIZE)
        for run, moved in zip(runs, map_in_executor(advance, runs), strict=True):
            vars(run).update(vars(moved), problem=run.problem)
            self._on_step(run.history[-1])
        return runs


def _ranked(runs: list[Run]) -> list[Run]:
    """Sort, best first, and keep one of those that have reached the same optimum."""
    kept: list[Run] = []
    for run in sorted(runs, key=lambda run: run.merit, reverse=True):
        if not kept or abs(run.objectives[-1] - kept[-1].objectives[-1]) > _SAME_OPTIMUM:
            kept.append(run)
    return kept
