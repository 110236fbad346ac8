"""What hard assignment would find, in the long run, in data that a model itself emits."""

from functools import cache, cached_property, partial
from itertools import pairwise

import numpy as np

from hmmseg._types import Array
from hmmseg.counting import Statistics
from hmmseg.evidence import Evidence
from hmmseg.infinite.probes import is_line
from hmmseg.infinite.simulation import Design, longest_replicate, simulated_statistics
from hmmseg.model import Model
from hmmseg.parameters import Rules
from hmmseg.training.assignment import Segmentation
from hmmseg.training.mixtures import Partition, is_independent
from hmmseg.training.table import CorrectionTable, position_of

_LEAST_SIMULATED = 1 << 17
_LONGEST_TABLED = 1 << 22  # data for which a table is made unasked
_SHORTEST_TABLED = 50  # a sequence, in mean stays; a table knows nothing of starts


class Limits:
    """Finds each by formula if it can, or else from a table, or else by simulation.

    Attributes
    ----------
    notes : dict
        A remark on each way that was used.
    """

    def __init__(
        self,
        data: Evidence,
        is_complete: bool,
        segmentation: Segmentation,
        rules: Rules,
        table: CorrectionTable | None,
        seed: int,
        always_simulates: bool,
    ) -> None:
        self._data, self._segmentation, self._rules, self._seed = data, segmentation, rules, seed
        self._is_plain, self._table = is_complete and not data.pins, table
        self._always_simulates = always_simulates
        self.notes: dict[str, str] = {}

    def has_formula(self, model: Model) -> bool:
        is_simple = self._is_plain and self._segmentation.is_plain and not self._always_simulates
        return is_simple and is_line(model.emissions) and is_independent(model)

    def of(self, model: Model) -> Statistics:
        if self.has_formula(model):
            return self.partition(model).limit(model)
        if self._always_simulates:
            return self.simulated(model, model)
        if reason := self._why_no_table(model):
            return self.simulated(model, model, f", as {reason}")
        self.notes["table"] = "corrections from a table"
        size = max(1 << (2 * self._data.length - 1).bit_length(), 2 * _LEAST_SIMULATED)
        table = _shared_table(size) if self._table is None else self._table
        is_free = [not self._rules.fixed & {"variances", "covariances"}, self._moves_are_free]
        return table._limit(model, self._segmentation, np.array([True, *is_free, is_free[1]]))

    def partition(self, model: Model) -> Partition:
        self.notes["formula"] = "corrections in closed form"
        return Partition(model)

    def simulated(self, author: Model, model: Model, reason: str = "") -> Statistics:
        """Decode with `model` what `author` emits, from the same random numbers every time."""

        def assign(evidence: Evidence) -> Statistics:
            return self._segmentation.statistics(Evidence(model, evidence.sequences, evidence.pins))

        self.notes.setdefault("simulation", f"corrections by simulation{reason}")
        return simulated_statistics(author, self._designs, self._seed, assign)

    @property
    def _moves_are_free(self) -> bool:
        return "transitions" not in self._rules.fixed

    def _why_no_table(self, model: Model) -> str | None:
        if position_of(model) is None:
            return "tables cover only two Gaussian states of one column, in a usual range"
        stays = 1 / model._chain.values[0][1:3].min()
        if not self._is_plain or self._data.length < _SHORTEST_TABLED * stays * len(
            self._data.stops
        ):
            return "tables cover only long sequences with nothing missing or revealed"
        if self._table is None and (self._moves_are_free or self._data.length > _LONGEST_TABLED):
            return "a table for this fit would be large; give table= to make and keep one"
        return None

    @cached_property
    def _designs(self) -> list[Design]:
        """Copy the data's sequences, gaps and revealed positions, often enough to outweigh them."""
        data, longest = self._data, min(longest_replicate(self._data.model), 1 << 18)
        sequences = data.sequences
        revealed = np.concatenate([np.zeros(0, np.int64), *(pins.positions for pins in data.pins)])
        designs = []
        for start, stop in pairwise([*range(0, data.length, longest), data.length]):
            size, inner = stop - start, data.stops[(data.stops > start) & (data.stops < stop)]
            copies = max(min(_LEAST_SIMULATED // 2, longest) // data.length, 1)
            own = revealed[(revealed >= start) & (revealed < stop)] - start

            def like(start: int, stop: int, copies: int) -> Array:
                return np.concatenate([sequences.window(start, stop)] * copies)

            designs.append(
                Design(
                    np.tile(np.diff(inner, prepend=start, append=stop), copies),
                    partial(like, start, stop, copies),
                    (own + size * np.arange(copies)[:, None]).ravel(),
                )
            )
        total = sum(int(design.lengths.sum()) for design in designs)
        return designs * -(-_LEAST_SIMULATED // total)


@cache
def _shared_table(n: int) -> CorrectionTable:
    return CorrectionTable(n)
