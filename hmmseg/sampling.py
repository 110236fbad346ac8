"""Simulating a model."""

import numpy as np

from hmmseg._backend.config import current_backend
from hmmseg._probabilities import cumulative_rows
from hmmseg._types import Array, Ints, States
from hmmseg.model import Model

_BLOCK_SIZE = 1 << 16  # numbers drawn at a time


def sample(model: Model, lengths: Ints, rng: np.random.Generator) -> tuple[Array, States]:
    """Return the observations and the states of sequences laid end to end."""
    backend, n_states = current_backend(), model.n_states
    # Row K holds the start law.
    cumulative = cumulative_rows(np.vstack([model.transitions, model.start]))
    starts, length = lengths.cumsum() - lengths, int(lengths.sum())
    states = np.empty(length, np.int32)
    # The chain and the noise have a stream each, so a longer sample extends a shorter one.
    chain_rng, noise_rng = map(np.random.default_rng, rng.integers(2**63, size=(2, 2)))
    example = model.emissions.sample(np.zeros(1, np.int32), np.random.default_rng(0))
    x = np.empty((length, *example.shape[1:]), example.dtype)
    step = max(_BLOCK_SIZE // example.size, 1)
    for first in range(0, length, step):
        stop = min(first + step, length)
        rows = np.full(stop - first, -1, np.int32)
        rows[0] = states[first - 1] if first else n_states
        rows[starts[slice(*starts.searchsorted((first, stop)))] - first] = n_states
        states[first:stop] = backend.draw(cumulative, rows, chain_rng.random(stop - first))
        x[first:stop] = model.emissions.sample(states[first:stop], noise_rng)
    return x, states
