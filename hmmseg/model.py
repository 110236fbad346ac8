"""A model's parameters, and its data as the kernels read them."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.config import current_backend
from hmmseg._backend.protocol import Backend, MaxPlus, Source, SumProduct, log, on_grid
from hmmseg._checks import as_probabilities
from hmmseg._frozen import Frozen
from hmmseg._types import Floats
from hmmseg.emissions import Emissions
from hmmseg.errors import ImpossibleObservationError, ObservationError
from hmmseg.markov import stationary_law, unreachable_pair
from hmmseg.sequences import Sequences, read_sequences

Prepared = TypeVar("Prepared")
_MOST_PREPARED = 8


class Model(Frozen):
    """The parameters of a hidden Markov model. `HMM` adds the methods that users call."""

    transitions: Floats
    emissions: Emissions
    start: Floats
    n_states: int
    _prepared: dict[object, Any]

    def __init__(
        self, transitions: ArrayLike, emissions: Emissions, start: ArrayLike | None = None
    ) -> None:
        matrix = as_probabilities(transitions, "transitions", "K, K")
        n_states = len(matrix)
        if matrix.shape[1] != n_states:
            raise ValueError(f"transitions has shape {matrix.shape}; give a square matrix")
        if not isinstance(emissions, Emissions):
            raise ValueError(
                f"emissions is {emissions!r:.60}; give a family such as Gaussian(means, variances)"
            )
        if start is None and (pair := unreachable_pair(matrix)):
            raise ValueError(
                "transitions never lead from state {} to state {}, so start cannot default to the "
                "stationary law; give start".format(*pair)
            )
        law = as_probabilities(stationary_law(matrix) if start is None else start, "start", "K,")
        if len(law) != n_states:
            raise ValueError(
                f"start has {len(law)} entries; give one for each of {n_states} states"
            )
        vars(self).update(
            transitions=matrix,
            emissions=emissions.for_states(n_states),
            start=law,
            n_states=n_states,
            _prepared={},
        )

    def arguments(self) -> dict[str, Any]:
        return {"transitions": self.transitions, "emissions": self.emissions, "start": self.start}


def sum_product_of(model: Model) -> SumProduct:
    return _prepare(model, None, lambda on: on.sum_product(log(model.start), model.transitions))


def max_plus_of(model: Model, weight: float = 1) -> MaxPlus:
    """Return the chain whose scores are `weight` times the log probabilities; 0 allows any move."""

    def scores(probabilities: Floats) -> Floats:
        return on_grid(weight * log(probabilities)) if weight else np.zeros(probabilities.shape)

    return _prepare(
        model, weight, lambda on: on.max_plus(scores(model.start), scores(model.transitions))
    )


def _prepare(model: Model, key: object, build: Callable[[Backend], Prepared]) -> Prepared:
    backend = current_backend()
    prepared: Prepared | None = model._prepared.get((backend, key))
    if prepared is None:
        if len(model._prepared) >= _MOST_PREPARED:
            model._prepared.clear()
        prepared = model._prepared[backend, key] = build(backend)
    return prepared


class Evidence:
    """Sequences scored by a model's emissions: the driver's feed."""

    def __init__(self, model: Model, sequences: Sequences) -> None:
        self.model, self.sequences = model, sequences
        self.length, self.stops = sequences.length, sequences.stops
        self.step_bytes = model.emissions.step_bytes(model.n_states)

    def source(self, start: int, stop: int) -> Source:
        return self.model.emissions.source(self.sequences.window(start, stop))

    def refuse(self, position: int) -> NoReturn:
        check_values(self.model.emissions, self.sequences)
        raise self.sequences.error(
            ImpossibleObservationError,
            position,
            "has probability zero: no state that the model can be in there emits it; "
            "check the data, or the zeros in start, transitions and emissions",
        )


def observe(model: Model, x: Any, lengths: ArrayLike | None) -> Evidence:
    emissions = model.emissions
    return Evidence(model, read_sequences(x, lengths, emissions.is_observation, emissions.conform))


def check_values(emissions: Emissions, sequences: Sequences) -> None:
    """Raise ObservationError at the first value that the family cannot take."""
    for start, window in sequences.windows(emissions.n_states or 1):
        if fault := emissions.find_fault(window):
            raise sequences.error(ObservationError, start + fault.position, fault.problem)
