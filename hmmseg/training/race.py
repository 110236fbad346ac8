"""Racing many starts, so that poor ones are dropped early."""

import numpy as np

from hmmseg._backend.threads import map_in_threads
from hmmseg._probabilities import toward_uniform
from hmmseg.emissions.base import Emissions, Startable
from hmmseg.hmm import HMM
from hmmseg.training.excerpt import varied_excerpt
from hmmseg.training.loop import Problem, Run
from hmmseg.training.starts import starting_models

_EXCERPT_SIZE = 1 << 17  # of longer data, the early rounds see this many observations
_EXCERPT_NUMBERS = 1 << 22  # and no more numbers than this
_FIRST_ROUND = 10  # steps; each later round has half the runners and twice the steps
_FINALISTS = 3
_SAME_OPTIMUM = 1e-3
_THREADED_SIZE = 1 << 15  # observations times states; smaller steps mostly hold the GIL


def race(
    template: Startable, problem: Problem, n_starts: int, max_iter: int, rng: np.random.Generator
) -> Run:
    """Return the best run, taken to convergence on all the data."""
    size = min(_EXCERPT_SIZE, _EXCERPT_NUMBERS // (template.n_columns or 1))
    size, rules = max(size, 256 * (template.n_states or 1)), problem.rules
    excerpt = varied_excerpt(problem.sequences, template, size, rng)
    models = starting_models(template, excerpt.window(0, excerpt.length), rules, n_starts, rng)
    # A free start law soon commits to one first state for good, so it is held back till the final.
    heats = problem._replace(sequences=excerpt, rules=rules._replace(fixed=rules.fixed | {"start"}))
    runs, n_steps = [Run(model, heats) for model in models], _FIRST_ROUND
    while True:
        runs = _ranked(_advance(runs, min(n_steps, max_iter)))
        if len(runs) <= _FINALISTS:
            break
        runs, n_steps = runs[: max(len(runs) // 2, _FINALISTS)], 2 * n_steps

    if excerpt is problem.sequences:
        return _ranked(_advance([Run(run.model, problem) for run in runs], max_iter))[0]
    finalists = [Run(_loosened(run.model), problem) for run in runs]
    best = _ranked([run.advance(min(_FIRST_ROUND, max_iter)) for run in finalists])[0]
    return best.advance(max_iter - (len(best.history) - 1))


def _advance(runs: list[Run], n_steps: int) -> list[Run]:
    def advance(run: Run) -> Run:
        return run if run.has_settled else run.advance(n_steps)

    size = runs[0].problem.sequences.length * runs[0].model.n_states
    return map_in_threads(advance, runs, is_worthwhile=size >= _THREADED_SIZE)


def _ranked(runs: list[Run]) -> list[Run]:
    """Sort, best first, and keep one of those that have reached the same optimum."""
    kept: list[Run] = []
    for run in sorted(runs, key=lambda run: run.merit, reverse=True):
        if not kept or abs(run.history[-1] - kept[-1].history[-1]) > _SAME_OPTIMUM:
            kept.append(run)
    return kept


def _loosened(model: HMM) -> HMM:
    """Allow for what the rest of the data holds and the excerpt did not."""
    return HMM(
        toward_uniform(model.transitions), startable(model.emissions).loosened(), model.start
    )


def startable(emissions: Emissions) -> Startable:
    assert isinstance(emissions, Startable)
    return emissions
