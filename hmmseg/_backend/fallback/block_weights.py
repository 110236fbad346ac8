"""The posterior probability of every block of k states."""

import numpy as np

from hmmseg._backend.pattern import Pattern
from hmmseg._backend.protocol import Indexed, Logs, finite, log, on_grid
from hmmseg._types import Floats


def block_weights(k: int, pattern: Pattern, moves: Indexed, logs: Logs, out: Floats) -> None:
    n, sources, targets = len(out), pattern.sources, pattern.targets
    steps = np.zeros((n + k - 2, pattern.n_states, pattern.n_states))  # by position, to and from
    tilts = logs.onward[:, targets] - finite(logs.beta)[:, sources]
    steps[:, targets, sources] = np.exp(log(moves.values)[moves.rows] + tilts)
    weights = np.exp(logs.posterior[:n, :, None])  # by start, latest state, and earlier states
    for step in range(k - 2):
        grown = steps[step : step + n, :, :, None] * weights[:, None]
        weights = grown.reshape(n, pattern.n_states, -1)
    last_steps = steps[k - 2 :].transpose(0, 2, 1)[:, :, None, :]
    out[:] = on_grid((weights[..., None] * last_steps).reshape(n, -1))
