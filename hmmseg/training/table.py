"""Tables of what a decoder makes of two normal states, so that they are simulated only once."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._checks import as_count, as_parameters
from hmmseg._files import read_document, write_document
from hmmseg._types import Array, Floats
from hmmseg.counting import Statistics
from hmmseg.emissions import Gaussian
from hmmseg.infinite.probes import is_line
from hmmseg.infinite.simulation import Design, simulated_statistics
from hmmseg.model import Model, require_model
from hmmseg.training.assignment import Segmentation

FORMAT = "hmmseg corrections"
# Of half the gap between the means and the log ratio of the deviations, both against state 0's
# deviation, and of the log odds of leaving each state.
_SPACING = np.array([0.05, 0.05, 0.25, 0.25])
_WIDEST = np.array([8, 3, 12, 12])
_REPLICATE = 1 << 18
_ENTRY_SIZE = 10


class CorrectionTable:
    """The corrections of adjusted training, for two Gaussian states of one column.

    Location and scale are taken out, and entries on a lattice of what remains are simulated when
    they are first needed, all from the same random numbers. A fit interpolates between them.

    Parameters
    ----------
    n : int
        The observations simulated for each entry. Give at least as many as the data have.
    """

    def __init__(self, n: int = 1 << 21) -> None:
        self.n = as_count(n, "n", 1 << 10, 1 << 34)
        self._entries: dict[tuple[str, tuple[float, ...]], Floats] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"CorrectionTable({len(self)} entries, n={self.n})"

    def fill(
        self, model: Model, half_gaps: ArrayLike | None = None, decoder: Any = "viterbi"
    ) -> "CorrectionTable":
        """Simulate beforehand what fits of the means need, with the rest fixed as in `model`.

        `half_gaps` is the least and the greatest half of ``means[1] - means[0]``, in standard
        deviations of state 0. The default is 0 to 3.
        """
        require_model(model)
        if (point := position_of(model)) is None:
            raise ValueError("model must have two Gaussian states of one column that often switch")
        ends = as_parameters([0, 3] if half_gaps is None else half_gaps, "half_gaps", "2,")
        ends = np.clip(ends, -_WIDEST[0], _WIDEST[0]) / _SPACING[0]
        for step in range(int(np.floor(ends.min())), int(np.ceil(ends.max())) + 1):
            self._entry(Segmentation.read(decoder), np.append(step, point[1:]))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table as JSON, whole or not at all."""
        entries = [[name, at, entry.tolist()] for (name, at), entry in self._entries.copy().items()]
        write_document(path, FORMAT, {"n": self.n, "entries": entries})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "CorrectionTable":
        """Read what `save` wrote."""
        with read_document(path, FORMAT) as document:
            table = cls(document["n"])
            for name, at, numbers in document["entries"]:
                entry = np.array(numbers, float).reshape(_ENTRY_SIZE)
                if not np.isfinite(entry).all() or entry[2:].min() < 0:
                    raise ValueError("an entry is out of range")
                table._entries[name, tuple(at)] = entry
        return table

    def _limit(self, model: Model, segmentation: Segmentation, is_free: Array) -> Statistics:
        """Interpolate along the free axes, within a simplex of the lattice."""
        point, emissions = position_of(model), model.emissions
        assert point is not None
        assert isinstance(emissions, Gaussian)
        corner = np.where(is_free, np.floor(point), point)
        fractions, entry, weight = point - corner, np.zeros(_ENTRY_SIZE), 1.0
        for axis in [*np.argsort(-fractions), None]:
            rest = 0.0 if axis is None else fractions[axis]
            if weight > rest:
                entry += (weight - rest) * self._entry(segmentation, corner)
            corner, weight = corner + (np.arange(4) == axis), rest
        offsets, shares, squares, moves = np.split(entry, [2, 4, 6])
        variances = emissions.variances.ravel()
        means = emissions.means.ravel() + np.sqrt(variances) * offsets / np.maximum(shares, 1e-300)
        sums = np.column_stack([shares, means, squares * variances])
        return Statistics(shares, model.start, moves, sums[:, None])

    def _entry(self, segmentation: Segmentation, point: Floats) -> Floats:
        point = point.round(9) + 0.0
        names = [
            {k: np.asarray(v).tolist() for k, v in vars(rule).items()} for rule in segmentation
        ]
        key = (f"{[type(rule).__name__ for rule in segmentation]} {names}", tuple(point.tolist()))
        if key not in self._entries:
            half_gap, log_ratio, *log_odds = point * _SPACING
            a, b = 1 / (1 + np.exp(-np.array(log_odds)))
            normal = Gaussian([-half_gap, half_gap], [1, np.exp(2 * log_ratio)])
            designs = [Design(np.array([min(self.n, _REPLICATE)]))] * -(-self.n // _REPLICATE)
            found = simulated_statistics(
                Model([[1 - a, a], [b, 1 - b]], normal), designs, 0, segmentation.statistics
            )
            counts, means, squares = found.emissions[:, 0].T
            offsets = counts * (means - normal.means) / np.sqrt(normal.variances)
            entry = np.concatenate([offsets, counts, squares / normal.variances, found.moves])
            self._entries[key] = entry / counts.sum()
        return self._entries[key]


def position_of(model: Model) -> Floats | None:
    """Return a model's place in units of the lattice, or None if no table covers it."""
    emissions, chain = model.emissions, model._chain
    if not (model.n_states == 2 and is_line(emissions) and chain.index is None):
        return None
    if chain.pattern.n_slots != 4 or not (moves := chain.values[0]).all():
        return None
    assert isinstance(emissions, Gaussian)
    means, deviations = emissions.means.ravel(), np.sqrt(emissions.variances.ravel())
    ratios = [deviations[1] / deviations[0], moves[1] / moves[0], moves[2] / moves[3]]
    point = np.append((means[1] - means[0]) / (2 * deviations[0]), np.log(ratios))
    return point / _SPACING if (np.abs(point) <= _WIDEST).all() else None
