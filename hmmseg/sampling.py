"""Simulating a model, and drawing paths from a posterior."""

import numpy as np

from hmmseg._backend.config import current_backend
from hmmseg._backend.protocol import Logs
from hmmseg._checks import as_count
from hmmseg._probabilities import cumulative_rows
from hmmseg._types import Array, Ints, States
from hmmseg.evidence import Evidence
from hmmseg.model import Model
from hmmseg.smoothing import Smoothed

_BLOCK_SIZE = 1 << 16  # numbers drawn at a time
_MOST_PATHS = 1 << 24


def sample(
    model: Model, lengths: Ints, rng: np.random.Generator, like: Array | None = None
) -> tuple[Array, States]:
    """Return the observations and states of sequences laid end to end, with the gaps of `like`."""
    backend, chain, length = current_backend(), model._chain, int(lengths.sum())
    # Each kind of draw has a stream of its own, so a longer sample extends a shorter one.
    start_rng, move_rng, noise_rng = map(np.random.default_rng, rng.integers(2**63, size=(3, 2)))
    states = _undrawn(length)
    starts = (lengths.cumsum() - lengths)[lengths > 0]
    rows = np.zeros(len(starts), np.int32)
    states[starts] = backend.draw(
        cumulative_rows(model.start[None]), rows, start_rng.random(len(rows))
    )
    emissions = model.emissions

    def draw(first: int, stop: int) -> Array:
        if like is None:
            return emissions.sample(states[first:stop], noise_rng)
        return emissions.sample_like(like[first:stop], states[first:stop], noise_rng)

    x = draw(0, 0)
    x = np.empty((length, *x.shape[1:]), x.dtype)
    step = max(_BLOCK_SIZE // (emissions.n_columns or 1), 1)
    for first in range(0, length, step):
        stop = min(first + step, length)
        if n_moves := min(stop, length - 1) - first:
            moves, walked = chain.steps(first, first + n_moves), states[first : first + n_moves + 1]
            backend.walk(chain.pattern, moves, walked, move_rng.random(n_moves))
        drawn = draw(first, stop)
        x = x.astype(np.result_type(x, drawn), copy=False)  # a gap needs floats
        x[first:stop] = drawn
    return x, states


def sample_paths(evidence: Evidence, n_paths: int, rng: np.random.Generator) -> States:
    """Return (n_paths, n) independent draws from the posterior."""
    backend, chain, length = current_backend(), evidence.model._chain, evidence.length
    n_paths = as_count(n_paths, "n_paths", 1, _MOST_PATHS)
    paths = _undrawn(n_paths * length).reshape(n_paths, length)
    smoothed, starts = Smoothed(evidence), np.append(0, evidence.stops[:-1])
    for first, stop in smoothed.spans():
        # A block's last move leads to the next block's first position, so that is drawn here too.
        logs = smoothed.window(first, stop)
        own = starts[slice(*starts.searchsorted((first, stop)))]
        if len(own):
            cumulative = cumulative_rows(np.exp(logs.posterior[own - first]))
            step = max(_BLOCK_SIZE // len(own), 1)
            for group in np.split(paths, range(step, n_paths, step)):
                rows = np.tile(np.arange(len(own), dtype=np.int32), len(group))
                drawn = backend.draw(cumulative, rows, rng.random(len(rows)))
                group[:, own] = drawn.reshape(len(group), -1)
        n_moves = stop - first - int(evidence.stops[evidence.stops.searchsorted(stop)] == stop)
        if n_moves:
            moves, tilts = chain.steps(first, first + n_moves), Logs(*(t[:n_moves] for t in logs))
            for path in paths[:, first : first + n_moves + 1]:
                backend.walk(chain.pattern, moves, path, rng.random(n_moves), tilts)
    return paths


def _undrawn(size: int) -> States:
    """Return an array of -1, filled in pieces so that an interrupt is heard."""
    states = np.empty(size, np.int32)
    for first in range(0, size, _BLOCK_SIZE):
        states[first : first + _BLOCK_SIZE] = -1
    return states
