"""The moves that a chain may make."""

from functools import cached_property, lru_cache

import numpy as np

from hmmseg._types import Array, Floats, Ints

MAX_SLOTS = 1 << 26


class Pattern:
    """Gives each move a slot in an array of values: by source state, and then by target."""

    def __init__(self, n_states: int, sources: Array | None = None, targets: Array | None = None):
        """Without moves, the pattern is dense. Every state needs at least one."""
        self.n_states, self.n_slots = n_states, n_states**2 if targets is None else len(targets)
        self.is_dense = self.n_slots == n_states**2
        if sources is not None and targets is not None:
            vars(self).update(sources=sources.astype(np.int32), targets=targets.astype(np.int32))

    @cached_property
    def sources(self) -> Array:
        return np.repeat(np.arange(self.n_states, dtype=np.int32), self.n_states)

    @cached_property
    def targets(self) -> Array:
        return np.tile(np.arange(self.n_states, dtype=np.int32), self.n_states)

    @cached_property
    def first(self) -> Ints:
        """State i moves through slots first[i] to first[i + 1]."""
        return self.sources.searchsorted(np.arange(self.n_states + 1)).astype(np.int64)

    @cached_property
    def by_target(self) -> tuple[Array, Array]:
        """The slots in order of target, and where each target's begin."""
        order = np.argsort(self.targets, kind="stable")
        return order, self.targets[order].searchsorted(np.arange(self.n_states + 1))

    def matrix(self, values: Floats, absent: float) -> Floats:
        matrix = np.full((self.n_states, self.n_states), absent, float)
        matrix[self.sources, self.targets] = values
        return matrix

    def look_up(
        self, values: Floats, matrices: Array, sources: Array, targets: Array, absent: float
    ) -> Floats:
        """Return values[matrix, slot] for each move, or `absent` if it has no slot."""
        keys = sources.astype(np.int64) * self.n_states + targets
        if self.is_dense:
            return values.take(keys) if len(values) == 1 else values[matrices, keys]
        slots = np.minimum(self._keys.searchsorted(keys), self.n_slots - 1)
        return np.where(self._keys[slots] == keys, values[matrices, slots], absent)

    def into(self, values: Floats, matrices: Array, targets: Array) -> Floats:
        """Return (m, K) scores: those of the moves from every state into each of `targets`."""
        order, first = self.by_target
        rows, places = ranges(first[targets], first[targets + 1])
        scores = np.full((len(targets), self.n_states), -np.inf)
        scores[rows, self.sources[order[places]]] = values[matrices[rows], order[places]]
        return scores

    @cached_property
    def _keys(self) -> Ints:
        return np.asarray(self.sources.astype(np.int64) * self.n_states + self.targets)


@lru_cache(maxsize=4)
def dense_pattern(n_states: int) -> Pattern:
    return Pattern(n_states)


def ranges(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Lay ranges end to end, and return for each member which range holds it and its value."""
    sizes = stops - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)
