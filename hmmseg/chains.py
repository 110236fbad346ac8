"""Transitions in the forms that users give, and the one form that the rest of the package reads."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.pattern import MAX_SLOTS, Pattern, dense_pattern
from hmmseg._backend.protocol import MAX_STATES, Indexed, log
from hmmseg._checks import as_probabilities, as_whole_numbers, read_only, row_divisors
from hmmseg._frozen import Frozen
from hmmseg._types import Array, Floats

_SPARSE_SHARE = 1 / 24  # with fewer moves allowed, only their slots are kept


class Switching(Frozen):
    """Transitions that change with time, among a few matrices.

    Parameters
    ----------
    matrices : array_like, shape (M, K, K)
    index : array_like, shape (n - 1,)
        The matrix of the move from each position to the next. Where a sequence ends and another
        starts, the entry is ignored.
    """

    matrices: Floats
    index: Array

    def __init__(self, matrices: ArrayLike, index: ArrayLike) -> None:
        stack = _as_matrices(matrices, "matrices", "M, K, K")
        chosen = as_whole_numbers(index, "index", 0, len(stack) - 1).astype(np.int32)
        vars(self).update(matrices=stack, index=read_only(chosen))

    def arguments(self) -> dict[str, Any]:
        return {"matrices": self.matrices, "index": self.index}


class Chain:
    """Probabilities by matrix and slot. Move t leads from position t to t + 1."""

    def __init__(self, pattern: Pattern, values: Floats, index: Array | None = None) -> None:
        self.pattern, self.values, self.index = pattern, values, index

    @classmethod
    def of_matrices(cls, matrices: Floats, index: Array | None) -> Self:
        n_states, values = matrices.shape[-1], matrices.reshape(len(matrices), -1)
        if n_states * _SPARSE_SHARE > 1:
            slots = np.flatnonzero(values.any(axis=0))
            if len(slots) < _SPARSE_SHARE * n_states**2:
                pattern = Pattern(n_states, *np.divmod(slots, n_states))
                return cls(pattern, values.take(slots, axis=1), index)
        return cls(dense_pattern(n_states), values, index)

    @cached_property
    def least_values(self) -> Floats:
        """Each slot's least probability among the matrices that allow it."""
        if len(self.values) == 1:
            return np.asarray(self.values[0])
        least = self.values.min(axis=0, where=self.values > 0, initial=np.inf)
        return np.where(least < np.inf, least, 0)

    def require_length(self, length: int, purpose: str) -> None:
        if self.index is not None and len(self.index) != length - 1:
            raise ValueError(
                f"transitions describe {len(self.index)} moves, but {purpose} has {length} "
                f"positions; give {max(length - 1, 0)}, one from each position to the next"
            )

    def matrix_of(self, moves: Array) -> Array:
        """Moves before the first and past the last, which nothing depends on, get any matrix."""
        if self.index is None or not len(self.index):
            return np.zeros(moves.shape, np.int32)
        return self.index.take(moves, mode="clip")

    def steps(self, first: int, stop: int) -> Indexed:
        """Return the matrices of a range of moves, leaving out those that it does not need."""
        index = self.matrix_of(np.arange(first, stop))
        low, high = int(index.min()), int(index.max())
        if high - low < len(index):
            return Indexed(self.values[low : high + 1], index - low)
        return Indexed(self.values[index], np.arange(len(index), dtype=np.int32))

    def log_moves(self, moves: Array, sources: Array, targets: Array) -> Floats:
        return log(self.pattern.look_up(self.values, self.matrix_of(moves), sources, targets, 0))

    def propagate(self, law: Floats, move: int) -> Floats:
        """Return the law of the state after a move, from that before it."""
        pattern, values = self.pattern, self.values[0 if self.index is None else self.index[move]]
        if pattern.is_dense:
            return np.asarray(law @ values.reshape(len(law), -1))
        return np.asarray(
            np.bincount(pattern.targets, law[pattern.sources] * values, len(law)), float
        )


def read_transitions(given: Any) -> tuple[Any, Chain]:
    """Return a checked, read-only copy of what the user gave, and its chain."""
    if isinstance(given, Switching):
        return given, Chain.of_matrices(given.matrices, given.index)
    if hasattr(given, "tocsr"):
        return _read_sparse(given)
    matrices = _as_matrices(given, "transitions", "K, K", "n-1, K, K")
    if matrices.ndim == 2:
        return matrices, Chain.of_matrices(matrices[None], None)
    return matrices, Chain.of_matrices(matrices, np.arange(len(matrices), dtype=np.int32))


def with_values(transitions: Any, chain: Chain, values: Floats) -> Any:
    """Return unchanging transitions of the same form, with other probabilities in their slots."""
    pattern, shape = chain.pattern, transitions.shape
    if not isinstance(transitions, np.ndarray):
        return type(transitions)((values, pattern.targets, pattern.first), shape)
    if pattern.is_dense:
        return values.reshape(shape)
    return pattern.matrix(values, 0)


def _as_matrices(given: Any, name: str, *shapes: str) -> Floats:
    if isinstance(given, np.ndarray) and given.ndim > 1:
        _require_size(given.shape, given.shape[-1] ** 2, name)
    matrices = as_probabilities(given, name, *shapes)
    _require_size(matrices.shape, matrices.shape[-1] ** 2, name)
    return matrices


def _require_size(shape: tuple[int, ...], n_slots: int, name: str) -> None:
    if len(shape) < 2 or shape[-1] != shape[-2] or not shape[-1]:
        raise ValueError(f"{name} has shape {shape}; give a square matrix")
    if shape[-1] > MAX_STATES or n_slots > MAX_SLOTS:
        raise ValueError(
            f"{name} has {shape[-1]} states and {n_slots} moves; use at most {MAX_STATES} and "
            f"{MAX_SLOTS}, with scipy.sparse to leave out the moves that are not allowed"
        )


def _read_sparse(given: Any) -> tuple[Any, Chain]:
    from scipy.sparse import csr_array

    _require_size(given.shape, given.nnz, "transitions")
    if given.ndim != 2 or given.dtype.kind not in "biuf":
        raise ValueError("sparse transitions must be one matrix of real numbers")
    matrix = csr_array(given, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    sizes = np.diff(matrix.indptr)
    sources = np.repeat(np.arange(len(sizes)), sizes)
    if (wrong := ~((matrix.data > 0) & (matrix.data < np.inf))).any():
        slot = wrong.argmax()
        raise ValueError(
            f"transitions[{sources[slot]}, {matrix.indices[slot]}] is {matrix.data[slot]}; "
            "give a probability"
        )
    if (
        divisors := row_divisors(np.asarray(matrix.sum(axis=1), float), sizes, "transitions")
    ) is not None:
        matrix.data /= divisors[sources]
    for part in (matrix.data, matrix.indices, matrix.indptr):
        read_only(part)
    return matrix, Chain(Pattern(len(sizes), sources, matrix.indices), matrix.data[None])
