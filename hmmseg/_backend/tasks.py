"""What the driver is given: data to go through, and the kind of pass to make."""

from dataclasses import dataclass
from typing import NamedTuple, NoReturn, Protocol

from hmmseg._backend.protocol import EXACT, FLOORED, Source
from hmmseg._types import Floats, Ints


class Feed(Protocol):
    """Sequences laid end to end, scored on demand."""

    length: int
    stops: Ints  # where sequences end: strictly rising, the last being `length`
    step_bytes: int  # the memory that `source` takes for each position

    def source(self, start: int, stop: int) -> Source: ...

    def refuse(self, position: int) -> NoReturn:
        """Raise the error for data that no path gets past."""


@dataclass
class Rim:
    """The boundaries of a feed that is part of a longer sequence, and what a sweep finds there.

    A feed has one as its attribute `rim`. If it goes on, its last stop lies past its length.
    """

    enter: Floats | None
    leave: Floats | None
    next_enter: Floats | None = None
    previous_leave: Floats | None = None


class Task(NamedTuple):
    backward: bool  # whether a block needs what follows it
    tape_bytes: int  # allowed for each position and state, which sets the size of blocks
    tolerance: float  # between two boundaries that count as the same
    route: int = EXACT
    shortcut: "Task | None" = None  # tried first on whole sequences, if weights may underflow


FORWARD = Task(False, 4, 1e-12)
SMOOTHING = Task(True, 16, 1e-12)
BEST_PATH = Task(True, 8, 0)
# For results in which a probability under 1e-120 may be 0.
PROBABILITIES = SMOOTHING._replace(shortcut=SMOOTHING._replace(route=FLOORED))
VITERBI = BEST_PATH._replace(shortcut=BEST_PATH._replace(route=FLOORED))
