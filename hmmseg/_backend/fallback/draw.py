"""Sampling from rows of probabilities."""

from bisect import bisect_right

import numpy as np

from hmmseg._types import Floats, States


def draw(cumulative: Floats, rows: States, uniforms: Floats) -> States:
    """Invert the row that `rows` names, or where that is negative the row of the last draw."""
    bounds = cumulative[:, :-1].tolist()
    draws, drawn = [], 0
    for row, uniform in zip(rows.tolist(), uniforms.tolist(), strict=True):
        drawn = bisect_right(bounds[drawn if row < 0 else row], uniform)
        draws.append(drawn)
    return np.array(draws, np.int32)
