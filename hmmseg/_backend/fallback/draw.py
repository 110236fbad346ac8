"""Sampling: outcomes from rows of probabilities, and paths from a chain."""

from bisect import bisect_left, bisect_right
from math import exp, log

import numpy as np

from hmmseg._backend.pattern import Pattern
from hmmseg._backend.protocol import Indexed, Logs
from hmmseg._types import Floats, States


def draw(cumulative: Floats, rows: States, uniforms: Floats) -> States:
    bounds, pairs = cumulative[:, :-1].tolist(), zip(rows.tolist(), uniforms.tolist(), strict=True)
    return np.array([bisect_right(bounds[row], uniform) for row, uniform in pairs], np.int32)


def walk(
    pattern: Pattern, moves: Indexed, states: States, uniforms: Floats, logs: Logs | None = None
) -> None:
    first, targets, path = pattern.first.tolist(), pattern.targets.tolist(), states.tolist()
    for t, (left, matrix) in enumerate(zip(uniforms.tolist(), moves.rows.tolist(), strict=True)):
        if path[t + 1] >= 0:
            continue
        state = path[t + 1] = path[t]
        slots = range(first[state], first[state + 1])
        stay = bisect_left(targets, state, slots[0], slots[-1]) - slots[0]
        for tried in range(len(slots)):
            slot = slots[(stay + tried) % len(slots)]
            chance = moves.values.item(matrix, slot)
            if logs is not None and chance > 0:
                chance = exp(log(chance) + logs.onward[t, targets[slot]] - logs.beta[t, state])
            if chance > 0:
                path[t + 1], left = targets[slot], left - chance
            if left < 0:
                break
    states[:] = path
