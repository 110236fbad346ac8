"""Errors that point at one observation."""

from typing import Any


class ObservationError(ValueError):
    """An observation that cannot be used.

    Attributes
    ----------
    position : int
        Its index in the array that was passed. For a list of arrays, in ``x[sequence]``.
    sequence : int
        The sequence that holds it.
    problem : str
        What is wrong and how to mend it, without the place.
    """

    def __init__(self, place: str, problem: str, position: int, sequence: int) -> None:
        super().__init__(f"{place} {problem}")
        self._place, self.problem, self.position, self.sequence = place, problem, position, sequence

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._place, self.problem, self.position, self.sequence)


class ImpossibleObservationError(ObservationError):
    """The data have probability zero; `position` is the first index that no path reaches."""
