"""A part of long data that has something of all that the data hold."""

import numpy as np

from hmmseg._types import Floats
from hmmseg.emissions.base import Startable
from hmmseg.sequences import Sequences
from hmmseg.training.starts import standardised

_STRETCHES = 64
_WINDOWS = 16  # in each stretch
_STRETCHES_AT_ONCE = 32


def varied_excerpt(
    sequences: Sequences, template: Startable, size: int, rng: np.random.Generator
) -> Sequences:
    """Take half the stretches evenly, and then each time the one least like those taken."""
    width = _WINDOWS * max(size // (_STRETCHES * _WINDOWS), 1)
    if sequences.length <= max(size, _STRETCHES * width):
        return sequences
    starts = np.append(np.arange(0, sequences.length - width, width), sequences.length - width)
    seed = int(rng.integers(2**63))  # every stretch must get the same features
    chunks = np.split(starts, range(_STRETCHES_AT_ONCE, len(starts), _STRETCHES_AT_ONCE))
    profiles = np.concatenate(
        [_profiles(sequences, template, c.tolist(), width, seed) for c in chunks]
    )
    has_data = ~np.isnan(profiles).all(axis=1)
    starts, profiles = starts[has_data], standardised(profiles[has_data])

    evenly = (np.arange(_STRETCHES // 2) + rng.random()) * (len(starts) / (_STRETCHES // 2))
    taken, distances = sorted(set(evenly.astype(int).tolist())), np.full(len(starts), np.inf)
    for i in range(min(_STRETCHES, len(starts))):
        if i == len(taken):
            taken.append(int(distances.argmax()))
        distances = np.minimum(distances, ((profiles - profiles[taken[i]]) ** 2).sum(axis=1))
        distances[taken] = -1
    return sequences.stretches(np.sort(starts[taken]).tolist(), width)


def _profiles(
    sequences: Sequences, template: Startable, starts: list[int], width: int, seed: int
) -> Floats:
    """Describe each stretch by the extremes, over its windows, of means and spreads."""
    x = np.concatenate([sequences.window(start, start + width) for start in starts])
    features = template.features(x, np.random.default_rng(seed))
    windows = np.ascontiguousarray(features.T).reshape(-1, len(starts), _WINDOWS, width // _WINDOWS)
    counts = np.count_nonzero(windows == windows, axis=3)
    has_gaps = counts.min() < windows.shape[3]
    counts = np.where(counts, counts, np.nan)
    add_up = np.nansum if has_gaps else np.sum
    means = add_up(windows, axis=3) / counts
    spreads = add_up(np.abs(windows - means[..., None]), axis=3) / counts
    extremes = [end.reduce(v, axis=2) for v in (means, spreads) for end in (np.fmin, np.fmax)]
    return np.concatenate(extremes).T
