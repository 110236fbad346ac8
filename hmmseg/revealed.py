"""States that are known in advance."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from hmmseg._backend.protocol import Source
from hmmseg._backend.sources import pinned
from hmmseg._checks import as_count, as_whole_numbers
from hmmseg._types import Array, Floats
from hmmseg.sequences import Sequences, as_array


class Pins(NamedTuple):
    """At each of some rising positions, only the states that score 0 in its row are allowed."""

    positions: Array
    rows: Array
    scores: Floats

    def applied(self, source: Source, start: int, stop: int) -> Source:
        within = slice(*self.positions.searchsorted((start, stop)))
        return pinned(source, self.positions[within] - start, self.scores, self.rows[within])


def read_pins(revealed: Any, end: Any, sequences: Sequences, n_states: int) -> tuple[Pins, ...]:
    pins = [] if revealed is None else [_read_revealed(revealed, sequences, n_states)]
    if end is not None and sequences.length:
        scores = _scores_of([as_choices(end, "end", n_states)], n_states)
        pins.append(Pins(sequences.stops - 1, np.zeros(len(sequences.stops), np.int32), scores))
    return tuple(pins)


def _read_revealed(revealed: Any, sequences: Sequences, n_states: int) -> Pins:
    sizes = sequences.lengths().tolist()
    if not sequences.is_list:
        parts = [(revealed, "revealed", 0, sequences.length)]
    elif isinstance(revealed, list | tuple) and len(revealed) == len(sizes):
        names = [f"revealed[{i}]" for i in range(len(sizes))]
        parts = list(zip(revealed, names, (sequences.ends - sizes).tolist(), sizes, strict=True))
    else:
        raise ValueError(
            f"x is a list of {len(sizes)} sequences, so revealed must be a list as long; "
            "give None for a sequence in which no state is known"
        )
    row_of: dict[frozenset[int], int] = {}
    positions, rows = [np.zeros(0, np.int64)], [np.zeros(0, np.int32)]
    for part, name, offset, size in parts:
        if part is not None:
            at, choices, chosen = _read_part(part, name, size, n_states)
            numbers = np.array([row_of.setdefault(c, len(row_of)) for c in choices], np.int32)
            positions.append(at + offset)
            rows.append(numbers[chosen])
    return Pins(np.concatenate(positions), np.concatenate(rows), _scores_of(row_of, n_states))


def _read_part(
    part: Any, name: str, size: int, n_states: int
) -> tuple[Array, list[frozenset[int]], Array]:
    """Return rising positions, some sets of states, and the set that each position has."""
    if isinstance(part, Mapping):
        at = np.array(
            [as_count(key, f"a position in {name}", 0, size - 1) for key in part], np.int64
        )
        choices = [as_choices(value, f"{name}[{key}]", n_states) for key, value in part.items()]
        order = at.argsort()
        return at[order], choices, order
    given = as_array(part, name)
    if given.dtype.kind in "iuf" and (given.dtype.kind == "f" or hasattr(given, "mask")):
        given = np.nan_to_num(np.ma.filled(given.astype(float), -1), nan=-1)
    states = as_whole_numbers(given, name, -1, n_states - 1)
    if len(states) != size:
        raise ValueError(
            f"{name} has {len(states)} entries; give {{position: state}}, or one state for each of "
            f"{size} observations with -1 where it is not known"
        )
    at = np.flatnonzero(states >= 0)
    is_used = np.bincount(states[at], minlength=n_states) > 0
    choices = [frozenset([state]) for state in np.flatnonzero(is_used).tolist()]
    return at, choices, (is_used.cumsum() - 1)[states[at]]


def as_choices(value: Any, name: str, n_states: int) -> frozenset[int]:
    is_many = type(value) is not int and (isinstance(value, set | frozenset) or np.ndim(value))
    states = value if is_many else [value]
    if choices := frozenset(as_count(state, name, 0, n_states - 1) for state in states):
        return choices
    raise ValueError(f"{name} allows no state; give a state, or a set of the states allowed")


def _scores_of(choices: Iterable[frozenset[int]], n_states: int) -> Floats:
    listed = list(choices)
    scores = np.full((len(listed), n_states), -np.inf)
    for row, states in zip(scores, listed, strict=True):
        row[list(states)] = 0
    return scores
