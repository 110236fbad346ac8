"""Emissions that several states share."""

from typing import Any

import numpy as np

from hmmseg._backend.protocol import Source
from hmmseg._backend.sources import repeated
from hmmseg._types import Array, Floats, States
from hmmseg.emissions.base import Emissions, Fault


class Repeated(Emissions):
    """State k emits like state ``state_of[k]`` of `emissions`. A fit leaves them as they are."""

    family = "repeated"
    emissions: Emissions
    state_of: Array

    def __init__(self, emissions: Emissions, state_of: Array) -> None:
        vars(self).update(emissions=emissions, state_of=state_of, can_sample=emissions.can_sample)

    def arguments(self) -> dict[str, Any]:
        return {"emissions": self.emissions, "state_of": self.state_of}

    @property
    def n_states(self) -> int:
        return len(self.state_of)

    def is_observation(self, item: Any) -> bool:
        return self.emissions.is_observation(item)

    def conform(self, x: Array, name: str) -> Array:
        return self.emissions.conform(x, name)

    def source(self, x: Array) -> Source:
        return repeated(self.emissions.source(x), self.state_of)

    def find_fault(self, x: Array) -> Fault | None:
        return self.emissions.find_fault(x)

    def step_bytes(self, n_states: int) -> int:
        return self.emissions.step_bytes(n_states) + 8 * n_states

    def sample(self, states: States, rng: np.random.Generator) -> Array:
        return self.emissions.sample(self.state_of[states].astype(np.int32), rng)

    def summed_statistics(self, source: Source, sums: Floats) -> Floats:
        return np.empty(0)

    def moments(self) -> tuple[Floats, Floats] | None:
        own = self.emissions.moments()
        return own and (own[0][self.state_of], own[1][self.state_of])
