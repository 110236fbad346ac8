"""What hard assignment makes of independent normal observations, in closed form."""

import numpy as np

from hmmseg._backend.protocol import log
from hmmseg.counting import Statistics
from hmmseg.emissions import Gaussian
from hmmseg.infinite.probes import winning_intervals
from hmmseg.model import Model


def is_independent(model: Model) -> bool:
    moves = model.transitions
    return isinstance(moves, np.ndarray) and moves.ndim == 2 and not np.ptp(moves, axis=0).any()


class Partition:
    """The intervals of the line in which each state of a mixture is the most probable."""

    def __init__(self, model: Model) -> None:
        self._pattern, weights = model._chain.pattern, model.transitions[0]
        logs = log(weights)
        cells = [
            (state, *ends)
            for state in np.flatnonzero(weights).tolist()
            for ends in winning_intervals(model.emissions, state, logs[state] - logs)
        ]
        # Where states are identical none wins outright, and the first takes all.
        table = np.array(cells or [(weights.argmax(), -np.inf, np.inf)])
        self._members = np.equal.outer(np.arange(len(weights)), table[:, 0])
        self._ends = table[:, 1:].T[:, :, None]

    def limit(self, author: Model) -> Statistics:
        """Return the statistics of one observation that `author` emits."""
        from scipy.special import ndtr

        emissions, weights = author.emissions, author.transitions[0]
        assert isinstance(emissions, Gaussian)
        means, deviations = emissions.means.ravel(), np.sqrt(emissions.variances.ravel())
        z = np.clip((self._ends - means) / deviations, -40, 40)
        heights = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        # By class and component: the first three moments of z within the class's intervals.
        chances = np.where(z[0] > 0, ndtr(-z[0]) - ndtr(-z[1]), ndtr(z[1]) - ndtr(z[0]))
        moments = chances, heights[0] - heights[1], chances + z[0] * heights[0] - z[1] * heights[1]
        masses, firsts, seconds = (self._members @ moment * weights for moment in moments)
        shares, gaps = masses.sum(axis=1), means - means[:, None]
        offsets = (gaps * masses + deviations * firsts).sum(axis=1) / np.maximum(shares, 1e-300)
        gaps -= offsets[:, None]
        squares = gaps**2 * masses + 2 * gaps * deviations * firsts + deviations**2 * seconds
        moves = shares[self._pattern.sources] * shares[self._pattern.targets]
        sums = np.column_stack([shares, means + offsets, np.maximum(squares.sum(axis=1), 0)])
        return Statistics(shares, shares, moves, sums[:, None])
