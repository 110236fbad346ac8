"""Independent simulations of a model, each from its own random stream."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from hmmseg._backend.threads import has_executor, map_in_executor, map_in_threads
from hmmseg._types import Array, States
from hmmseg.counting import Statistics, merged
from hmmseg.evidence import Evidence
from hmmseg.model import Model
from hmmseg.revealed import Pins
from hmmseg.sampling import sample
from hmmseg.sequences import Sequences

Result = TypeVar("Result")
_MOST_NUMBERS = 1 << 21  # of one replicate
_AT_ONCE = 16


class Design(NamedTuple):
    """The form of one replicate."""

    lengths: Array
    like: Callable[[], Array] | None = None  # gives observations whose gaps to copy
    revealed: Array | None = None  # rising positions


class Replicate(NamedTuple):
    evidence: Evidence
    states: States


def longest_replicate(model: Model) -> int:
    """Keep a replicate's memory bounded."""
    return max(_MOST_NUMBERS // ((model.emissions.n_columns or 1) + model.n_states // 2), 1 << 12)


def replicates(
    model: Model,
    designs: Sequence[Design],
    seed: int,
    measure: Callable[[Replicate], Result],
    first: int = 0,
) -> list[Result]:
    """Measure each. Replicate number `first` + i depends only on that number and the seed."""

    def run(index: int) -> Result:
        lengths, like, revealed = designs[index]
        rng = np.random.default_rng([seed, first + index])
        x, states = sample(model, lengths, rng, like and like())
        pins: tuple[Pins, ...] = ()
        if revealed is not None and len(revealed):
            scores = np.where(np.eye(model.n_states, dtype=bool), 0, -np.inf)
            pins = (Pins(revealed, states[revealed], scores),)
        sequences = Sequences([model.emissions.conform(x, "x")], lengths, False)
        return measure(Replicate(Evidence(model, sequences, pins), states))

    return (map_in_executor if has_executor() else map_in_threads)(run, range(len(designs)))


def simulated_statistics(
    model: Model, designs: Sequence[Design], seed: int, assign: Callable[[Evidence], Statistics]
) -> Statistics:
    """Add up the statistics of all replicates."""

    def total(parts: Iterable[Statistics]) -> Statistics:
        return reduce(partial(merged, model.emissions), parts)

    return total(
        total(replicates(model, designs[i : i + _AT_ONCE], seed, lambda r: assign(r.evidence), i))
        for i in range(0, len(designs), _AT_ONCE)
    )
