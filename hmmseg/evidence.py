"""A model's data as the kernels read them."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.protocol import Source
from hmmseg._backend.tasks import Rim
from hmmseg._checks import as_whole_numbers
from hmmseg._types import Array, States
from hmmseg.emissions import Emissions
from hmmseg.errors import ImpossibleObservationError, ObservationError
from hmmseg.model import Model
from hmmseg.revealed import Pins, read_pins
from hmmseg.sequences import Joined, Sequences, read_sequences


class Evidence:
    """Sequences scored by a model, with any states that are known: the driver's feed."""

    rim: Rim | None = None

    def __init__(self, model: Model, sequences: Sequences, pins: tuple[Pins, ...] = ()) -> None:
        self.model, self.sequences, self.pins = model, sequences, pins
        self.length, self.stops = sequences.length, sequences.stops
        self.step_bytes = model.emissions.step_bytes(model.n_states)
        if (chain := model._chain).index is not None:
            self.step_bytes += 16 + 24 * chain.pattern.n_slots * (len(chain.values) > 16)

    def source(self, start: int, stop: int) -> Source:
        source = self.model.emissions.source(self.sequences.window(start, stop))
        return self.with_moves(self.with_pins(source, start, stop), start, stop)

    def with_pins(self, source: Source, start: int, stop: int) -> Source:
        for pins in self.pins:
            source = pins.applied(source, start, stop)
        return source

    def with_moves(self, source: Source, start: int, stop: int) -> Source:
        chain = self.model._chain
        return (
            source if chain.index is None else source._replace(varying=chain.steps(start - 1, stop))
        )

    def refuse(self, position: int) -> NoReturn:
        check_values(self.model.emissions, self.sequences)
        raise self.sequences.error(
            ImpossibleObservationError,
            position,
            "has probability zero: no state that the model can be in there emits it; "
            f"check the data, {'the states given as revealed or end, ' * bool(self.pins)}"
            "or the zeros in start, transitions and emissions",
        )

    def read_path(
        self, path: Any, name: str, n_values: int | None = None, least: int = 0
    ) -> States:
        """Check one state for each observation, given in the form of the data."""
        most, sizes = (n_values or self.model.n_states) - 1, self.sequences.lengths()
        is_nested = self.sequences.is_list and isinstance(path, list | tuple)
        if is_nested and len(path) == len(sizes) and np.ndim(path[0]):
            parts = [(part, f"{name}[{i}]", sizes[i]) for i, part in enumerate(path)]
        else:
            parts = [(path, name, self.length)]
        arrays: list[Array] = []
        for part, label, size in parts:
            arrays.append(as_whole_numbers(part, label, least, most))
            if len(arrays[-1]) != size:
                raise ValueError(
                    f"{label} has {len(arrays[-1])} states; give {size}, one for each observation"
                )
        return np.concatenate(arrays, dtype=np.int32)


class Derived:
    """A feed over the same sequences as some evidence."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.length, self.stops = evidence, evidence.length, evidence.stops
        self.step_bytes = evidence.step_bytes

    def refuse(self, position: int) -> NoReturn:
        self.evidence.refuse(position)


def observe(
    model: Model, x: Any, lengths: ArrayLike | None, revealed: Any = None, end: Any = None
) -> Evidence:
    if isinstance(x, Joined):
        x, lengths = x.values_for(model), x.lengths if lengths is None else lengths
    sequences = read_sequences(x, lengths, model.emissions.is_observation, model.emissions.conform)
    model._chain.require_length(sequences.length, "x")
    if revealed is None and end is None:
        return Evidence(model, sequences)
    return Evidence(model, sequences, read_pins(revealed, end, sequences, model.n_states))


def one_sequence(model: Model, x: Any) -> Evidence:
    evidence = observe(model, x, None)
    if evidence.sequences.is_list or len(evidence.sequences.ends) > 1:
        raise ValueError("x holds several sequences; give one at a time")
    return evidence


def check_values(emissions: Emissions, sequences: Sequences) -> None:
    """Raise ObservationError at the first value that the family cannot take."""
    for start, window in sequences.windows(emissions.n_states or 1):
        if fault := emissions.find_fault(window):
            raise sequences.error(ObservationError, start + fault.position, fault.problem)
