"""Racing many starts, so that poor ones are dropped early."""

import numpy as np

from hmmseg._backend.threads import map_in_threads
from hmmseg._probabilities import toward_uniform
from hmmseg.emissions.base import Startable
from hmmseg.hmm import HMM
from hmmseg.training.excerpt import varied_excerpt
from hmmseg.training.loop import Problem, Run
from hmmseg.training.result import Start
from hmmseg.training.starts import Starts

_EXCERPT_SIZE = 1 << 17  # of longer data, the early rounds see this many observations
_EXCERPT_NUMBERS = 1 << 22  # and no more numbers than this
_WAVES = (6, 18, 72)  # starts; a wave is run only if those before it leave doubt
_FIRST_ROUND = 10  # steps; each later round has half the runners and twice the steps
_FINALISTS = 3
_HEAT_TOL = 1e-3
_SAME_OPTIMUM = 2e-2
_THREADED_SIZE = 1 << 15  # observations times states; smaller steps mostly hold the GIL


class Race:
    """EM from varied starts. `n_starts` None takes as many as the data call for."""

    def __init__(
        self, template: Startable, problem: Problem, max_iter: int, rng: np.random.Generator
    ) -> None:
        self._problem, self._max_iter = problem, max_iter
        size = min(_EXCERPT_SIZE, _EXCERPT_NUMBERS // (template.n_columns or 1))
        size, estimator = max(size, 256 * (template.n_states or 1)), problem.estimator
        excerpt = problem.sequences
        if not problem.pins:
            excerpt = varied_excerpt(excerpt, template, size, rng)
        # A free start law soon commits to one first state for good, so it waits for the final.
        if estimator.chain != "mixture":
            estimator = estimator._replace(rules=estimator.rules.holding("start"), chain="free")
        self._heats = problem._replace(
            sequences=excerpt, estimator=estimator, tol=max(problem.tol, _HEAT_TOL)
        )
        self._starts = Starts(template, excerpt, problem.pins, estimator, rng)
        self._runs: list[Run] = []

    def winner(self, n_starts: int | None) -> Run:
        """Return the best run, taken to convergence on all the data."""
        leaders: list[Run] = []
        sizes = (1,) if self._starts.is_determined else _WAVES
        for size in sizes if n_starts is None else (n_starts,):
            runs = [Run(model, self._heats) for model in self._starts.draw(size)]
            self._runs += runs
            leaders = _ranked(leaders + self._heat(runs))[:_FINALISTS]
            if self._is_decided(leaders[0]):
                break
        return self._final(leaders)

    def endings(self) -> tuple[Start, ...]:
        def ending(run: Run) -> str:
            if run.collapsed.any():
                return "degenerate"
            return "converged" if run.has_settled else "dropped"

        runs = sorted(self._runs, key=lambda run: run.merit, reverse=True)
        return tuple(Start(run.history[-1], len(run.history) - 1, ending(run)) for run in runs)

    def _heat(self, runs: list[Run]) -> list[Run]:
        n_steps = _FIRST_ROUND
        while True:
            runs = _ranked(self._advance(runs, n_steps))
            if len(runs) <= _FINALISTS:
                return _ranked(self._advance(runs, 4 * n_steps))
            runs, n_steps = runs[: max(len(runs) // 2, _FINALISTS)], 2 * n_steps

    def _is_decided(self, leader: Run) -> bool:
        """An optimum that many starts reach is unlikely to hide a better one that none does."""
        is_sound, best = leader.merit
        n_agreeing = sum(abs(run.objectives[-1] - best) <= _SAME_OPTIMUM for run in self._runs)
        return is_sound and leader.has_settled and n_agreeing >= 4

    def _final(self, leaders: list[Run]) -> Run:
        problem = self._problem
        is_whole = self._heats.sequences is problem.sequences
        models = [run.model if is_whole else _loosened(run.model) for run in leaders]
        runs = [Run(problem.estimator.conformed(model), problem) for model in models]
        best = _ranked(self._advance(runs, self._max_iter if is_whole else _FIRST_ROUND))[0]
        return best.advance(self._max_iter - (len(best.history) - 1))

    def _advance(self, runs: list[Run], n_steps: int) -> list[Run]:
        def advance(run: Run) -> Run:
            return run.advance(min(n_steps, self._max_iter - max(len(run.history) - 1, 0)), False)

        size = runs[0].problem.sequences.length * runs[0].model.n_states
        return map_in_threads(advance, runs, is_worthwhile=size >= _THREADED_SIZE)


def _ranked(runs: list[Run]) -> list[Run]:
    """Sort, best first, and keep one of those that have reached the same optimum."""
    kept: list[Run] = []
    for run in sorted(runs, key=lambda run: run.merit, reverse=True):
        if not kept or abs(run.objectives[-1] - kept[-1].objectives[-1]) > _SAME_OPTIMUM:
            kept.append(run)
    return kept


def _loosened(model: HMM) -> HMM:
    """Allow for what the rest of the data holds and the excerpt did not."""
    return HMM(toward_uniform(model.transitions), model.emissions.loosened(), model.start)
